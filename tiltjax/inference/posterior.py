"""The posterior as samplers see it: over positions in a space where the prior is standard normal."""

import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltjax.errors import TiltjaxError
from tiltjax.inference.cuts import Cut
from tiltjax.inference.estimate import Estimate
from tiltjax.inference.estimator import Estimator
from tiltjax.inference.likelihood import Likelihood
from tiltjax.models.joint_prior import JointPrior

# A soft wall rises by 1 for each such step in the log of the quantity that the cut limits.
_WALL_WIDTH = {"variance": 0.1, "n_eff": 0.3}
# exp(-800) is exactly zero in float64, yet a trajectory can pass through it and come back.
FORBIDDEN = 800.0


def log_prior(positions: Any) -> Any:
    return -0.5 * ((positions**2).sum(-1) + positions.shape[-1] * math.log(2 * math.pi))


def walls(cut: Cut, estimate: Estimate) -> Any:
    """A smooth stand-in for the log of the cut. NumPy or JAX."""
    depth = -cut.margins(estimate) / _WALL_WIDTH["n_eff" if cut.max_variance is None else "variance"]
    return -depth.__array_namespace__().logaddexp(0.0, depth).sum(-1)


class Points(NamedTuple):
    """Positions with the likelihood's estimates there, as NumPy arrays."""

    positions: np.ndarray
    estimate: Estimate

    def log_likelihood(self, cut: Cut) -> np.ndarray:
        """ln L after the cut."""
        return np.where(cut.passes(self.estimate), self.estimate.log_likelihood, -np.inf)

    def take(self, rows: Any) -> "Points":
        return jax.tree.map(lambda array: array[rows], self)

    @staticmethod
    def join(parts: "list[Points]") -> "Points":
        return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


def evaluate_at(likelihood: Likelihood, positions: np.ndarray) -> Points:
    params = likelihood.model.prior.params_at(positions)
    estimate = likelihood.evaluate(params)
    if (broken := np.isnan(estimate.log_likelihood)).any():
        where = ", ".join(f"{name}={values[broken][0]:.6g}" for name, values in params.items())
        raise TiltjaxError(f"Model {likelihood.model.name!r} is NaN, infinite or negative on the data at {where}. Fix it there, or narrow its priors.")
    return Points(positions, estimate)


class GuidedPosterior(eqx.Module):
    """The exact log posterior, with the gradient of a smooth likeness of it.

    Hamiltonian trajectories may follow any force: the leapfrog steps stay reversible and keep volume. NUTS then picks
    among a trajectory's states by their exact density, so its draws are exact however rough the likeness.
    """

    estimator: Estimator
    prior: JointPrior = eqx.field(static=True)
    cut: Cut = eqx.field(static=True)

    @classmethod
    def of(cls, likelihood: Likelihood) -> "GuidedPosterior":
        return cls(likelihood.estimator, likelihood.model.prior, likelihood.cut)

    def __call__(self, position: Array, exact: Array | bool = True, prior_weight: Array | float = 1.0) -> Array:
        """Unless `exact`, the value is that of the likeness too, whose energy errors can tune a step size."""
        true, smooth = self.estimator.exact_and_smooth(self.prior.from_normal(position))
        guide = smooth.log_likelihood + walls(self.cut, smooth)
        target = jnp.where(self.cut.passes(true), true.log_likelihood, guide - FORBIDDEN)
        correction = jnp.where(exact & jnp.isfinite(guide), target - guide, 0.0)
        return guide + jax.lax.stop_gradient(correction) + prior_weight * log_prior(position)
