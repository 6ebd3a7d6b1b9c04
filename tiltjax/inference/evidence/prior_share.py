"""The share of the prior that passes the cut.

A subsample gives each of many points a chance of passing. The full data then correct the sum of those chances, mostly
at points where the outcome is in doubt. Points to which it gives no chance are not checked.
"""

import math
from functools import partial

import numpy as np
from scipy.special import expit

from tiltjax.inference.evidence.integral import LARGEST_RELIABLE_ERROR, Integral, has_light_tail
from tiltjax.inference.explore.exploration import particle_count
from tiltjax.inference.explore.mixture_fit import fit_proposal
from tiltjax.inference.explore.proposal import Proposal, log_prior
from tiltjax.inference.explore.tempering import Cooling, Effort
from tiltjax.inference.reweighting import Priorities
from tiltjax.inference.run.context import Context
from tiltjax.likelihood.cuts import Cut
from tiltjax.likelihood.estimate import Estimate
from tiltjax.likelihood.subsample.choice import SAMPLING_SCALE
from tiltjax.likelihood.subsample.surrogate import SoftCut

_ANCHORS = 96
_FIRST_DRAWS, _MOST_DRAWS = 2048, 2**17
_FIRST_CHECKS, _MOST_CHECKS = 128, 8192
# Of the error, what falls to the many cheap points.
_CHEAP_PART = 0.5
# Points that seem sure to pass are still checked this often, relative to the most doubtful.
_LEAST_DOUBT = 0.1
_DOUBT_WHERE_EMPTY = 0.3
_LEAST_SHARE_TO_COUNT = 0.25


def prior_share(context: Context, goal: float, start: Proposal | None = None) -> tuple[Integral, Proposal]:
    """To an error of `goal` in its log; and a proposal for that part of the prior, which may serve as a `start`."""
    context, cut = context.within("prior share"), context.likelihood.cut
    effort = Effort((1, 2 * particle_count(context.size, 0)), 1.0, _ANCHORS, SAMPLING_SCALE)
    cooling = Cooling(
        context, SoftCut.of(cut, power=0), start or Proposal.prior(context.size), effort, np.zeros((0, context.size))
    )
    cooling.run()
    history = cooling.moved.history.flat
    proposal = context.step(
        "fit", Proposal, partial(fit_proposal, history, np.ones(len(history)), cooling.moved.independent)
    )
    positions, weights, chances, hopes = _cheap_points(context, cooling, proposal, _CHEAP_PART * goal)
    doubts = np.sqrt(chances * (1 - chances)) + _LEAST_DOUBT / 2 * chances + _DOUBT_WHERE_EMPTY * hopes
    with np.errstate(divide="ignore"):
        priorities = Priorities.of(np.log(weights * doubts), context.random("checks"))
    passes, count, most = np.zeros(0, bool), _FIRST_CHECKS, min(_MOST_CHECKS, len(priorities.order))
    while True:
        rows, terms = priorities.order[: min(count, most)], weights * chances
        estimate = context.saved_estimate(f"checks/{len(passes)}", positions[rows[len(passes) :]])
        passes = np.concatenate([passes, cut.passes(estimate)])
        terms[rows] += weights[rows] * (passes - chances[rows]) / priorities.chances(len(rows))
        error = _relative_error(terms)
        context.progress.update("prior share", (goal / max(error, 1e-9)) ** 2)
        if error <= goal or len(rows) == most:
            break
        count = math.ceil(count * min(1.2 * (error / goal) ** 2, 3))
    with np.errstate(divide="ignore"):
        reliable = error <= LARGEST_RELIABLE_ERROR and has_light_tail(np.log(weights * chances))
    return Integral(math.log(max(terms.mean(), 1e-300)), error, "importance sampling", reliable), proposal


def _cheap_points(context: Context, cooling: Cooling, proposal: Proposal, goal: float) -> list[np.ndarray]:
    """Positions, their importance weights, and their `_chances`. Where much passes, they are draws of the prior."""

    def draw(key: str, source: Proposal, count: int) -> list[np.ndarray]:
        positions = source.draw(context.random(key), count)
        estimate = context.estimate(positions, cooling.surrogate.subsample)
        weights = np.exp(log_prior(positions) - source.log_prob(positions))
        return [positions, weights, *_chances(context.likelihood.cut, estimate, cooling.errors.margin)]

    points = draw("prior", source := Proposal.prior(context.size), _FIRST_DRAWS)
    if points[2].mean() < _LEAST_SHARE_TO_COUNT:
        points = draw("proposal", source := proposal, _FIRST_DRAWS)
    while (error := _relative_error(points[1] * points[2])) > goal and (count := len(points[0])) < _MOST_DRAWS:
        more = draw(f"points/{count}", source, math.ceil(count * min(1.1 * (error / goal) ** 2 - 1, 2)))
        points = list(map(np.concatenate, zip(points, more, strict=True)))
    return points


def _chances(cut: Cut, estimate: Estimate, margin_error: float) -> tuple[np.ndarray, np.ndarray]:
    """Those of passing; and the hope of it where the subsample has no row left for an event, as the full data may."""
    is_empty = estimate.event_n_eff == 0
    variance = np.where(is_empty, 1.0, estimate.event_variance).sum(-1) + estimate.selection_variance
    at_best = estimate._replace(variance=variance, event_n_eff=np.where(is_empty, np.inf, estimate.event_n_eff))
    chances, empty = expit(cut.margins(at_best).min(-1) / (0.6 * margin_error + 1e-3)), is_empty.sum(-1)
    return chances * (empty == 0), chances * (empty > 0) * 0.5 ** (empty - 1)


def _relative_error(terms: np.ndarray) -> float:
    return float(terms.std() / terms.mean() / math.sqrt(len(terms))) if terms.mean() > 0 else math.inf
