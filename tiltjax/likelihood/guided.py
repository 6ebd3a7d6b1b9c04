"""The full likelihood for users' own Hamiltonian samplers: exact in value, but with a smooth gradient."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jax import Array

from tiltjax.likelihood.cuts import Cut
from tiltjax.likelihood.estimator import Estimator

# A soft wall rises by 1 for each such step in the log of the quantity that the cut limits, at first.
_WALL_WIDTH = {"variance": 0.1, "n_eff": 0.3}
# exp(-800) is exactly zero in float64, yet a trajectory can pass through it and come back.
FORBIDDEN = 800.0


def guided_estimate(estimator: Estimator, cut: Cut, params: Mapping[str, Array], exact: bool) -> Array:
    """ln L after the cut, with the gradient that it would have if its edges were ramps and the cut a soft wall.

    Hamiltonian trajectories may follow any force: the leapfrog steps stay reversible and keep volume. NUTS then picks
    among a trajectory's states by their exact density, so its draws are exact however rough the force. Unless
    `exact`, the value is the smooth one too, whose energy errors can tune a step size.
    """
    true, smooth = estimator.exact_and_smooth(params)
    guide = smooth.log_likelihood - _wall(-cut.margins(smooth) / _WALL_WIDTH[cut.kind]).sum()
    target = jnp.where(cut.passes(true), true.log_likelihood, guide - FORBIDDEN)
    return guide + jax.lax.stop_gradient(jnp.where(exact & jnp.isfinite(guide), target - guide, 0.0))


def _wall(depth: Array) -> Array:
    """It steepens, since the flukes of ln L beyond a cut can outgrow any slope, and would draw warm-up out there."""
    return jax.nn.softplus(depth) + jax.nn.relu(depth - 2) ** 2
