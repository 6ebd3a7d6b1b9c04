"""Each row's share of its event's likelihood, or of the efficiency."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from tiltjax.likelihood.estimator import Estimator
from tiltjax.likelihood.population import Population


class RowShares(NamedTuple):
    """`sets` follow the likelihood's sample sets, a quadrature's included. Those of one owner sum to 1.

    Where a quadrature gives only the mean gain, its points share out anew what the set before it holds.
    `by_injection` and `by_fit` are the parts of the efficiency's relative error that a quadrature adds.
    """

    sets: list[np.ndarray]
    by_injection: np.ndarray | None = None
    by_fit: np.ndarray | None = None


def row_shares(estimator: Estimator, points: Mapping[str, np.ndarray]) -> Iterator[RowShares]:
    """For one row of the parameters at a time, since the shares of all would fill the memory."""
    return map(partial(_shares_under, estimator), estimator.populations(points))


def _shares_under(estimator: Estimator, population: Population) -> RowShares:
    with jax.enable_x64():
        values = estimator.values(population)
        runs = [run.astype(float) for run in estimator.kernel.split(np.asarray(values[0]))]
        if estimator.spin_integral is None:
            return RowShares(_shared_out(runs, estimator))
        terms = jax.device_get(estimator.spin_integral.terms(values[1]))
    points = np.concatenate(terms.detected, dtype=float)
    if estimator.spin_integral.is_average:
        sets = [*_shared_out(runs, estimator), points / (points.sum() or 1.0)]
    else:
        sets = _shared_out([*runs, points], estimator)
    return RowShares(sets, terms.by_injection * sets[-1].sum(), terms.by_fit * sets[-1].sum())


def _shared_out(runs: list[np.ndarray], estimator: Estimator) -> list[np.ndarray]:
    owners, scales = np.asarray(estimator.totals.owner_of_run), estimator.totals.run_scales
    totals = np.bincount(owners, scales * [run.sum() for run in runs])[owners]
    return [run * (scale / total if total else 0.0) for run, scale, total in zip(runs, scales, totals, strict=True)]
