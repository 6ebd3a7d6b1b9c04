"""ln L on the real GWTC-3 data, against exact quadrature and against GWPopulation."""

import csv
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import jax
import numpy as np
import pytest

import tiltjax as tj
from tests.models import reference
from tests.models.points import prior_points, rows, stacked
from tiltjax.models import PRESETS
from tiltjax.simulate import typical_params

pytestmark = pytest.mark.skipif("TILTJAX_DATA" not in os.environ, reason="TILTJAX_DATA does not name the GWTC-3 data")
FOLDER = Path(os.environ.get("TILTJAX_DATA", ""))
EVENTS, INJECTIONS = FOLDER / "gwtc3_events.h5", FOLDER / "o1o2o3_injections.h5"


@cache
def default_likelihood():
    return tj.Likelihood(tj.preset("lvk-default"), EVENTS, INJECTIONS, selection="raw")


@cache
def exact():
    return reference.Likelihood(default_likelihood().events, default_likelihood().injections)


def lvk_points():
    with (FOLDER / "lvk_gwtc3_hyperposterior.csv").open() as file:
        draws = [row | {"var_chi": row["sigma_chi"]} for row in csv.DictReader(file)]
    return [{name: float(draw[name]) for name in tj.preset("lvk-default").parameters} for draw in draws]


def assert_within(tolerance, found, expected):
    print(f"largest difference in ln L: {np.abs(np.subtract(found, expected)).max():.5f}")
    np.testing.assert_allclose(found, expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("count", [3, pytest.param(100, marks=pytest.mark.slow)])
def test_the_lvk_points_match_exact_quadrature(count):
    points = lvk_points()[:count]
    found = default_likelihood().evaluate(stacked(points))
    assert_within(0.005, found.log_likelihood, [exact()("lvk-default", point) for point in points])
    assert found.variance[0] == pytest.approx(0.960, abs=0.001)


@pytest.mark.thorough
def test_the_lvk_points_match_gwpopulation(tmp_path):
    """In a process of its own, because GWPopulation changes global settings."""
    points = stacked(lvk_points())
    np.savez(tmp_path / "points.npz", **points)
    script = Path(__file__).with_name("by_gwpopulation.py")
    subprocess.run([sys.executable, script, EVENTS, INJECTIONS, "points.npz", "found.npy"], cwd=tmp_path, check=True)
    assert_within(0.02, default_likelihood().evaluate(points).log_likelihood, np.load(tmp_path / "found.npy"))


@pytest.mark.slow
def test_gradients_at_the_lvk_points_match_finite_differences():
    points, likelihood = stacked(lvk_points()), default_likelihood()
    with jax.enable_x64():
        gradients = stacked([jax.grad(likelihood)(point) for point in rows(points)])
    in_float64, largest = likelihood.with_settings(precision="float64"), 0.0
    for name, values in points.items():
        step = 1e-6 * values.std()
        above, below = (in_float64.evaluate(points | {name: values + side * step}).log_likelihood for side in (1, -1))
        largest = max(largest, np.abs(gradients[name] - (above - below) / (2 * step)).max() * values.std())
    print(f"largest error of a slope, in ln L per posterior standard deviation: {largest:.5f}")
    assert largest < 0.002


@pytest.mark.slow
def test_no_nan_in_ten_thousand_prior_draws():
    likelihood = default_likelihood()
    compiled = jax.jit(lambda likelihood, params: jax.value_and_grad(likelihood)(params))
    results = jax.device_get([compiled(likelihood, point) for point in prior_points(likelihood.model, 10_000)])
    values = np.array([value for value, _ in results])
    print(f"ln L is finite at {np.isfinite(values).sum()} draws")
    assert (values < np.inf).all() and np.isfinite(values).sum() > 1000
    assert np.isfinite([list(gradient.values()) for _, gradient in results]).all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The model reaches mass_1 = 300")
@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_is_the_papers_formula(name):
    model = tj.preset(name)
    spins = model.part("a_1", "cos_tilt_1").parameters
    typical = typical_params(model)
    points = [typical, *(typical | {key: point[key] for key in spins} for point in prior_points(model, 40)[1::2])]
    found = default_likelihood().with_settings(model=model).evaluate(stacked(points))
    chosen = sorted({0, *np.argsort(found.variance)[:2]})
    assert_within(0.005, found.log_likelihood[chosen], [exact()(name, points[index]) for index in chosen])


@pytest.mark.thorough
def test_needles_in_the_prior_do_not_cost_a_preset_the_fast_path():
    assert default_likelihood().with_settings(model=tj.preset("nonidentical-isosubpop")).precision == "float32"
