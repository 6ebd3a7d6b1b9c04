"""From draws of a surrogate to draws of the full likelihood, by importance weights."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from tiltjax.inference.evidence.integral import LARGEST_RELIABLE_ERROR, UNKNOWN, Integral, has_light_tail
from tiltjax.inference.explore.exploration import Explored
from tiltjax.inference.run.context import Context
from tiltjax.likelihood.estimate import Estimate
from tiltjax.likelihood.subsample.choice import is_whole
from tiltjax.weights import effective_size

_FIRST_DRAWS = 128
# If a smaller share of the draws inside the cut counts, a larger subsample is the cheaper way.
_LEAST_YIELD = 0.3
# Likewise if more than this share of them is off by so much in ln L.
_MOST_FLUKES, _FLUKE = 0.05, 3.0
# Likewise if a smaller share of all draws lies inside the cut.
_FEWEST_PASSING = 0.15
# The full data are evaluated at no more draws than this, for each effective one that is asked for.
_MOST_DRAWS_PER_EFFECTIVE = 20


class Reweighted(NamedTuple):
    """Weighted draws with the full data's estimate at each, and the `ratio` of their evidence to the surrogate's."""

    positions: np.ndarray
    log_weights: np.ndarray
    estimate: Estimate
    ratio: Integral


class Priorities(NamedTuple):
    """Priority sampling (Duffield et al. 2007): a sample of any size is the first rows of one `order`.

    Rows of great size are taken for sure, and the others with chances in proportion to their sizes.
    """

    order: np.ndarray
    log_sizes: np.ndarray
    priorities: np.ndarray

    @classmethod
    def of(cls, log_sizes: np.ndarray, random: np.random.Generator) -> "Priorities":
        priorities = log_sizes + random.exponential(size=len(log_sizes))
        order = np.argsort(-priorities)[: np.isfinite(priorities).sum()]
        return cls(order, log_sizes[order], np.append(priorities[order], -np.inf))

    def chances(self, count: int) -> np.ndarray:
        """Those that the first `count` rows had."""
        return np.exp(np.minimum(self.log_sizes[:count] - self.priorities[count], 0.0))


class PoorSurrogate(Exception):
    """Reweighting has shown that a larger subsample is needed, above all at these `positions`."""

    def __init__(self, positions: np.ndarray) -> None:
        self.positions = positions


class Reweighting:
    """The full data's estimates at a growing list of the surrogate's draws, and the `log_ratios` of the densities."""

    def __init__(self, context: Context, explored: Explored) -> None:
        self._context, self._explored = context, explored
        self._estimates: list[Estimate] = []
        self.log_ratios = np.zeros(0)

    @property
    def estimate(self) -> Estimate:
        return Estimate.join(self._estimates)

    def extend_to(self, positions: np.ndarray) -> None:
        """`positions` start with those given before."""
        context, surrogate, new = self._context, self._explored.surrogate, positions[len(self.log_ratios) :]
        if not len(new):
            return
        self._estimates.append(estimate := context.saved_estimate(f"{len(self.log_ratios)} to {len(positions)}", new))
        exact, own = surrogate.soft_cut.parts(estimate)[0], context.log_likelihood(new, surrogate)
        ratios = np.subtract(exact, own, out=np.full(len(new), -np.inf), where=surrogate.soft_cut.cut.passes(estimate))
        self.log_ratios = np.concatenate([self.log_ratios, ratios])
        if is_whole(context.likelihood.estimator, self._explored.scale):
            return
        passing = np.flatnonzero(np.isfinite(self.log_ratios))
        if len(positions) >= _FIRST_DRAWS / 2 and len(passing) < _FEWEST_PASSING * len(positions):
            raise PoorSurrogate(positions[passing[: _FIRST_DRAWS // 4]])
        if len(passing) >= _FIRST_DRAWS / 2:
            errors = np.abs(self.log_ratios[passing] - np.median(self.log_ratios[passing]))
            if effective_size(self.log_ratios) < _LEAST_YIELD * len(passing) or np.mean(errors > _FLUKE) > _MOST_FLUKES:
                raise PoorSurrogate(positions[passing[np.argsort(-errors)[: _FIRST_DRAWS // 4]]])


def reweighted(
    context: Context, explored: Explored, positions: np.ndarray, log_weights: np.ndarray, min_ess: float, error: float
) -> Reweighted:
    """From weighted draws, of which it evaluates enough to reach `min_ess`, and this `error` in the ratio."""
    priorities = Priorities.of(log_weights, context.random("priorities"))
    reweighting = Reweighting(context.within("reweighting"), explored)
    most = min(len(priorities.order), math.ceil(_MOST_DRAWS_PER_EFFECTIVE * max(min_ess, 0.25 / error**2)))
    count = min(max(_FIRST_DRAWS, math.ceil(min_ess)), most)
    while True:
        rows = priorities.order[:count]
        reweighting.extend_to(positions[rows])
        kept, ratios = log_weights[rows] - np.log(priorities.chances(count)), reweighting.log_ratios
        ratio = _mean_ratio(kept, ratios)
        shortfall = max(min_ess / max(effective_size(kept + ratios), 1), (ratio.error / error) ** 2)
        context.progress.update("reweighting", 1 / max(shortfall, 1))
        if (shortfall <= 1 and ratio.reliable) or count == most:
            return Reweighted(positions[rows], kept + ratios, reweighting.estimate, ratio)
        count = min(math.ceil(count * min(1.05 * shortfall if shortfall > 1 else 1.5, 3)) + 16, most)


def _mean_ratio(log_weights: np.ndarray, ratios: np.ndarray) -> Integral:
    if not np.isfinite(ratios).any():
        return UNKNOWN._replace(error=math.inf)
    error = float(np.linalg.norm(softmax(log_weights + ratios) - softmax(log_weights)))
    reliable = has_light_tail(log_weights + ratios) and error <= LARGEST_RELIABLE_ERROR
    return Integral(float(logsumexp(log_weights + ratios) - logsumexp(log_weights)), error, "", reliable)
