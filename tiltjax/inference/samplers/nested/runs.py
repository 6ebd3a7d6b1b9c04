"""Nested sampling with jaxns, started from the fitted proposal."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import NamedTuple

import jax
import numpy as np
from scipy.stats import chi2

from tiltjax.inference.evidence.integral import LARGEST_RELIABLE_ERROR, Integral
from tiltjax.inference.explore.exploration import Explored
from tiltjax.inference.run.context import Context
from tiltjax.inference.samplers.nested.jaxns_driver import Runner, Summary
from tiltjax.inference.samplers.nested.moves import Latent, Space
from tiltjax.kernel.parallel import in_parallel, streams_of
from tiltjax.weights import effective_size

_RUNS = 4
_LEAST_LIVE_POINTS = 256
_MOST_LIVE_POINTS = 8192
_CPU_WIDTH = 8  # live points that a run adds between checkpoints
_TRIES = 32
# Independent runs disagree this much by chance once in so many times.
_FALSE_ALARM = 1e-3


class _Outcome(NamedTuple):
    positions: np.ndarray
    log_weights: np.ndarray
    log_evidence: float
    error: float
    reliable: bool


def run_nested(
    context: Context, explored: Explored, min_ess: int, error: float
) -> tuple[np.ndarray, np.ndarray, Integral]:
    """Weighted draws of the surrogate, at least `min_ess` effective ones, and the evidence to about `error`.

    The evidence is reliable if its error is small enough, and independent runs agree within theirs.
    """
    context = context.within("nested")
    found = context.step("outcome", _Outcome, lambda: _run(context, explored, min_ess, error))
    integral = Integral(float(found.log_evidence), float(found.error), "nested sampling", bool(found.reliable))
    return found.positions, found.log_weights, integral


def _run(context: Context, explored: Explored, min_ess: int, error: float) -> _Outcome:
    streams = streams_of(context.likelihood.schedule)
    with jax.enable_x64():
        runner = _runner(context, explored)
        # Another release or schedule would read the saved runs otherwise, so it starts its own.
        keys = [f"{context.scope}jaxns {version('jaxns')}/{runner.lineages}/{index}" for index in range(_RUNS)]
        seeds = context.random("runs").integers(2**32, size=(_RUNS, 2), dtype=np.uint32)
        runs = [context.checkpoint.get(key) or runner.start(seed) for key, seed in zip(keys, seeds, strict=True)]
        # The first run compiles alone. Threads that trace at once make a program that the cache does not know again.
        alone = 1
        while True:
            if live_points := sum(map(runner.live_points, runs)):
                parts, is_full = list(map(runner.summary, runs)), any(map(runner.is_full, runs))
                must_stop = is_full or live_points >= max(_MOST_LIVE_POINTS, min_ess)
                done = _share_done(parts, live_points, min_ess, error)
                context.progress.update("nested sampling", done, _detail(parts))
                # Merging is slow, so it waits until the runs by themselves seem to suffice.
                if done >= 1 or must_stop:
                    summary = runner.merged(runs)
                    if _share_done([summary], live_points, min_ess, error) >= 1 or must_stop:
                        break
            runs = in_parallel(runner.advance, runs[:alone]) + in_parallel(runner.advance, runs[alone:], streams)
            alone = 0
            for key, run in zip(keys, runs, strict=True):
                context.checkpoint.put(key, run)
    reliable = runs_agree(parts) and not is_full and summary.error <= LARGEST_RELIABLE_ERROR
    return _Outcome(summary.positions, summary.log_weights, summary.log_evidence, summary.error, reliable)


def _runner(context: Context, explored: Explored) -> Runner:
    schedule, latent = explored.surrogate.subsample.schedule, Latent.of(explored.proposal)
    context.progress.update("compiling")
    space = Space(explored.surrogate, latent, *np.array([_TRIES, max(context.size, 4)]))
    width = (_CPU_WIDTH if schedule.on_cpu else schedule.batch) * schedule.placement.point_shards
    return Runner(space, width, width)


def _share_done(runs: Sequence[Summary], live_points: int, min_ess: int, error: float) -> float:
    ess, precision = sum(effective_size(run.log_weights) for run in runs), sum(run.error**-2 for run in runs)
    return min(live_points / _LEAST_LIVE_POINTS, ess / min_ess, error**2 * precision)


def _detail(runs: Sequence[Summary]) -> str:
    log_evidence, evaluations = np.mean([run.log_evidence for run in runs]), sum(run.evaluations for run in runs)
    return f"ln Z near {log_evidence:.2f}, {evaluations:,} likelihood evaluations"


def runs_agree(runs: Sequence[Summary]) -> bool:
    """Walks that are too short, or a mode that only some runs find, make them scatter more than their errors say."""
    values, errors = np.array([(run.log_evidence, run.error) for run in runs]).T
    scatter = np.sum((values - values.mean()) ** 2) / np.mean(errors**2)
    return bool(chi2.sf(scatter, len(runs) - 1) > _FALSE_ALARM)
