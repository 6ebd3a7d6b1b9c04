"""Advancing all chains by one round."""

import math
from typing import NamedTuple

import numpy as np
from blackjax.adaptation.step_size import DualAveragingAdaptationState
from blackjax.mcmc.metrics import LowRankInverseMassMatrix
from scipy.special import logsumexp

from tiltjax.inference.explore.proposal import Proposal
from tiltjax.inference.run.context import Context, Points
from tiltjax.inference.samplers.nuts.transitions import Start, Trace, Tuning, run_round
from tiltjax.inference.settings import Settings
from tiltjax.kernel.parallel import Stage, compile_map, map_points
from tiltjax.likelihood.subsample.surrogate import Surrogate

ITERATIONS = 10
FEWEST_DRAWS_PER_JUMP = 16


class Chains(NamedTuple):
    """Where the chains stand, what they follow, and how they are tuned."""

    positions: np.ndarray
    adaptation: DualAveragingAdaptationState
    inverse_mass: LowRankInverseMassMatrix
    proposal: Proposal
    surrogate: Surrogate
    draws_per_jump: int = FEWEST_DRAWS_PER_JUMP


class Round(NamedTuple):
    """`trace` is over (chain, iteration). `offered` are the draws from the proposal that the jumps chose among."""

    chains: Chains
    trace: Trace
    offered: Points


def step_sizes(count: int, step_size: float) -> DualAveragingAdaptationState:
    """A fresh state of dual averaging for each chain, which starts from this step size and is drawn to twice it."""
    log_step = math.log(step_size)
    return DualAveragingAdaptationState(*np.tile([log_step, log_step, 1, 0, log_step + math.log(2)], (count, 1)).T)


def advance(context: Context, settings: Settings, key: str, chains: Chains, adapting: bool = False) -> Round:
    shape, random = (len(chains.positions), ITERATIONS), context.random(key)
    offered = context.draw(f"{key}/offers", chains.proposal, math.prod(shape) * chains.draws_per_jump, chains.surrogate)
    log_weights = offered.log_weights.reshape(-1, chains.draws_per_jump)
    picks = np.argmax(log_weights + random.gumbel(size=log_weights.shape), axis=1)
    jump_positions = offered.positions[picks + chains.draws_per_jump * np.arange(len(picks))].reshape(*shape, -1)
    keys, totals = (
        random.integers(2**32, size=(*shape, 2), dtype=np.uint32),
        logsumexp(log_weights, axis=1).reshape(shape),
    )
    start = Start(keys, chains.positions, chains.adaptation, jump_positions, totals, random.logistic(size=shape))
    stage, schedule = _stage(settings, chains, adapting), chains.surrogate.subsample.schedule
    trace = context.step(key, Trace, lambda: map_points([stage], start, schedule, _batch(chains)))
    adaptation = DualAveragingAdaptationState(*trace.adaptation[:, -1].T)
    chains = chains._replace(positions=trace.position[:, -1], adaptation=adaptation)
    return Round(chains, trace, offered)


def compile_rounds(settings: Settings, chains: Chains) -> None:
    """Compile `advance` ahead of its first use, for chains of this shape."""
    count, size = chains.positions.shape
    keys, jumps = np.zeros((count, ITERATIONS, 2), np.uint32), np.zeros((count, ITERATIONS, size))
    start = Start(keys, chains.positions, chains.adaptation, jumps, jumps[..., 0], jumps[..., 0])
    compile_map(_stage(settings, chains, False), start, chains.surrogate.subsample.schedule, _batch(chains))


def _stage(settings: Settings, chains: Chains, adapting: bool) -> Stage:
    fixed = settings.max_tree_depth, float(settings.target_acceptance)
    tuned = chains.inverse_mass, chains.proposal.padded()
    return Stage(run_round, Tuning(chains.surrogate, *fixed, *tuned, np.array(adapting)))


def _batch(chains: Chains) -> int:
    """A CPU core takes one chain at a time, and a GPU all of its share at once."""
    schedule = chains.surrogate.subsample.schedule
    return 1 if schedule.on_cpu else math.ceil(len(chains.positions) / schedule.placement.point_shards)
