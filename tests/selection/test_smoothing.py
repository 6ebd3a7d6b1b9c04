"""Smoothed selection against the mock detector's own formula, and when it gives way to the plain sum."""

from dataclasses import replace
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import tiltjax as tj
from tests.models.mocks import mock, without_zero_spin_runs
from tests.selection.campaigns import campaign
from tiltjax import analysis, models
from tiltjax.data.pairing import CHECKS
from tiltjax.likelihood.mc_covariance import covariance, shares_at
from tiltjax.likelihood.selection.dependence import choose_selection
from tiltjax.models.build import built_in
from tiltjax.simulate import detector

FOUND = 16_000
BROAD = {"mean": 0.4, "slope": 0.0, "width": 0.3, "mu_spin": 0.5, "sigma_spin": 1.0, "lambda_0": 0.3, "lambda_1": 0.2}
POINTS = {
    "broad": BROAD,
    "narrow and aligned": BROAD | {"mean": 0.7, "width": 0.15, "mu_spin": 1, "sigma_spin": 0.5, "lambda_0": 0},
    "anti-aligned, by mass ratio": BROAD | {"mean": 0.9, "slope": -0.5, "mu_spin": -1, "sigma_spin": 0.4},
    "no spin": BROAD | {"lambda_0": 1.0, "lambda_1": 0.0},
}
SPINNING = {"lambda_0": 0.0, "lambda_1": 0.0}


def rest(mass_1, mass_ratio, redshift):
    return 24 * mass_ratio * redshift**2 * jnp.exp(-2 * redshift) / (3 * mass_1 * np.log(50))


def magnitude(a_1, mass_ratio, mean, slope, width):
    return models.truncated_normal(a_1, mean + slope * mass_ratio, width, 0.0, 1.0)


def joint(mass_1, mass_ratio, redshift, a_1, a_2, mean, slope, width):
    first, second = (magnitude(a, mass_ratio, mean, slope, width) for a in (a_1, a_2))
    return rest(mass_1, mass_ratio, redshift) * first * second


@cache
def likelihood(form="conditional", draws="uniform"):
    """The "joint" form has no zero spin, and ties its magnitudes to the masses in one function."""
    priors, support = {"mean": (0, 1), "slope": (-1, 1), "width": (0.03, 1)}, {"mass_1": (4, 200)}
    if form == "joint":
        model = built_in(joint, priors, "", support=support) * tj.both_holes(models.gaussian_tilt())
    else:
        hole = built_in(magnitude, priors, "", given="mass_ratio") * models.gaussian_tilt()
        one = tj.zero_spin("primary") * models.secondary(hole)
        spins = tj.mixture(tj.both_holes(hole), lambda_0=tj.zero_spin(), lambda_1=one)
        model = built_in(rest, {}, "", support=support) * spins
    if draws != "uniform":
        return likelihood(form).with_settings(injections=campaign(FOUND, draws=draws))
    return tj.Likelihood(model, without_zero_spin_runs(mock().events), campaign(FOUND))


def by_the_detector(injections, point, draws):
    """Each injection's part of the efficiency, if the detection probability at all other spins were known."""
    x, rng = {name: values.astype(float) for name, values in injections.columns.items()}, np.random.default_rng(1)
    shape = (24, len(injections))

    def normal(mean, width, low):
        ends = stats.norm.cdf([low + 0 * mean, 1 + 0 * mean], mean, width)
        return stats.norm.ppf(ends[0] + rng.random(shape) * (ends[1] - ends[0]), mean, width)

    def found(aligned):
        spin = (aligned[0] + x["mass_ratio"] * aligned[1]) / (1 + x["mass_ratio"])
        return detector.detection_probability(x, spin).mean(axis=0)

    mean, sector = point["mean"] + point["slope"] * x["mass_ratio"], rng.random(shape)
    aligned = [normal(mean, point["width"], 0) * normal(point["mu_spin"], point["sigma_spin"], -1) for _ in (1, 2)]
    spins = [sector > point["lambda_0"] + point["lambda_1"], sector > point["lambda_0"]]
    # The plain sum for a population whose spins are like the draws', and then the gain over that.
    drawn, density = [rng.random(shape) * rng.uniform(-1, 1, shape) for _ in (1, 2)], 0.25
    if draws == "O4":
        drawn = [normal(0, 0.5, 0) * rng.uniform(-1, 1, shape) for _ in (1, 2)]
        density = np.prod([stats.truncnorm.pdf(x[name], 0, 2, scale=0.5) / 2 for name in ("a_1", "a_2")], axis=0)
    masses = np.asarray(rest(x["mass_1"], x["mass_ratio"], x["redshift"])) * (x["mass_1"] > 4) * (x["mass_1"] < 200)
    plain = masses * density / x["prior"] / injections.total_generated
    return plain * found(np.multiply(aligned, spins)) / found(drawn)


@pytest.mark.parametrize("name", POINTS)
@pytest.mark.parametrize(("form", "draws"), [("conditional", "uniform"), ("conditional", "O4"), ("joint", "uniform")])
def test_the_efficiency_follows_the_detector(form, draws, name):
    made, point = likelihood(form, draws), POINTS[name] | (SPINNING if form == "joint" else {})
    estimate, parts = made.evaluate(point), by_the_detector(made.injections, point, draws)
    assert made.selection == "smoothed" and made.estimator.spin_integral.is_average == (form != "joint")
    # With uniform draws, the two share the noise of the masses.
    shared = np.sum(parts**2) / parts.sum() ** 2 - 1 / made.injections.total_generated if draws == "uniform" else 0
    error = np.sqrt(max(1 / estimate.injection_n_eff - shared, 2e-5))
    assert estimate.efficiency / parts.sum() == pytest.approx(1, abs=3 * error) and error < 0.07


@pytest.mark.parametrize("form", ["conditional", "joint"])
def test_the_audit_sees_the_same_variance(form):
    made, point = likelihood(form), {name: np.array([value]) for name, value in BROAD.items()}
    (shares,) = shares_at(made, point)
    own = {key: values for key, values in shares.items() if key[0] is None}
    assert covariance(made, own, own) == pytest.approx(made.evaluate(point).selection_variance[0], rel=1e-3)


@pytest.mark.thorough
@pytest.mark.parametrize("form", ["conditional", "joint"])
def test_slopes_of_the_efficiency_and_its_variance(form):
    made, direction = likelihood(form), dict(zip(BROAD, [0.3, -0.2, 0.1, 0.5, -0.4, 0.2, 0.3], strict=True))
    moved = made.evaluate({name: BROAD[name] + np.array([-0.01, 0.01]) * direction[name] for name in BROAD})
    point, direction = ({name: each[name] for name in made.model.parameters} for each in (BROAD, direction))
    slopes = jax.jvp(made.estimate, (point,), (direction,))[1]
    for name in ("log_likelihood", "efficiency", "selection_variance"):
        assert getattr(slopes, name) == pytest.approx(np.diff(getattr(moved, name))[0] / 0.02, rel=0.01)


def test_predicted_and_observed_binaries_have_no_spin_equally_often():
    made, point = likelihood(), BROAD | {"lambda_0": 0.5, "lambda_1": 0.0, "mu_spin": 0.0}
    draws = {name: np.full((1, 4), value) for name, value in point.items()}
    catalogs = analysis.reweighted_catalogs(tj.Result(draws, {}, {}, made.model), made, per_draw=500)
    without_spin = made.evaluate(point | {"lambda_0": 1.0})
    whole = made.evaluate(point)
    assert np.mean(catalogs.predicted["a_1"] == 0) == pytest.approx(
        0.5 * without_spin.efficiency / whole.efficiency, abs=0.03
    )
    expected = 0.5 * np.exp(without_spin.event_log_likelihood - whole.event_log_likelihood)
    np.testing.assert_allclose(np.mean(catalogs.observed["a_1"] == 0, axis=(0, 1)), expected, atol=0.05)
    assert np.isfinite(catalogs.sorted("cos_tilt_1")).all()


def test_repeated_injections_add_nothing():
    made = likelihood()
    columns = {name: np.tile(values, 2) for name, values in made.injections.columns.items()}
    twice = replace(made.injections, columns=columns, total_generated=2 * made.injections.total_generated)
    once, again = (each.evaluate(BROAD) for each in (made, made.with_settings(injections=twice)))
    np.testing.assert_allclose([again.efficiency, again.variance], [once.efficiency, once.variance], rtol=1e-3)


def test_zero_spin_injections_come_first():
    injections = tj.simulate(likelihood().model, BROAD, events=1, samples=20, found_injections=5000).injections
    made = likelihood().with_settings(model=likelihood().model.fix(lambda_0=1, lambda_1=0), injections=injections)
    own = injections.zero_spin["both"]
    x = {name: own.columns[name].astype(float) for name in ("mass_1", "mass_ratio", "redshift")}
    terms = np.asarray(rest(**x)) * (x["mass_1"] > 4) * (x["mass_1"] < 200) / own.columns["prior"]
    assert made.selection == "smoothed"
    assert made.evaluate(POINTS["no spin"]).efficiency == pytest.approx(terms.sum() / own.total_generated, rel=1e-4)


def slow_secondaries(up_to_mass):
    columns = campaign(FOUND).columns
    rows = (columns["a_2"] < 0.4) | (columns["mass_1"] * columns["mass_ratio"] > up_to_mass)
    kept = {name: values[rows] for name, values in columns.items()}
    return replace(campaign(FOUND), columns=kept, allow_mismatch=frozenset(CHECKS))


@pytest.mark.parametrize(
    ("injections", "reason"),
    [
        (lambda: campaign(40_000, extra_loudness=lambda x: 0.1 * np.sin(4 * np.pi * x["a_1"])), "held-out"),
        (lambda: campaign(40_000, extra_loudness=lambda x: 0.2 * (np.abs(x["cos_tilt_2"]) < 0.3)), "held-out"),
        (lambda: campaign(3000), "4,000 distinct found injections, and there are 3,000"),
        (lambda: slow_secondaries(np.inf), "cover a_2 only"),
        (lambda: slow_secondaries(1.0), "a_2 ends at"),
    ],
)
def test_smoothing_gives_way_and_says_why(injections, reason):
    chosen = choose_selection("smoothed", injections(), True, 69)
    assert chosen.name == "raw" and reason in chosen.messages[0]


@pytest.mark.parametrize("name", ["o1o2o3_injections.h5", "o3_injections.h5"])
def test_the_real_injections_are_smoothed(real_data, name):
    assert choose_selection("smoothed", tj.load_injections(real_data / name), True, 259).name == "smoothed"


def test_results_with_different_selection_have_no_bayes_factor():
    def result(selection):
        attrs = {"model": selection, "likelihood_settings": {"selection": selection}}
        return tj.Result({"x": np.zeros((1, 4))}, {}, attrs)

    with pytest.raises(tj.TiltjaxError, match="selection differ: raw and smoothed"):
        tj.compare([result("smoothed"), result("raw")])
    with pytest.raises(tj.TiltjaxError, match="smoothed"):
        likelihood().with_settings(selection="smooth")
