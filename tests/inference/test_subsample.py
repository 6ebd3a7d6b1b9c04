"""A subsample's likelihood against the full data's."""

from functools import cache

import jax
import numpy as np
import pytest

import tiltjax as tj
from tiltjax.bench.calls import typical_points
from tiltjax.likelihood.subsample.calibration import calibrated
from tiltjax.likelihood.subsample.choice import choose_rows, plan_shape
from tiltjax.likelihood.subsample.estimator import Subsample
from tiltjax.likelihood.subsample.surrogate import SoftCut, Surrogate


@cache
def mock():
    return tj.simulate(tj.preset("lvk-default"), events=25, samples=1500, found_injections=12_000)


@cache
def problem(selection):
    likelihood = tj.Likelihood(tj.preset("lvk-default"), mock().events, mock().injections, selection=selection)
    anchors, others = (typical_points(likelihood.model, count, seed) for seed, count in enumerate((128, 64)))
    return likelihood, anchors, others


def chosen(selection, scale=1, seed=0):
    likelihood, anchors, _ = problem(selection)
    estimator, guides = likelihood.estimator, {name: values[:8] for name, values in anchors.items()}
    shape = plan_shape(estimator, scale)
    return choose_rows(estimator, likelihood.mass_orders, shape, guides, np.random.default_rng(seed))


def subsample_of(selection, rows):
    return Subsample.build(problem(selection)[0].estimator, rows)


def test_a_subsample_of_all_rows_is_the_likelihood():
    likelihood, _, points = problem("raw")
    own, full = subsample_of("raw", chosen("raw", scale=64)[0]).evaluate(points), likelihood.evaluate(points)
    np.testing.assert_allclose(own.log_likelihood, full.log_likelihood, atol=1e-3)
    np.testing.assert_allclose(own.event_n_eff, full.event_n_eff, rtol=1e-4)


def test_the_sums_are_unbiased_far_from_the_anchors():
    likelihood, _, points = problem("raw")
    far = {name: values[:1] for name, values in points.items()} | {"alpha": np.ones(1), "mu_chi": np.full(1, 0.5)}
    full = likelihood.evaluate(far)
    estimates = [subsample_of("raw", chosen("raw", seed=seed)[0]).evaluate(far) for seed in range(30)]
    for ratios in (
        [np.exp(each.event_log_likelihood - full.event_log_likelihood).mean() for each in estimates],
        [each.efficiency[0] / full.efficiency[0] for each in estimates],
    ):
        assert 0 < np.std(ratios) < 0.2
        assert np.mean(ratios) == pytest.approx(1, abs=4 * np.std(ratios) / np.sqrt(len(ratios)))


@pytest.mark.parametrize("selection", ["raw", pytest.param("smoothed", marks=pytest.mark.thorough)])
def test_calibration_shrinks_the_errors_at_other_points(selection):
    (likelihood, anchors, points), (rows, chances) = problem(selection), chosen(selection)
    plain, full = subsample_of(selection, rows), likelihood.evaluate(points)
    fitted = subsample_of(selection, calibrated(plain, rows, chances, anchors, likelihood.evaluate(anchors)))
    before, after = (np.std(each.evaluate(points).log_likelihood - full.log_likelihood) for each in (plain, fitted))
    assert likelihood.selection == selection
    assert after < before / 2
    np.testing.assert_allclose(fitted.evaluate(points).variance, full.variance, rtol=0.05)


@pytest.mark.thorough
def test_the_gradient_is_that_of_the_smooth_value():
    likelihood, _, points = problem("smoothed")
    wall = SoftCut(likelihood.cut_named("gwtc3-scaled"), np.array(1.0), np.array(3.0))
    surrogate = Surrogate(subsample_of("smoothed", chosen("smoothed")[0]), wall)
    with jax.enable_x64():
        both = jax.jit(jax.value_and_grad(lambda point, surrogate: surrogate(point, True)))
        point = {name: values[0] for name, values in points.items()} | {"mmax": 70.0, "var_chi": 0.004}
        slopes = both(point, surrogate)[1]
        for name, step in {"alpha": 0.01, "mmax": 0.05, "mu_chi": 1e-3, "xi_spin": 0.01}.items():
            low, high = (both(point | {name: point[name] + sign * step}, surrogate)[0] for sign in (-1, 1))
            assert float(slopes[name]) == pytest.approx(float(high - low) / (2 * step), rel=0.02, abs=0.01)
