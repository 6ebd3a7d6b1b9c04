"""What the Monte Carlo sums say at one point, or at many."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Estimate(NamedTuple):
    """Each field is a scalar per point, but for those that start with `event_`, which have one entry per event."""

    log_likelihood: Any  # sum of event_log_likelihood - N ln(efficiency)
    variance: Any  # of log_likelihood: sum of event_variance + selection_variance
    event_log_likelihood: Any  # ln(mean w)
    event_variance: Any
    event_n_eff: Any  # (sum w)^2 / sum w^2
    efficiency: Any  # the share of mergers that is detected
    injection_n_eff: Any  # efficiency^2 / its variance
    selection_variance: Any  # N^2 / injection_n_eff

    @staticmethod
    def join(parts: "Sequence[Estimate]") -> "Estimate":
        """Of NumPy estimates with one axis of points, as is `at`."""
        return Estimate(*map(np.concatenate, zip(*parts, strict=True)))

    def at(self, rows: Any) -> "Estimate":
        return Estimate(*(field[rows] for field in self))


def same_log_likelihoods(first: Any, second: Any, strays: float = 0.0) -> bool:
    """Whether two sets of values agree up to another machine's rounding, but for the share `strays` of them."""
    if np.shape(first) != np.shape(second):
        return False
    return bool(np.mean(~np.isclose(first, second, rtol=1e-5, atol=2e-3, equal_nan=True)) <= strays)
