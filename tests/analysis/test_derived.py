"""Derived numbers against closed forms."""

import numpy as np
import pytest
from scipy import signal, stats

import tiltjax as tj
from tests.analysis.made_up import result_at
from tiltjax import analysis
from tiltjax.analysis.derived import describe


def check_tilt_numbers(result, component, share, tolerance):
    def below(x):
        return (1 - share) * (x + 1) / 2 + share * component.cdf(x)

    for delta in (0.001, 0.01, 0.1, 0.5):
        expected = (1 - below(1 - delta)) / below(delta - 1)
        assert analysis.asymmetry(result, delta)[0] == pytest.approx(expected, rel=tolerance + 0.1 * (delta < 0.01))
    assert analysis.negative_fraction(result, "cos_tilt_1")[0] == pytest.approx(below(0), rel=tolerance)
    assert analysis.draws_of(result, "isotropic_fraction")[0] == pytest.approx(1 - share)


@pytest.mark.parametrize(("mean", "width"), [(0.3, 0.5), (-2.0, 1.5), (5.0, 0.1)])
def test_numbers_of_a_gaussian_component(mean, width):
    result = result_at(tj.preset("gaussian-wide"), mu_spin=mean, sigma_spin=width, xi_spin=0.8)
    check_tilt_numbers(result, stats.truncnorm((-1 - mean) / width, (1 - mean) / width, mean, width), 0.8, 1e-4)


@pytest.mark.parametrize(("alpha", "beta"), [(3.0, 2.0), (0.05, 0.5), (2.0, 0.1)])
def test_numbers_of_a_beta_component_singular_or_not(alpha, beta):
    result = result_at(tj.preset("beta"), alpha_tilt=alpha, beta_tilt=beta, xi_beta=0.6)
    component = stats.beta(alpha, beta, -1, 2)
    check_tilt_numbers(result, component, 0.6, 1e-3)
    assert analysis.draws_of(result, "beta_mean")[0] == pytest.approx(component.mean())


def test_dynamical_fractions_follow_tong_equation_4():
    zero, aligned = np.array([0.3, 0.6]), np.array([0.5, 0.9])
    fractions = analysis.channel_fractions(result_at(tj.preset("isosubpop"), lambda_0=zero, xi_spin=aligned))
    np.testing.assert_allclose(fractions["dynamical_fraction_max"], zero + (1 - zero) * (1 - aligned))
    np.testing.assert_allclose(fractions["dynamical_fraction_min"], (1 - zero) * (1 - aligned))
    np.testing.assert_allclose(fractions["isotropic_fraction"], 1 - aligned)
    # With both components cut in tilt, neither is isotropic.
    assert analysis.channel_fractions(result_at(tj.preset("extended"))) == {}


def test_table_under_a_condition_with_prior_and_probabilities():
    random = np.random.default_rng(0)
    cut, width = random.normal(-0.3, 0.2, 4000).clip(-1, 0.9), random.uniform(0, 2, 4000)
    population = analysis.Population(result_at(tj.preset("extended"), cos_tilt_min=cut, sigma_spin=width), 20, 8)
    table = analysis.derived_numbers(population, where="sigma_spin < 0.5")
    narrow = table.loc["sigma_spin"]
    np.testing.assert_allclose(narrow[["q01", "median", "q99"]], [[0.005, 0.25, 0.495]] * 2, atol=0.02)
    assert narrow.loc["posterior", "draws"] == np.sum(width < 0.5)
    negative = table.loc["P(cos_tilt_min < 0)"]
    assert (
        abs(negative.loc["posterior", "mean"] - stats.norm.cdf(1.5))
        < 3 * negative.loc["posterior", "mean_error"]
        < 0.03
    )
    assert negative.loc["prior", "mean"] == pytest.approx(0.5, abs=0.02)
    assert table.loc[("asymmetry_0.01", "posterior"), "median"] == np.inf
    assert analysis.probability(population, "-0.5 < cos_tilt_min <= 0 and sigma_spin > 1")[0] == np.mean(
        (cut > -0.5) & (cut <= 0) & (width > 1)
    )


@pytest.mark.parametrize(
    ("condition", "message"),
    [("sigma < 1", "Unknown parameter 'sigma'"), ("print(1)", "Cannot read"), ("sigma_spin > 99", "too few")],
)
def test_bad_conditions(condition, message):
    with pytest.raises(tj.TiltjaxError, match=message):
        analysis.derived_numbers(result_at(tj.preset("gaussian")), where=condition)


def test_monte_carlo_errors_match_the_scatter_of_correlated_chains():
    chains = signal.lfilter([0.6], [1, -0.8], np.random.default_rng(0).normal(size=(100, 4000)))
    rows = [describe(chain) for chain in chains]
    for name in ("mean", "q01", "q05", "median", "q95", "q99"):
        stated = np.mean([row[f"{name}_error"] for row in rows])
        assert stated == pytest.approx(np.std([row[name] for row in rows]), rel=0.25), name
