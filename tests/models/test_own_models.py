"""Models beyond the standard columns and scalar parameters, each against a NumPy statement of its likelihood."""

import pickle
from dataclasses import replace
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

import tiltjax as tj
from tests.approximately import approx
from tests.models import reference
from tests.models.mocks import all_but_spins, mock
from tests.models.points import stacked
from tiltjax.columns import SPIN_COLUMNS
from tiltjax.data import Events
from tiltjax.errors import TiltjaxError
from tiltjax.inference.optimize.special_cases import guesses
from tiltjax.likelihood.columns import require_columns
from tiltjax.likelihood.hierarchical import checked_model
from tiltjax.models import flat, truncated_normal
from tiltjax.simulate import TYPICAL, typical_params

TURN = 2 * np.pi


@tj.model(priors={"kappa": (0, 5)}, columns={"phi_12": (0, TURN)})
def azimuth(phi_12, kappa):
    return jnp.exp(kappa * jnp.cos(phi_12)) / (TURN * jax.scipy.special.i0(kappa))


@tj.model(priors={"mu": (-0.5, 0.5), "sigma": (0.05, 0.5), "growth": (-0.5, 0.5)}, given="mass_1")
def widening(chi_eff, mass_1, mu, sigma, growth):
    return truncated_normal(chi_eff, mu, sigma * (mass_1 / 30) ** growth, -1, 1)


@tj.model(priors={"mean": (0, 0.6), "rise": (-0.2, 0.2), "width": (0.15, 1)}, given="mass_1")
def magnitude(a_1, mass_1, mean, rise, width):
    return truncated_normal(a_1, mean + rise * jnp.log(mass_1 / 30), width, 0, 1)


@tj.model(priors={"heights": dist.Normal(0.0, 1.0).expand([50])})
def steps(a_1, heights):
    return 50 * jax.nn.softmax(heights)[jnp.minimum(50 * a_1, 49).astype(int)]


def isotropic(x, p):
    return 1 / 4


def with_azimuth(x, p):
    return stats.vonmises.pdf(x["phi_12"], p["kappa"]) / x["phi_12_prior"] / 4


def with_widening(x, p):
    chi_eff, width = reference.effective_spins(x)[0], p["sigma"] * (x["mass_1"] / 30) ** p["growth"]
    induced = reference.remembered(x, "induced", lambda: reference.isotropic_chi_eff(chi_eff, x["mass_ratio"]))
    return reference.truncated_normal(chi_eff, p["mu"], width, -1, 1) / induced / 4


def with_own_masses(x, p):
    holes = ((x["a_1"], x["mass_1"]), (x["a_2"], x["mass_1"] * x["mass_ratio"]))
    means = ((a, p["mean"] + p["rise"] * np.log(mass / 30)) for a, mass in holes)
    return np.prod([reference.truncated_normal(a, mean, p["width"], 0, 1) for a, mean in means], axis=0) / 4


def with_steps(x, p):
    density = stats.rv_histogram((np.exp(p["heights"]), np.linspace(0, 1, 51)), density=False)
    return density.pdf(np.minimum(x["a_1"], 0.999)) / 4


# What multiplies the masses and redshift, and its density in NumPy.
MODELS = {
    "masses alone": (None, isotropic),
    "azimuth": (azimuth, with_azimuth),
    "chi_eff by mass": (widening, with_widening),
    "own masses": (tj.both_holes(magnitude, own_mass=True), with_own_masses),
    "50 bins": (steps, with_steps),
}


def with_azimuths(events, injections):
    """The data hold no azimuths, so these are made up, with other sampling densities for events and injections."""
    random = np.random.default_rng(0)

    def added(source, kappa):
        phi = random.vonmises(0, kappa, len(source)) % TURN
        return replace(
            source, columns={**source.columns, "phi_12": phi, "phi_12_prior": stats.vonmises.pdf(phi, kappa)}
        )

    return Events({name: added(event, 0.3) for name, event in events.items()}), added(injections, 0.6)


@cache
def gwtc3(folder, name):
    events, injections = tj.load_events(folder / "gwtc3_events.h5"), tj.load_injections(folder / "o1o2o3_injections.h5")
    model = tj.models.power_law_peak() * tj.models.power_law_redshift()
    data = with_azimuths(events, injections) if name == "azimuth" else (events, injections)
    return tj.Likelihood(model * MODELS[name][0] if MODELS[name][0] else model, *data, selection="raw")


def exact(likelihood, density):
    """ln L as a function of the parameters, for `density(columns, params)`."""
    x, count = reference.Likelihood(likelihood.events, likelihood.injections).tables["spinning"], len(likelihood.events)

    def log_likelihood(params):
        log_means = np.log(np.bincount(x["owner"], density(x, params) * x["weight"]))
        return log_means[:-1].sum() - count * log_means[-1]

    return log_likelihood


def mock_masses(x):
    inside = (x["mass_1"] >= 1) & (x["mass_1"] <= 500)
    return inside / (x["mass_1"] * np.log(500)) * x["redshift"] * np.exp(-x["redshift"])


def spinning_mock():
    events = Events({name: replace(event, zero_spin={}) for name, event in mock().events.items()})
    return events, replace(mock().injections, zero_spin={})


def points_of(model, count=3):
    draws = model.prior.sample(count, 1)
    return [{name: values[row] for name, values in draws.items()} for row in range(count)]


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=pytest.mark.thorough if name == "50 bins" else pytest.mark.slow) for name in MODELS],
)
def test_on_gwtc3(name, real_data):
    likelihood = gwtc3(real_data, name)
    masses = {key: TYPICAL[key] for key in likelihood.model.part("mass_1", "mass_ratio", "redshift").parameters}
    points = [typical_params(likelihood.model), *(point | masses for point in points_of(likelihood.model, 2))]
    expected = exact(likelihood, lambda x, p: reference.masses_and_redshift("", x, p) * MODELS[name][1](x, p))
    errors = likelihood.evaluate(stacked(points)).log_likelihood - [expected(point) for point in points]
    print(f"{name}: ln L differs by up to {abs(errors).max():.5f} in {likelihood.precision}")
    assert abs(errors).max() < 0.005 and likelihood.precision == "float32"


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_each_samples_and_reports_on_gwtc3(name, real_data, tmp_path):
    likelihood = gwtc3(real_data, name)
    result = tj.sample(likelihood)
    result.save(tmp_path / "result.nc")
    loaded = tj.load_result(tmp_path / "result.nc", likelihood.model)
    print(loaded.summary())
    assert tj.report.write_report(loaded, tmp_path / "report.html", likelihood) and loaded.converged


@pytest.mark.parametrize("name", list(MODELS)[1:])
def test_on_a_mock_and_after_pickling(name):
    data = with_azimuths(*spinning_mock()) if name == "azimuth" else spinning_mock()
    likelihood = tj.Likelihood(pickle.loads(pickle.dumps(all_but_spins() * MODELS[name][0])), *data)
    points, expected = (
        points_of(likelihood.model),
        exact(likelihood, lambda x, p: mock_masses(x) * MODELS[name][1](x, p)),
    )
    assert likelihood.evaluate(stacked(points)).log_likelihood == approx(list(map(expected, points)), abs=1e-3)
    assert pickle.loads(pickle.dumps(likelihood.model)).parameters == likelihood.model.parameters


def test_the_slope_of_each_element_of_an_array():
    likelihood = tj.Likelihood(all_but_spins() * steps, *spinning_mock())
    (point, *_), expected = points_of(steps), exact(likelihood, lambda x, p: mock_masses(x) * with_steps(x, p))
    shifts = 1e-5 * np.eye(50)[::7]
    slopes = [
        (expected({"heights": point["heights"] + h}) - expected({"heights": point["heights"] - h})) for h in shifts
    ]
    assert jax.grad(likelihood)(point)["heights"][::7] == approx(np.array(slopes) / 2e-5, abs=1e-4)
    with pytest.raises(TiltjaxError, match=r"shape \(50,\)"):
        likelihood({"heights": np.zeros(49)})


def without(source, names):
    return replace(source, columns={key: values for key, values in source.columns.items() if key not in names})


def test_a_column_that_the_model_leaves_out_is_uniform_whatever_it_was_sampled_with():
    events, injections = with_azimuths(*spinning_mock())
    likelihood = tj.Likelihood(all_but_spins() * steps, events, injections)
    expected = exact(likelihood, lambda x, p: mock_masses(x) * with_steps(x, p) / TURN / x["phi_12_prior"])
    assert likelihood(point := points_of(steps)[0]) == approx(expected(point), abs=1e-3)


def test_injections_that_lack_a_column_need_the_users_word():
    events, injections = with_azimuths(*spinning_mock())[0], spinning_mock()[1]
    with pytest.raises(TiltjaxError, match=r"independent_of = \['phi_12'\]"):
        tj.Likelihood(all_but_spins() * azimuth, events, injections)
    likelihood = tj.Likelihood(
        all_but_spins() * azimuth, events, tj.load_injections(injections, independent_of="phi_12")
    )
    found, x = likelihood.evaluate({"kappa": np.array([0.5, 4.0])}), injections.columns
    assert found.efficiency == approx(np.sum(mock_masses(x) / 4 / x["prior"]) / injections.total_generated, rel=1e-4)
    x = next(iter(events.values())).columns
    weights = mock_masses(x) * with_azimuth(x, {"kappa": 4.0}) / x["prior"]
    assert found.event_log_likelihood[1, 0] == approx(np.log(weights.mean()), abs=1e-4)
    with pytest.raises(TiltjaxError, match="no column 'phi_12' of known sampling density"):
        tj.Likelihood(all_but_spins() * azimuth, *spinning_mock())


@tj.model(priors={"slope": (-2, 2)}, given="mass_1")
def secondary(mass_2, mass_1, slope):
    return (2 + slope * (2 * mass_2 / mass_1 - 1)) / (2 * mass_1)


def test_masses_alone_from_tables_without_spins_with_a_density_in_the_secondary_mass():
    events, injections = spinning_mock()
    tables = {name: without(event, SPIN_COLUMNS).columns for name, event in events.items()}
    totals = {"total_generated": injections.total_generated, "analysis_time": 1.0}
    drawn = without(injections, SPIN_COLUMNS).columns | {"prior": 4 * injections.columns["prior"]} | totals
    model = all_but_spins().replace(secondary)
    likelihood = tj.Likelihood(model, tables, drawn)
    expected = exact(likelihood, lambda x, p: mock_masses(x) * (1 + p["slope"] * (x["mass_ratio"] - 0.5)))
    assert likelihood({"slope": 1.5}) == approx(expected({"slope": 1.5}), abs=1e-3)
    with pytest.raises(TiltjaxError, match=r"independent_of = \['spins'\]"):
        tj.Likelihood(model, events, drawn)
    with pytest.raises(TiltjaxError, match="no column 'a_1'"):
        tj.Likelihood(model * steps, tables, injections)
    with pytest.raises(TiltjaxError, match="says nothing of redshift"):
        tj.Likelihood(model.part("mass_1", "mass_ratio"), events, injections)


def test_a_density_in_chi_p_integrates_to_one_over_the_spins():
    model = tj.model(lambda chi_p: 6 * chi_p * (1 - chi_p), name="in_plane")
    a_1, a_2, *cosines = stats.qmc.Sobol(4, seed=0).random(2**16).T
    spins = {"a_1": a_1, "a_2": a_2, "cos_tilt_1": 2 * cosines[0] - 1, "cos_tilt_2": 2 * cosines[1] - 1}
    weights = 4 * np.asarray(model.density(x := spins | {"mass_ratio": 0.6}, {}))
    assert weights.mean() == approx(1, abs=2e-3)
    assert np.mean(weights * (reference.effective_spins(x)[1] < 0.3)) == approx(stats.beta.cdf(0.3, 2, 2), abs=2e-3)


@pytest.mark.parametrize("function", [lambda chi_eff, a_1: 0.5, lambda mass_2, mass_ratio: 1.0])
def test_a_derived_quantity_and_what_it_replaces_are_not_both_free(function):
    with pytest.raises(TiltjaxError, match="cannot take both"):
        tj.model(function)


def rising(mass_1, turn):
    return mass_1 / (mass_1 + turn)


def mixed_by_mass():
    mixed = tj.mixture(flat("a_1"), fast=tj.model(lambda a_1: 3 * a_1**2, name="fast"))
    return all_but_spins() * tj.models.varying_weight(mixed, "fast", rising, {"turn": (10, 60)})


def test_a_mixture_weight_that_depends_on_mass():
    def density(x, p):
        share = rising(x["mass_1"], p["turn"])
        return mock_masses(x) * (1 - share + share * 3 * x["a_1"] ** 2) / 4

    likelihood = tj.Likelihood(mixed_by_mass(), *spinning_mock())
    assert likelihood.model.parameters == ("turn",)
    assert likelihood({"turn": 25.0}) == approx(exact(likelihood, density)({"turn": 25.0}), abs=1e-3)


def test_a_transform_with_its_jacobian():
    def stretched(mass_1, redshift, stretch):
        return {"redshift": stretch * redshift, "mass_1": mass_1 * (1 + redshift) / (1 + stretch * redshift)}

    def density(x, p):
        jacobian = p["stretch"] * (1 + x["redshift"]) / (1 + p["stretch"] * x["redshift"])
        return mock_masses(stretched(x["mass_1"], x["redshift"], p["stretch"])) * jacobian / 4

    model = tj.models.with_transform(all_but_spins(), stretched, {"stretch": (0.8, 1.2)})
    likelihood = tj.Likelihood(model, *spinning_mock())
    expected = exact(likelihood, density)
    value, slopes = jax.value_and_grad(likelihood)({"stretch": 1.1})
    assert value == approx(expected({"stretch": 1.1}), abs=1e-3)
    assert slopes["stretch"] == approx(
        (expected({"stretch": 1.1 + 1e-7}) - expected({"stretch": 1.1 - 1e-7})) / 2e-7, abs=1e-2
    )


@pytest.mark.parametrize(
    ("make", "values"),
    [
        (tj.models.power_law_peak, {"mmin": 1.1, "mmax": 380, "mpp": 45, "sigpp": 9, "delta_m": 0.5, "alpha": 1}),
        (tj.models.broken_power_law_two_peaks, {"mlow_1": 1.2, "mlow_2": 1.1, "delta_m_1": 0.5, "alpha_2": 0.5}),
    ],
)
def test_mass_models_over_a_range_of_the_users(make, values):
    model = make(mass_range=(1, 400))
    mass, ratio = np.geomspace(1, 400, 3001), np.linspace(0, 1, 2001)
    density = np.asarray(model.density({"mass_1": mass[:, None], "mass_ratio": ratio}, typical_params(model) | values))
    by_mass = np.trapezoid(density, ratio)
    assert np.trapezoid(by_mass, mass) == approx(1, abs=3e-3)
    assert by_mass[np.searchsorted(mass, [1.6, 350])].min() > 0 and model.support["mass_1"] == (1, 400)


def with_eccentricity(source, most):
    values = np.random.default_rng(len(source)).uniform(0, most, len(source))
    return replace(source, columns={**source.columns, "ecc": values, "ecc_prior": np.full(len(source), 1 / most)})


@tj.model(priors={"lean": (-1, 1)}, columns={"ecc": (0, 0.5)})
def eccentric(ecc, lean):
    return 2 + lean * (8 * ecc - 2)


@pytest.mark.parametrize("model", [eccentric, steps], ids=["described", "left out"])
def test_injections_must_cover_an_extra_column(model):
    events, injections = spinning_mock()
    events = Events({name: with_eccentricity(event, 0.5) for name, event in events.items()})
    within_reach = tj.preset("lvk-default").part("mass_1", "mass_ratio", "redshift") * model
    injections = replace(injections, allow_mismatch=frozenset())
    checked_model(within_reach, events, with_eccentricity(injections, 0.5))
    with pytest.raises(TiltjaxError, match=r"reaches ecc = 0\.(5|49\d), but the injections stop at 0\.09"):
        checked_model(within_reach, events, with_eccentricity(injections, 0.1))


def test_injections_must_cover_the_spins_that_a_model_leaves_out():
    events, injections = spinning_mock()
    slow = {name: values[injections.columns["a_1"] < 0.5] for name, values in injections.columns.items()}
    masses = tj.preset("lvk-default").part("mass_1", "mass_ratio", "redshift")
    with pytest.raises(TiltjaxError, match="reaches a_1 = 1"):
        checked_model(masses, events, replace(injections, columns=slow, allow_mismatch=frozenset()))


def test_zero_spin_injections_keep_an_extra_column_or_need_the_users_word():
    events = Events({name: with_eccentricity(event, 0.5) for name, event in spinning_mock()[0].items()})
    injections, still = with_eccentricity(spinning_mock()[1], 0.5), mock().injections.zero_spin["both"]
    model = tj.preset("extended") * eccentric
    with pytest.raises(TiltjaxError, match=r"independent_of = \['ecc'\]"):
        require_columns(model, events, tj.load_injections(injections, zero_spin=still))
    require_columns(model, events, tj.load_injections(injections, zero_spin=still, independent_of="ecc"))
    table = without(with_eccentricity(still, 0.5), ["ecc_prior"]).columns
    table |= {"total_generated": still.total_generated, "analysis_time": still.analysis_time}
    loaded = tj.load_injections(injections, zero_spin=table, columns={"ecc": (0, 0.5)})
    assert loaded.zero_spin["both"].columns["ecc_prior"] == approx(2)


def test_one_value_or_range_stands_for_every_element():
    assert steps.with_priors(heights=(0, 1)).prior.sample(3)["heights"].shape == (3, 50)
    assert steps.fix(heights=0).density({"a_1": 0.3}, {}) == approx(1)


def test_a_varying_weight_takes_its_guesses_from_the_plain_mixture():
    plain = tj.preset("lvk-default")
    varying = tj.models.varying_weight(plain, "xi_spin", rising, {"turn": (5, 100)})
    for model, other in ((varying, plain), (plain, varying)):
        found = guesses(
            model,
            typical_params(model),
            other,
            typical_params(other) | {"sigma_spin": 2.0},
            8,
            np.random.default_rng(0),
        )
        assert any(point["sigma_spin"] == 2.0 for point in found)
