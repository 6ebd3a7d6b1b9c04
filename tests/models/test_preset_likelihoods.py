"""Every preset through the float32 kernel, over the whole prior and into its corners."""

from dataclasses import replace

import jax
import numpy as np
import pytest

import tiltjax as tj
from tests.models import reference
from tests.models.mocks import mock
from tests.models.points import corner_positions, rows, stacked
from tiltjax.models import PRESETS
from tiltjax.simulate import typical_params

EVERY_PRESET = [pytest.param(name, marks=() if name == "extended" else pytest.mark.thorough) for name in PRESETS]
# Below this ln(mean w) an event's weights near the floor of float32, some 25 orders of magnitude under a fair fit's.
FLOAT32_FLOOR = -65
STEP = 1e-6


@jax.jit
def gradient_and_estimate(likelihood, params):
    def at_point(params):
        estimate = likelihood.estimator.estimate(params)
        return estimate.log_likelihood, estimate

    return jax.grad(at_point, has_aux=True)(params)


def with_gradients(likelihood, points):
    with jax.enable_x64():
        gradients, estimates = zip(
            *jax.device_get([gradient_and_estimate(likelihood, at) for at in rows(points)]), strict=True
        )
    return type(estimates[0])(*map(np.array, zip(*estimates, strict=True))), stacked(gradients)


def spread(model, positions):
    """The points, then their spins with typical masses and redshifts, and the reverse.

    At most corners of the prior, some event's likelihood is zero.
    """
    typical, spins = typical_params(model), model.part("a_1", "cos_tilt_1").parameters
    odd = np.arange(len(positions)) % 2 == 1
    return {
        name: np.concatenate([values, np.where(odd == (name in spins), values, typical[name])])
        for name, values in model.prior.params_at(positions).items()
    }


@pytest.mark.parametrize("name", EVERY_PRESET)
def test_float32_is_right_over_the_whole_prior(name):
    model, rng = tj.preset(name), np.random.default_rng(0)
    inner = np.vstack([rng.standard_normal((100, len(model.parameters))), corner_positions(model, 150)])
    positions = np.vstack([inner, corner_positions(model, 70, margin=1e-12, seed=1)])
    points = spread(model, positions)
    likelihood = tj.Likelihood(model, mock().events, mock().injections)
    assert likelihood.precision == "float32"
    single, gradient = with_gradients(likelihood, points)
    in_float64 = tj.Likelihood(model, mock().events, mock().injections, precision="float64")
    double = in_float64.evaluate(points)

    def worst(errors):
        return str(rows(points)[np.argmax(errors)])

    for estimate in (single, double):
        assert (estimate.log_likelihood < np.inf).all() and not np.isnan(estimate.variance).any()
    broken = ~np.isfinite(list(gradient.values())).all(axis=0)
    assert not broken.any(), worst(broken)

    # Wherever either precision would pass the default cut, float32 is right or the point is hopeless in both.
    highest = np.maximum(*(estimate.event_log_likelihood.min(axis=1) for estimate in (single, double)))
    usable = (highest > FLOAT32_FLOOR) & (np.minimum(single.variance, double.variance) < 4)
    # float32 cannot follow a Beta distribution whose shapes reach 1e8.
    usable &= np.all([points.get(key, np.ones(len(usable))) > 1e-8 for key in ("var_chi_1", "var_chi_2")], axis=0)
    assert usable.sum() > 80
    with np.errstate(invalid="ignore"):
        error = np.where(usable, np.abs(single.log_likelihood - double.log_likelihood), 0.0)
    assert error.max() < 0.005, worst(error)
    # Where w^2 underflows, float32 may overstate the variance, and never understate it.
    ratio = single.variance[usable] / double.variance[usable]
    assert ratio.min() > 0.99 and ratio[highest[usable] > FLOAT32_FLOOR / 2].max() < 1.01

    exact = reference.Likelihood(mock().events, mock().injections)
    # Unlike the reference, the taper is zero where it would be below 1e-17.
    for index in np.flatnonzero(usable & (highest > FLOAT32_FLOOR / 2))[:: usable.sum() // 12]:
        point = {key: float(values[index]) for key, values in points.items()}
        assert single.log_likelihood[index] == pytest.approx(exact(name, point), abs=0.005), point

    # Finite differences along a random line of the sampler's space, to each side, since a hard edge may spoil one.
    usable &= np.tile(np.arange(len(positions)) < len(inner), 2)
    direction, errors = rng.standard_normal(positions.shape), []
    for step in (STEP, -STEP):
        moved = spread(model, positions + step * direction)
        terms = np.array([gradient[key] * (moved[key] - points[key]) for key in points])
        with np.errstate(invalid="ignore"):
            change = in_float64.evaluate(moved).log_likelihood - double.log_likelihood
        errors.append(np.where(usable, np.abs(terms.sum(0) - change) / (STEP + np.abs(terms).sum(0)), 0.0))
    assert np.minimum(*errors).max() < 0.01, worst(np.minimum(*errors))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The model reaches")
@pytest.mark.parametrize("name", tj.models.PRESETS)
def test_a_preset_s_slopes_pass_the_check_that_it_skips(real_data, name):
    likelihood = tj.Likelihood(tj.preset(name), real_data / "gwtc3_events.h5", real_data / "o1o2o3_injections.h5")
    assert not likelihood.verifier.with_slopes
    assert not replace(likelihood.verifier, with_slopes=True).over_prior().in_slopes
