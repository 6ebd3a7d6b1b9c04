"""Importance sampling of a surrogate, from the proposal that the exploration has fitted."""

import math
from typing import NamedTuple

import numpy as np

from tiltjax.inference.evidence.integral import Integral, mean_weight
from tiltjax.inference.explore.proposal import Proposal, log_prior
from tiltjax.inference.run.context import Context, Points
from tiltjax.likelihood.subsample.surrogate import Surrogate
from tiltjax.weights import effective_size

_FIRST_DRAWS = 1024
_MOST_DRAWS_PER_EFFECTIVE = 50


class ImportanceSample(NamedTuple):
    integral: Integral
    points: Points


def integrate(
    context: Context, surrogate: Surrogate, proposal: Proposal, particles: np.ndarray, goal: float, min_ess: float = 0
) -> ImportanceSample:
    """The surrogate's evidence to an error of `goal`, with at least `min_ess` effective draws, if that can be had.

    The `particles` may know of mass that the proposal seldom reaches. That mass counts as an error.
    """
    points = context.draw("draws", proposal, _FIRST_DRAWS, surrogate)
    held = log_prior(particles) + context.log_likelihood(particles, surrogate) - proposal.log_prob(particles)
    most = _MOST_DRAWS_PER_EFFECTIVE * max(min_ess, goal**-2)
    while True:
        integral, count = mean_weight(points.log_weights), len(points.positions)
        integral = integral._replace(error=math.hypot(integral.error, np.mean(held > points.log_weights.max())))
        shortfall = max((integral.error / goal) ** 2, min_ess / max(effective_size(points.log_weights), 1))
        context.progress.update("importance sampling", 1 / max(shortfall, 1))
        if (shortfall <= 1 and integral.reliable) or count >= most:
            return ImportanceSample(integral, points)
        more = math.ceil(count * min(1.1 * shortfall - 1 if shortfall > 1 else 0.5, 1))
        points = Points.join([points, context.draw(f"draws/{count}", proposal, more, surrogate)])
