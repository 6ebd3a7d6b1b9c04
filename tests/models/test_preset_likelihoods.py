"""Every preset through the float32 kernel, which trusts them without a check at run time."""

import csv
import os
from functools import cache
from pathlib import Path

import jax
import numpy as np
import pytest

import tiltjax as tj
from tests.models import reference
from tests.models.points import corner_points, prior_points
from tiltjax.models import PRESETS
from tiltjax.simulate import typical_params

QUICK = ("lvk-default", "extended", "gaussian-by-q")
EVERY_PRESET = [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in PRESETS]
# Below this ln(mean w) an event's weights near the floor of float32, some 25 orders of magnitude under a fair fit's.
FLOAT32_FLOOR = -65


@cache
def mock_data():
    mock = tj.simulate(tj.preset("single-spin"), events=6, samples=400, found_injections=2000, seed=3)
    return mock.events, mock.injections, reference.Likelihood(mock.events, mock.injections)


@cache
def gwtc3_data():
    if "TILTJAX_DATA" not in os.environ:
        pytest.skip("TILTJAX_DATA does not name the folder of GWTC-3 data")
    folder = Path(os.environ["TILTJAX_DATA"])
    events, injections = tj.load_events(folder / "gwtc3_events.h5"), tj.load_injections(folder / "o1o2o3_injections.h5")
    return events, injections, reference.Likelihood(events, injections)


def lvk_points():
    with (Path(os.environ["TILTJAX_DATA"]) / "lvk_gwtc3_hyperposterior.csv").open() as file:
        draws = [row | {"var_chi": row["sigma_chi"]} for row in csv.DictReader(file)]
    return [{name: float(draw[name]) for name in tj.preset("lvk-default").parameters} for draw in draws]


def stacked(points):
    return {name: np.array([point[name] for point in points]) for name in points[0]}


def values_and_gradients(likelihood, points):
    def at_point(likelihood, params):
        estimate = likelihood.estimator.estimate(params)
        return estimate.log_likelihood, estimate

    with jax.enable_x64():
        compiled = jax.jit(jax.grad(at_point, argnums=1, has_aux=True))
        gradients, estimates = zip(*(compiled(likelihood, point) for point in points), strict=True)
    return jax.tree.map(lambda *parts: np.array(parts), *estimates), np.array(list(stacked(gradients).values())).T


def near_typical(model, points):
    """The points' spins with typical masses and redshifts, and the reverse: most corners have some event at zero."""
    typical, spins = typical_params(model), model.part("a_1", "cos_tilt_1").parameters
    return [
        {name: point[name] if (name in spins) == bool(index % 2) else typical[name] for name in typical}
        for index, point in enumerate(points)
    ]


@pytest.mark.parametrize("name", EVERY_PRESET)
def test_float32_is_right_over_the_whole_prior(name):
    model, (events, injections, exact) = tj.preset(name), mock_data()
    inner, corners = prior_points(model, 100), corner_points(model, 200)
    ends = corner_points(model, 100, margin=1e-12, seed=1)
    points = [typical_params(model), *inner, *corners, *near_typical(model, inner + corners)]
    points += [*ends, *near_typical(model, ends)]
    single, single_gradient = values_and_gradients(tj.Likelihood(model, events, injections), points)
    double, double_gradient = values_and_gradients(tj.Likelihood(model, events, injections, precision="float64"), points)

    for estimate, gradient in ((single, single_gradient), (double, double_gradient)):
        assert (estimate.log_likelihood < np.inf).all() and not np.isnan(estimate.variance).any()
        assert np.isfinite(gradient).all(), points[np.isfinite(gradient).all(axis=1).argmin()]

    # Wherever either precision would pass the default cut, float32 is right or the point is hopeless in both.
    lowest = np.minimum(*(estimate.event_log_likelihood.min(axis=1) for estimate in (single, double)))
    highest = np.maximum(*(estimate.event_log_likelihood.min(axis=1) for estimate in (single, double)))
    usable = (highest > FLOAT32_FLOOR) & (np.minimum(single.variance, double.variance) < 4)
    assert usable.sum() > 100 and (lowest[usable] > -np.inf).all()
    error = np.abs(single.log_likelihood[usable] - double.log_likelihood[usable])
    assert error.max() < 0.005, points[np.flatnonzero(usable)[error.argmax()]]
    np.testing.assert_allclose(single.variance[usable], double.variance[usable], rtol=0.01)
    widths = np.array([values.std() for _, values in sorted(stacked(inner).items())])
    usable[-2 * len(ends) :] = False
    error = np.abs(single_gradient - double_gradient)[usable] * widths
    scale = 1 + np.abs(double_gradient[usable] * widths).max(axis=1, keepdims=True)
    assert (error / scale).max() < 0.01, points[np.flatnonzero(usable)[(error / scale).max(axis=1).argmax()]]

    for index in np.flatnonzero(usable)[:: usable.sum() // 12]:
        assert single.log_likelihood[index] == pytest.approx(exact(name, points[index]), abs=0.005), points[index]


@pytest.mark.slow
@pytest.mark.parametrize("name", PRESETS)
def test_gwtc3_likelihood_is_the_papers_formula(name):
    model, (events, injections, exact) = tj.preset(name), gwtc3_data()
    points = [typical_params(model), *near_typical(model, prior_points(model, 40))[1::2]]
    found = tj.Likelihood(model, events, injections).evaluate(stacked(points))
    for index in {0, *np.argsort(found.variance)[:2]}:
        error = found.log_likelihood[index] - exact(name, points[index])
        print(f"{name}: error in ln L {error:+.5f}")
        assert abs(error) < 0.005


@pytest.mark.parametrize("count", [4, pytest.param(100, marks=pytest.mark.slow)])
def test_gwtc3_likelihood_at_the_lvk_points(count):
    events, injections, exact = gwtc3_data()
    points = lvk_points()[:count]
    expected = [exact("lvk-default", point) for point in points]
    assert expected[0] == pytest.approx(-111.5297, abs=2e-4)
    found = tj.Likelihood(tj.preset("lvk-default"), events, injections).evaluate(stacked(points)).log_likelihood
    print(f"largest error in ln L: {np.abs(found - expected).max():.5f}")
    np.testing.assert_allclose(found, expected, atol=0.005, rtol=0)
