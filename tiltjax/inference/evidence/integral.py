"""An estimate of an integral over the prior."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from tiltjax.results.diagnostics import RELIABLE_PARETO_K, pareto_k
from tiltjax.weights import effective_size

# A larger error is itself too uncertain to be quoted.
LARGEST_RELIABLE_ERROR = 0.2


class Integral(NamedTuple):
    """`error` is that of `log_value`. A value that is not `reliable` failed its method's own check."""

    log_value: float
    error: float
    method: str
    reliable: bool = True

    def times(self, factor: "Integral") -> "Integral":
        """With a factor whose error is independent of its own."""
        error = math.hypot(self.error, factor.error)
        reliable = self.reliable and factor.reliable and error <= LARGEST_RELIABLE_ERROR
        return Integral(self.log_value + factor.log_value, error, self.method, reliable)

    def averaged_with(self, other: "Integral") -> "Integral":
        """With an independent estimate of the same integral. One that is not reliable does not count."""
        if not (self.reliable and other.reliable):
            return self if self.reliable else other
        share = 1 / (1 + (other.error / self.error) ** 2)
        log_value = (1 - share) * self.log_value + share * other.log_value
        return self._replace(log_value=log_value, error=other.error * math.sqrt(share))

    def error_left_of(self, goal: float) -> float:
        """The error that another factor may have for their product to meet the `goal`; but at least half of that."""
        return math.sqrt(max((goal / 2) ** 2, goal**2 - self.error**2))


UNKNOWN = Integral(math.nan, math.nan, "", False)


def has_light_tail(log_weights: np.ndarray) -> bool:
    """Many equal weights mimic any tail, and are the best case."""
    mostly_equal = effective_size(log_weights) > 0.3 * np.isfinite(log_weights).sum()
    return bool(mostly_equal or pareto_k(log_weights) < RELIABLE_PARETO_K)


def mean_weight(log_weights: np.ndarray) -> Integral:
    """The integral from independent draws, checked by the weights' effective size and by their tail."""
    effective = effective_size(log_weights)
    if effective == 0:
        return Integral(-math.inf, math.inf, "importance sampling", False)
    error = math.sqrt(max(1 / effective - 1 / len(log_weights), 0.0))
    log_value = float(logsumexp(log_weights) - math.log(len(log_weights)))
    reliable = has_light_tail(log_weights) and error <= LARGEST_RELIABLE_ERROR
    return Integral(log_value, error, "importance sampling", reliable)
