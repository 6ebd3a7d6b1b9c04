"""Nested sampling with jaxns, started from the fitted proposal."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import NamedTuple

import jax
import numpy as np
from scipy.stats import chi2

from tiltjax.inference.adaptation import Adapted, refit, stage_draws
from tiltjax.inference.evidence.integral import LARGEST_RELIABLE_ERROR, Integral
from tiltjax.inference.evidence.nested_jaxns import Runner, Summary
from tiltjax.inference.evidence.nested_space import Latent, Space
from tiltjax.inference.parallel import in_parallel
from tiltjax.inference.proposal import Proposal, effective_size
from tiltjax.inference.task import POSTERIOR, Task

_RUNS = 4
_LEAST_LIVE_POINTS = 256
_MOST_LIVE_POINTS = 8192
_CPU_WIDTH = 8  # live points that a run adds between checkpoints
_REFITS = 3
_TRIES = 32
# Independent runs disagree this much by chance once in so many times.
_FALSE_ALARM = 1e-3


class _Outcome(NamedTuple):
    positions: np.ndarray
    log_weights: np.ndarray
    log_evidence: float
    error: float
    reliable: bool


def run_nested(task: Task, explored: Adapted, min_ess: int, error: float) -> tuple[np.ndarray, np.ndarray, Integral]:
    """Weighted posterior draws, at least `min_ess` effective ones, and the evidence to about `error`.

    The evidence is reliable if its error is small enough, and independent runs agree within theirs.
    """
    task = task.within("nested")
    found = task.step("outcome", _Outcome, lambda: _run(task, explored, min_ess, error))
    integral = Integral(float(found.log_evidence), float(found.error), "nested sampling", bool(found.reliable))
    return found.positions, found.log_weights, integral


def _run(task: Task, explored: Adapted, min_ess: int, error: float) -> _Outcome:
    schedule = task.likelihood.schedule
    # Devices that talk to each other must all get their calls in one order.
    streams = None if schedule.on_cpu and len(schedule.placement.devices) == 1 else 1
    with jax.enable_x64():
        runner = _runner(task, explored)
        # Another release or schedule would read the saved runs otherwise, so it starts its own.
        keys = [f"{task.scope}jaxns {version('jaxns')}/{runner.lineages}/{index}" for index in range(_RUNS)]
        seeds = task.random("runs").integers(2**32, size=(_RUNS, 2), dtype=np.uint32)
        runs = [task.checkpoint.get(key) or runner.start(seed) for key, seed in zip(keys, seeds, strict=True)]
        # The first run compiles alone. Threads that trace at once make a program that the cache does not know again.
        alone = 1
        while True:
            if live_points := sum(map(runner.live_points, runs)):
                summary, is_full = runner.summarise(runs), any(map(runner.is_full, runs))
                done = _report(task, summary, live_points, min_ess, error)
                if done >= 1 or is_full or live_points >= max(_MOST_LIVE_POINTS, min_ess):
                    break
            runs = in_parallel(runner.advance, runs[:alone]) + in_parallel(runner.advance, runs[alone:], streams)
            alone = 0
            for key, run in zip(keys, runs, strict=True):
                task.checkpoint.put(key, run)
        agree = runs_agree([runner.summarise([run]) for run in runs])
    reliable = agree and not is_full and summary.error <= LARGEST_RELIABLE_ERROR
    return _Outcome(summary.positions, summary.log_weights, summary.log_evidence, summary.error, reliable)


def _runner(task: Task, explored: Adapted) -> Runner:
    likelihood, schedule = task.likelihood, task.likelihood.schedule
    # Far from the proposal, more of the way is walked, along worse directions, and more points must hold the modes.
    effort = 1 if explored.arrived else 4
    moves = np.array([_TRIES, effort * max(task.size, 4)])
    latent = Latent.of(_sharpened(task, explored))
    task.progress.update("compiling")
    space = Space(likelihood.estimator, likelihood.model.prior, likelihood.cut, latent, *moves)
    width = (_CPU_WIDTH if schedule.on_cpu else schedule.batch) * schedule.placement.point_shards
    return Runner(space, max(width, effort * _CPU_WIDTH), width)


def _report(task: Task, summary: Summary, live_points: int, min_ess: int, error: float) -> float:
    """Show how far the runs have come, and return that share."""
    ess = effective_size(summary.log_weights)
    done = min(live_points / _LEAST_LIVE_POINTS, ess / min_ess, (error / summary.error) ** 2)
    detail = f"ln Z {summary.log_evidence:.2f} +- {summary.error:.2f}, {summary.values:,} values"
    task.progress.update("nested sampling", done, detail)
    return done


def _sharpened(task: Task, explored: Adapted) -> Proposal:
    """A few thousand values spent on a better fit save many more."""
    proposal, batches = explored.proposal, explored.batches[-3:]
    for index in range(_REFITS if explored.arrived else 0):
        task.progress.update("exploring", detail="refining")
        batches.append(task.draw(f"fit/{index}/draws", proposal, 2 * stage_draws(task)))
        proposal = refit(task, f"fit/{index}", POSTERIOR, batches)
    return proposal


def runs_agree(runs: Sequence[Summary]) -> bool:
    """Walks that are too short, or a mode that only some runs find, make them scatter more than their errors say."""
    values, errors = np.array([(run.log_evidence, run.error) for run in runs]).T
    scatter = np.sum((values - values.mean()) ** 2) / np.mean(errors**2)
    return bool(chi2.sf(scatter, len(runs) - 1) > _FALSE_ALARM)
