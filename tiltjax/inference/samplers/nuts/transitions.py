"""What runs on the device: a round of one chain's iterations, each a NUTS transition and then a jump."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from blackjax.adaptation.step_size import dual_averaging_adaptation
from blackjax.mcmc import hmc, metrics, nuts
from jax import Array

from tiltjax.inference.explore.proposal import log_prior
from tiltjax.likelihood.subsample.surrogate import Surrogate

_KEYS = "threefry2x32"


class Tuning(eqx.Module):
    """What all chains share. While `adapting`, step sizes change and hard edges are ramps."""

    surrogate: Surrogate
    max_tree_depth: int = eqx.field(static=True)
    target_acceptance: float = eqx.field(static=True)
    inverse_mass: Any
    proposal: Any
    adapting: Any

    def log_density(self, position: Array) -> Array:
        params = self.surrogate.subsample.traced.model.prior.from_normal(position)
        return self.surrogate(params, self.adapting) + log_prior(position)


class Start(NamedTuple):
    """Each iteration is offered a jump: one of several draws from the proposal, picked by importance weight."""

    keys: Any
    position: Any
    adaptation: Any  # the state of dual averaging, which holds the step size
    jump_positions: Any
    jump_log_weights: Any  # the total of those draws
    jump_thresholds: Any  # logistic random numbers


class Trace(NamedTuple):
    """An entry for each iteration. `moved` is the position after NUTS, and `position` that after the jump."""

    position: Any
    moved: Any
    gradient: Any
    log_density: Any
    step_size: Any
    n_steps: Any
    diverging: Any
    energy: Any
    jumped: Any
    adaptation: Any


def run_round(tuning: Tuning, start: Start) -> Trace:
    adapt = dual_averaging_adaptation(tuning.target_acceptance)[1]

    def iteration(carry: tuple[Array, Any], inputs: tuple[Array, ...]) -> tuple[tuple[Array, Any], Trace]:
        (position, adaptation), (key, jump_position, jump_log_weight, threshold) = carry, inputs
        step_size = jnp.exp(adaptation.log_step_size)
        state, (*info, acceptance) = nuts_from(jax.random.wrap_key_data(key, impl=_KEYS), position, tuning, step_size)
        # Resampling among the proposal's draws and the present point, by weight, leaves the posterior as it is.
        jumped = threshold < jump_log_weight - state.logdensity + tuning.proposal.log_prob(state.position[None])[0]
        position = jnp.where(jumped, jump_position, state.position)
        adaptation = jax.tree.map(partial(jnp.where, tuning.adapting), adapt(adaptation, acceptance), adaptation)
        ends = (position, state.position, state.logdensity_grad, state.logdensity, step_size)
        trace = Trace._make((*ends, *info, jumped, jnp.stack(adaptation)))
        return (position, adaptation), trace

    inputs = (start.keys, start.jump_positions, start.jump_log_weights, start.jump_thresholds)
    return jax.lax.scan(iteration, (start.position, start.adaptation), inputs)[1]


def nuts_from(key: Array, position: Array, tuning: Tuning, step_size: Array) -> tuple[Any, Any]:
    """One NUTS transition from a bare position.

    A first transition of one step of size zero finds the density and gradient there. Sharing a loop with the real one,
    it saves compiling the kernel's gradient twice.
    """
    kernel: Callable[..., Any] = nuts.build_kernel()
    metric = metrics.default_metric(tuning.inverse_mass)

    def transition(state: Any, priming: Array) -> tuple[Any, Any]:
        def check_turning(*args: Any, **kwargs: Any) -> Array:
            return priming | metric.check_turning(*args, **kwargs)

        step, stopping = jnp.where(priming, 0.0, step_size), metric._replace(check_turning=check_turning)
        state, info = kernel(key, state, tuning.log_density, step, stopping, tuning.max_tree_depth)
        return state, (info.num_integration_steps, info.is_divergent, info.energy, info.acceptance_rate)

    unknown = hmc.HMCState(position, jnp.array(-1e30), jnp.zeros_like(position))
    state, info = jax.lax.scan(transition, unknown, jnp.array([True, False]))
    return state, (info[0].sum(), *(each[1] for each in info[1:]))
