"""Importance sampling from a fitted proposal."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from tiltjax.inference.adaptation import refit, stage_draws
from tiltjax.inference.evidence.integral import LARGEST_RELIABLE_ERROR, Integral
from tiltjax.inference.proposal import Proposal, effective_size
from tiltjax.inference.task import Points, Target, Task
from tiltjax.results.diagnostics import RELIABLE_PARETO_K, pareto_k

# While fewer draws than this count, for each parameter, the proposal still gains from another fit.
_DRAWS_FOR_GOOD_FIT = 25


class Weighted(NamedTuple):
    integral: Integral
    points: Points
    proposal: Proposal


def mean_weight(log_weights: np.ndarray) -> Integral:
    """The integral from independent draws, checked by the weights' effective size and by their tail."""
    effective = effective_size(log_weights)
    if effective == 0:
        return Integral(-math.inf, math.inf, "importance sampling", False)
    error = math.sqrt(max(1 / effective - 1 / len(log_weights), 0.0))
    # Many equal weights mimic any tail, and are the best case.
    light_tail = effective > 0.3 * np.isfinite(log_weights).sum() or pareto_k(log_weights) < RELIABLE_PARETO_K
    log_value = float(logsumexp(log_weights) - math.log(len(log_weights)))
    return Integral(log_value, error, "importance sampling", bool(light_tail and error <= LARGEST_RELIABLE_ERROR))


def integrate(
    task: Task,
    key: str,
    target: Target,
    proposal: Proposal,
    goal: float,
    known: Sequence[Points] = (),
    min_ess: float = 0,
    most_batches: int = 60,
) -> Weighted:
    """Draw until the error is at most `goal`, refitting the proposal at first. `known` points only help those fits.

    Each batch is weighted by the proposal that it came from, so each is unbiased. After a poor start, only the batches
    since the fit that gives the smallest error are kept.
    """
    batches: list[Points] = []
    starts, fitted_to = [0], sum(effective_size(target.log_weights(batch)) for batch in known)
    for index in range(most_batches):
        batches.append(task.draw(f"{key}/{index}", proposal, stage_draws(task)))
        sizes = [effective_size(target.log_weights(batch)) for batch in (*known, *batches)]
        # The newest fit is tried only once it has enough draws to be judged.
        candidates = [Points.join(batches[start:]) for start in starts if start == 0 or index - start >= 2]
        points = max(candidates, key=lambda points: effective_size(target.log_weights(points)))
        integral, effective = mean_weight(target.log_weights(points)), effective_size(target.log_weights(points))
        task.progress.update(key, min((goal / max(integral.error, 1e-9)) ** 2, effective / max(min_ess, 1)))
        if integral.reliable and integral.error <= goal and effective >= min_ess:
            break
        may_gain = fitted_to < _DRAWS_FOR_GOOD_FIT * task.size or not integral.reliable
        if may_gain and sum(sizes) > max(2 * fitted_to, 2 * task.size + 10):
            proposal, fitted_to = refit(task, f"{key}/{index}/fit", target, [*known, *batches]), sum(sizes)
            starts.append(index + 1)
    return Weighted(integral, points, proposal)
