"""Starting points, step size and mass matrix."""

import math
from functools import partial

import jax
import numpy as np
from blackjax.adaptation.metric_estimators import fisher_score_low_rank
from blackjax.mcmc.metrics import LowRankInverseMassMatrix

from tiltjax.inference.explore.exploration import Explored
from tiltjax.inference.run.context import Context
from tiltjax.inference.samplers.nuts.rounds import FEWEST_DRAWS_PER_JUMP, ITERATIONS, Chains, advance, step_sizes
from tiltjax.inference.settings import Settings
from tiltjax.inference.start import start_position

_FIRST_STEP_SIZE = 0.3
_DRAWS_PER_PARAMETER = 10
_ROUNDS_FOR_STEP_SIZE = 3
_GREATEST_RANK = 32


def first_chains(context: Context, explored: Explored, settings: Settings) -> Chains:
    """Chains at their starts, with the particles' widths and strongest correlations as the mass matrix."""
    particles, count = explored.flat, settings.chains_on(context.likelihood.schedule)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.corrcoef(particles.T)))
    variances = variances.clip(1e-8)
    strongest = np.argsort(-np.abs(np.log(variances)))[:_GREATEST_RANK]
    inverse_mass = LowRankInverseMassMatrix(particles.std(0), axes[:, strongest], variances[strongest])
    positions, adaptation = _starts(context, "starts", explored, settings), step_sizes(count, _FIRST_STEP_SIZE)
    return Chains(positions, adaptation, inverse_mass, explored.proposal, explored.surrogate)


def warm_up(context: Context, explored: Explored, settings: Settings) -> Chains:
    """Fit the mass matrix to draws and their gradients, and then tune the step size to it."""
    chains, traces = first_chains(context, explored, settings), []
    count = len(chains.positions)
    for_metric = max(2, math.ceil(_DRAWS_PER_PARAMETER * context.size / (count * ITERATIONS)))
    for index in range(length := for_metric + _ROUNDS_FOR_STEP_SIZE):
        context.progress.update("warming up", index / length)
        if settings.start is None:
            # New particles cover the posterior faster than chains walk.
            chains = chains._replace(positions=_starts(context, f"starts/{index}", explored, settings))
        chains, trace, _ = advance(context, settings, f"warm-up/{index}", chains, adapting=True)
        traces.append(trace)
        if index + 1 == for_metric:
            draws = np.concatenate([(each.moved, each.gradient) for each in traces], 1).reshape(2, -1, context.size)
            inverse_mass = context.step("metric", LowRankInverseMassMatrix, partial(_inverse_mass, *draws))
            chains = _with_tuned_step(chains)._replace(inverse_mass=inverse_mass)
    # Where the proposal is poor, more of its draws are still cheaper than more trajectories.
    odds_against = 1 / max(np.mean([each.jumped for each in traces]), 0.1) - 1
    draws_per_jump = round(FEWEST_DRAWS_PER_JUMP * np.clip(4 * odds_against, 1, 4))
    return _with_tuned_step(chains)._replace(draws_per_jump=draws_per_jump)


def _starts(context: Context, key: str, explored: Explored, settings: Settings) -> np.ndarray:
    """The user's start, or else particles of each population in turn."""
    count, (populations, particles, _) = settings.chains_on(context.likelihood.schedule), explored.positions.shape
    if settings.start is not None:
        return np.tile(start_position(context.likelihood, settings.start), (count, 1))
    return explored.positions[np.arange(count) % populations, context.random(key).integers(particles, size=count)]


def _with_tuned_step(chains: Chains) -> Chains:
    step_size = math.exp(np.median(chains.adaptation.log_step_size_avg))
    return chains._replace(adaptation=step_sizes(len(chains.positions), step_size))


def _inverse_mass(draws: np.ndarray, gradients: np.ndarray) -> LowRankInverseMassMatrix:
    """It minimises the Fisher divergence from a normal distribution, so it knows of walls through the gradients."""
    with jax.enable_x64():
        rank = min(draws.shape[1], _GREATEST_RANK)
        return jax.device_get(_fisher_metric(draws, np.nan_to_num(gradients, posinf=0, neginf=0), rank))


_fisher_metric = jax.jit(partial(fisher_score_low_rank, gamma=1.0, cutoff=1.2), static_argnums=2)
