"""What runs on the device: a few iterations of one chain, each a NUTS transition and then a jump."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from blackjax.mcmc import hmc, metrics, nuts
from jax import Array

from tiltjax.inference.posterior import FORBIDDEN, GuidedPosterior
from tiltjax.inference.proposal import Proposal

MAX_DOUBLINGS = 8
TARGET_ACCEPTANCE = 0.7


class Tuning(NamedTuple):
    """What all chains share. `gain` is how fast the step size adapts; the chain is exact only at zero."""

    inverse_mass: Any
    proposal: Proposal
    exact: Any
    gain: Any


class Jumps(NamedTuple):
    """For each iteration, one of several draws from the proposal, picked by importance weight, and their total weight."""

    positions: Any
    log_weights: Any


class Trace(NamedTuple):
    """One entry for each iteration. `gradient` and `log_density` belong to `moved`, the position before the jump."""

    position: Any
    moved: Any
    gradient: Any
    log_density: Any
    step_size: Any
    n_steps: Any
    diverging: Any
    acceptance_rate: Any
    jumped: Any


def _nuts_from(key: Array, position: Array, log_density: Any, step_size: Array, inverse_mass: Array) -> tuple[Any, Any]:
    """One NUTS transition from a bare position.

    A first transition of one step of size zero finds the density and gradient there. Sharing a loop with the real one,
    it saves compiling the kernel's gradient twice.
    """
    kernel, metric = nuts.build_kernel(divergence_threshold=int(FORBIDDEN) + 1000), metrics.default_metric(inverse_mass)

    def transition(state: Any, priming: Array) -> tuple[Any, Any]:
        def check_turning(*args: Any, **kwargs: Any) -> Array:
            return priming | metric.check_turning(*args, **kwargs)

        step = jnp.where(priming, 0.0, step_size)
        state, info = kernel(key, state, log_density, step, metric._replace(check_turning=check_turning), MAX_DOUBLINGS)
        return state, (info.num_integration_steps, info.is_divergent, info.acceptance_rate)

    unknown = hmc.HMCState(position, jnp.array(-1e30), jnp.zeros_like(position))
    state, info = jax.lax.scan(transition, unknown, jnp.array([True, False]))
    return state, (info[0].sum(), info[1][1], info[2][1])


def _iterate(posterior: GuidedPosterior, tuning: Tuning, key: Array, position: Array, step_size: Array, jumps: Jumps) -> Trace:
    def iteration(carry: tuple[Array, Array], inputs: tuple[Array, Jumps]) -> tuple[tuple[Array, Array], Trace]:
        (position, step_size), (key, jump) = carry, inputs
        nuts_key, jump_key = jax.random.split(key)
        state, (n_steps, diverging, acceptance) = _nuts_from(nuts_key, position, partial(posterior, exact=tuning.exact), step_size, tuning.inverse_mass)
        # Sampling-importance-resampling among the proposals and the present point leaves the posterior as it is.
        own_weight = state.logdensity - tuning.proposal.log_prob(state.position[None])[0]
        jumped = jax.random.logistic(jump_key) < jump.log_weights - own_weight
        position = jnp.where(jumped, jump.positions, state.position)
        step_size *= jnp.exp(tuning.gain * (acceptance - TARGET_ACCEPTANCE))
        trace = Trace(position, state.position, state.logdensity_grad, state.logdensity, step_size, n_steps, diverging, acceptance, jumped)
        return (position, step_size), trace

    keys = jax.random.split(jax.random.wrap_key_data(key, impl="threefry2x32"), len(jumps.log_weights))
    return jax.lax.scan(iteration, (position, step_size), (keys, jumps))[1]


iterate_chain = jax.jit(_iterate)
iterate_chains = jax.jit(jax.vmap(_iterate, (None, None, 0, 0, 0, 0)))
