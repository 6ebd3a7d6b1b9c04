"""Predictive distributions against closed forms and against binaries drawn from the model."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import tiltjax as tj
from tests.analysis.made_up import result_at
from tiltjax import analysis
from tiltjax.analysis.quantities import value_of
from tiltjax.simulate import typical_params


def tied_tilts(cos_tilt_1, cos_tilt_2, lean):
    return (1 + lean * cos_tilt_1) * (1 + 0.9 * cos_tilt_1 * cos_tilt_2) / 4


def own_model():
    return tj.preset("isotropic").replace(tj.model(tied_tilts, {"lean": (-1, 1)}))


def cdf_of(curves):
    """Of the first draw, at the bins' edges, without the spike."""
    return np.concatenate([[0], np.cumsum(curves.draws[0] * np.diff(curves.edges))])


@pytest.mark.parametrize(
    ("model", "values"),
    [
        ("extended", {}),
        ("single-spin", {"lambda_0": 0.1, "lambda_1": 0.3, "lambda_2": 0.2}),
        (
            "gaussian-by-mass",
            {"mu_spin": -1.0, "mu_spin_slope": 5.0, "sigma_spin": 0.3, "sigma_spin_slope": 0.5, "alpha": 1.0},
        ),
        ("chi-eff-gaussian", {}),
        ("own", {"lean": 0.8}),
    ],
)
def test_every_distribution_matches_drawn_binaries(model, values):
    model = own_model() if model == "own" else tj.preset(model)
    population = analysis.Population(result_at(model, **values))
    binaries = tj.models.draw(model, typical_params(model) | values, 60_000)
    for quantity in analysis.QUANTITIES:
        curves, drawn = analysis.predictive(population, quantity, prior=False), value_of(quantity, binaries)
        if quantity.startswith("cos_tilt"):
            drawn = drawn[binaries[f"a_{quantity[-1]}"] > 0]
        assert curves.spike().mean[0] == pytest.approx(np.mean(drawn == 0), abs=0.007), quantity
        expected = np.searchsorted(np.sort(drawn[drawn != 0]), curves.edges) / drawn.size
        assert np.abs(cdf_of(curves) - expected).max() < 0.012, quantity
    chi_eff = value_of("chi_eff", binaries)
    assert analysis.negative_fraction(population, "chi_eff")[0] == pytest.approx(np.mean(chi_eff < 0), abs=0.008)
    assert population.caveat is None


def test_mean_median_and_bands_of_a_flat_mixture():
    shares = np.linspace(0, 1, 101) ** 2
    result = result_at(tj.preset("lvk-default"), xi_spin=shares, sigma_spin=0.5)
    curves = analysis.predictive(analysis.Population(result, prior_draws=2), "cos_tilt_1")
    aligned = np.diff(stats.truncnorm(-4, 0, 1, 0.5).cdf(curves.edges)) / np.diff(curves.edges)

    def at(share):
        return (1 - share) / 2 + share * aligned

    np.testing.assert_allclose(curves.mean, at(shares.mean()), rtol=1e-5)
    np.testing.assert_allclose(curves.median, at(0.25), rtol=1e-5)
    np.testing.assert_allclose(curves.band(), np.sort([at(0.05**2), at(0.95**2)], axis=0), rtol=1e-5)


def test_prior_band_follows_the_prior():
    model = tj.preset("lvk-default").fix(sigma_spin=0.5)
    curves = analysis.predictive(analysis.Population(result_at(model), prior_draws=256), "cos_tilt_1")
    aligned = stats.truncnorm(-4, 0, 1, 0.5).pdf(curves.x[-1])
    np.testing.assert_allclose(
        curves.band(prior=True)[:, -1], 0.5 + np.array([0.05, 0.95]) * (aligned - 0.5), atol=0.01
    )


def test_conditional_distributions_and_trends_of_a_correlated_model():
    values = {"xi_beta": 0.7, "alpha_tilt": 0.6, "alpha_tilt_slope": 8.0, "beta_tilt": 3.0, "beta_tilt_slope": 1.0}
    model = tj.preset("beta-by-q")
    population = analysis.Population(result_at(model, **values), prior_draws=2)
    assert analysis.correlations(model) == [("cos_tilt_1", "mass_ratio")]
    curves = analysis.predictive(population, "cos_tilt_1", {"mass_ratio": 0.5}, prior=False)
    expected = 0.3 * (curves.edges + 1) / 2 + 0.7 * stats.beta(4.6, 3.5, -1, 2).cdf(curves.edges)
    np.testing.assert_allclose(cdf_of(curves), expected, atol=1e-4)
    trend = analysis.parameter_trends(population)["alpha_tilt"]
    np.testing.assert_allclose(trend.median, 0.6 + 8 * trend.x)

    binaries = tj.models.draw(model, typical_params(model) | values, 200_000)
    ratios = np.sort(binaries["mass_ratio"][np.abs(binaries["cos_tilt_1"] - 0.8) < 0.03])
    reverse = analysis.predictive(population, "mass_ratio", {"cos_tilt_1": 0.8}, prior=False)
    assert np.abs(cdf_of(reverse) - np.searchsorted(ratios, reverse.edges) / ratios.size).max() < 0.025


def test_trends_of_chi_eff_describe_its_conditional_distribution():
    result = result_at(tj.preset("chi-eff-by-q"), mu_chi_eff_slope=-0.3, sigma_chi_eff_slope=0.8)
    population = analysis.Population(result, prior_draws=2)
    curves = analysis.predictive(population, "chi_eff", {"mass_ratio": 0.6}, prior=False)
    mean, width = (np.interp(0.6, trend.x, trend.median) for trend in analysis.parameter_trends(population).values())
    np.testing.assert_allclose(cdf_of(curves), stats.norm(mean, width).cdf(curves.edges), atol=0.015)


def test_a_density_too_sharp_to_integrate_is_reported():
    def needle(a_1, cos_tilt_1, cos_tilt_2, width):
        return jnp.exp(-0.5 * ((a_1 - 0.5 - 0.2 * (cos_tilt_1 + cos_tilt_2)) / width) ** 2) / (
            4 * width * np.sqrt(2 * np.pi)
        )

    model = tj.models.power_law_peak() * tj.model(needle, {"width": (1e-3, 1)})
    with pytest.warns(UserWarning, match="too sharp"):
        analysis.predictive(result_at(model, width=1e-3), "a_1", prior=False)


def test_rates_follow_the_power_law_and_sum_over_each_quantity():
    result = result_at(tj.preset("extended"), rate=np.array([10.0, 20.0]), lamb=np.array([2.0, -1.0]))
    expected = np.array([10 * 1.5**2, 20 / 1.5])
    np.testing.assert_allclose(analysis.merger_rate(result, 0.5), expected, rtol=1e-4)
    history = analysis.differential_rate(result, "redshift")
    np.testing.assert_allclose(history.draws[0], 10 * (1 + history.x) ** 2, rtol=1e-4)
    for quantity in ("mass_1", "a_1", "chi_eff"):
        rates = analysis.differential_rate(result, quantity, 0.5)
        np.testing.assert_allclose(rates.draws @ np.diff(rates.edges) + rates.spike().draws[:, 0], expected, rtol=1e-4)


def test_bad_requests_name_their_fault():
    result = result_at(tj.preset("lvk-default"))
    for call, message in [
        (lambda: analysis.predictive(result, "chi_ef"), "Did you mean 'chi_eff'"),
        (lambda: analysis.predictive(result, "a_1", {"mass_1": 500}), "outside the model"),
        (lambda: analysis.predictive(result, "a_1", {"a_1": 0.5}), "itself"),
        (lambda: analysis.differential_rate(result, "a_1"), "no merger rate"),
        (lambda: analysis.merger_rate(result_at(result.model, rate=1.0), 5), "no rate at 5"),
        (lambda: analysis.predictive("result.nc", "a_1"), "Expected a result"),
    ]:
        with pytest.raises(tj.TiltjaxError, match=message):
            call()


def test_light_secondaries_make_no_spike():
    def uniform(mass_1):
        return 1 / 90 + 0 * mass_1

    model = tj.preset("isotropic").replace(
        tj.model(uniform, support={"mass_1": (5, 95)}) * tj.models.flat("mass_ratio")
    )
    curves = analysis.predictive(analysis.Population(result_at(model), prior_draws=2), "mass_2")
    assert curves.mean[curves.x < 5].mean() == pytest.approx(np.log(95 / 5) / 90, rel=0.1)


def test_a_narrow_peak_in_a_joint_factor_is_not_stepped_over():
    def correlated_masses(mass_1, mass_ratio):
        def normal(mean, width):
            return jnp.exp(-0.5 * ((mass_1 - mean) / width) ** 2) / (width * np.sqrt(2 * np.pi))

        return normal(10, 0.65) * mass_ratio + normal(35, 4) * (1 - mass_ratio)

    result = result_at(tj.preset("isotropic").replace(tj.model(correlated_masses)))
    curves = analysis.predictive(analysis.Population(result, prior_draws=2), "mass_ratio")
    assert np.interp(0.5, curves.edges, cdf_of(curves)) == pytest.approx(0.5, abs=0.012)
    assert analysis.parameter_trends(result) == {}
