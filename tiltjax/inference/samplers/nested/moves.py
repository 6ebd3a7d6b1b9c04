"""The space in which nested sampling moves, and its moves.

By posterior repartitioning (Chen et al. 2019), the fitted proposal serves as the prior, and the importance weight as
the likelihood. Their product, and so the posterior and the evidence, are unchanged.
"""

import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtr

from tiltjax.inference.explore.proposal import DEGREES, Proposal, log_prior
from tiltjax.inference.explore.warp import unwarped
from tiltjax.likelihood.subsample.surrogate import Surrogate

# One coordinate picks the component, and the sum of squares of the others stretches its normal into a t.
_EXTRA = 1 + int(DEGREES)
# A bracket that has shrunk this far holds only the point itself.
_LEAST_ANGLE = 1e-12


class Latent(NamedTuple):
    """Maps standard normal points, with more coordinates than the model has parameters, to draws of `proposal`."""

    proposal: Proposal
    factors: Any

    @classmethod
    def of(cls, proposal: Proposal) -> "Latent":
        proposal = proposal.padded()
        return cls(proposal, np.linalg.inv(proposal.whiteners))

    @property
    def size(self) -> int:
        return _EXTRA + self.factors.shape[-1]

    def position(self, point: Array) -> Array:
        log_shares, means, _, warp = self.proposal
        pick = jnp.sum(jnp.cumsum(jnp.exp(log_shares[:-1])) <= ndtr(point[0]))
        stretch, normal = jax.lax.rsqrt(jnp.mean(point[1:_EXTRA] ** 2)), point[_EXTRA:]
        component = jnp.minimum(pick, len(means) - 1)
        values = means[component] + stretch * self.factors[component] @ normal
        return jnp.where(pick == component, unwarped(warp, values), normal)


class Space(eqx.Module):
    """A new point gets `tries` independent draws, and if none is high enough, `slices` moves from an old point."""

    surrogate: Surrogate
    latent: Latent
    tries: Any
    slices: Any


@jax.jit
def height(space: Space, point: Array) -> Array:
    """The log of the importance weight, in float64."""
    position = space.latent.position(point)
    log_ratio = log_prior(position) - space.latent.proposal.log_prob(position[None])[0]
    return space.surrogate(space.surrogate.subsample.traced.model.prior.from_normal(position)) + log_ratio


class Request(NamedTuple):
    """For a new point above `floor`. The old `point` is above it already, at `height`, unless `floor` is infinite."""

    key: Any
    floor: Any
    point: Any
    height: Any


class _Walk(NamedTuple):
    point: Array
    height: Array
    axis: Array
    bracket: Array
    is_new_slice: Array
    slices_left: Array
    evaluations: Array


def point_above(space: Space, request: Request) -> tuple[Array, Array, Array]:
    """The new point, its height, and the number of likelihood evaluations that it took.

    The moves are elliptical slices (Murray et al. 2010). Every pass of the one loop takes one evaluation, so that
    the likelihood is compiled once here, and a GPU's walks stay in step.
    """

    def try_point(walk: _Walk) -> _Walk:
        normal_key, angle_key = jax.random.split(jax.random.fold_in(request.key, walk.evaluations))
        normal, (first, second) = jax.random.normal(normal_key, walk.point.shape), jax.random.uniform(angle_key, (2,))
        axis = jnp.where(walk.is_new_slice, normal, walk.axis)
        low, high = jnp.where(walk.is_new_slice, 2 * math.pi * jnp.stack([first - 1, first]), walk.bracket)
        angle, is_independent = low + second * (high - low), walk.evaluations < space.tries
        point = jnp.where(is_independent, normal, walk.point * jnp.cos(angle) + axis * jnp.sin(angle))
        value = height(space, point)
        is_above = value > request.floor
        is_over = is_above | (high - low < _LEAST_ANGLE)
        return _Walk(
            jnp.where(is_above, point, walk.point),
            jnp.where(is_above, value, walk.height),
            axis,
            jnp.where(angle < 0, jnp.stack([angle, high]), jnp.stack([low, angle])),
            is_over | is_independent,
            jnp.where(is_independent & is_above, 0, walk.slices_left - (is_over & ~is_independent)),
            walk.evaluations + 1,
        )

    slices = jnp.where(request.floor < jnp.inf, space.slices, 0)
    start = _Walk(request.point, request.height, request.point, jnp.zeros(2), jnp.array(True), slices, 0 * slices)
    walk = jax.lax.while_loop(lambda walk: walk.slices_left > 0, try_point, start)
    return walk.point, walk.height, walk.evaluations
