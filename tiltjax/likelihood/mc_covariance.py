"""How ln L responds to each independent source of Monte Carlo noise, and the covariances that follow."""

from collections.abc import Iterator, Mapping

import numpy as np

from tiltjax.likelihood.hierarchical import Likelihood
from tiltjax.likelihood.shares import RowShares, row_shares
from tiltjax.models.factors import SPINNING

# By event, or None for the injections; and by sector, or by one of the two sources that smoothing adds.
RunKey = tuple[str | None, str]
Shares = dict[RunKey, np.ndarray]
SMOOTHING = (_POINTS, _FIT) = ((None, "spin points"), (None, "spin fit"))


def row_shares_at(likelihood: Likelihood, draws: Mapping[str, np.ndarray]) -> Iterator[RowShares]:
    return row_shares(likelihood.estimator, likelihood.free(draws, np.asarray))  # type: ignore[arg-type]


def shares_at(likelihood: Likelihood, draws: Mapping[str, np.ndarray]) -> Iterator[Shares]:
    for found in row_shares_at(likelihood, draws):
        shares = dict(zip(likelihood.run_keys, found.sets, strict=False))
        if (dependence := likelihood.spin_dependence) and found.by_injection is not None and found.by_fit is not None:
            rows = dependence.regression.rows[: len(found.by_injection)]
            by_injection = np.bincount(rows, found.by_injection[: len(rows)], len(likelihood.injections))
            # Without a set of their own, the injections' shares are those of their points.
            shares[_POINTS if (None, SPINNING) in shares else (None, SPINNING)] = by_injection
            shares[_FIT] = found.by_fit
        yield shares


def mean_shares(likelihood: Likelihood, draws: Mapping[str, np.ndarray]) -> Shares:
    count = len(draws[likelihood.model.parameters[0]])
    mean: Shares = {}
    for shares in shares_at(likelihood, draws):
        for key, values in shares.items():
            mean[key] = mean.get(key, 0.0) + values / count
    return mean


def _run_covariance(likelihood: Likelihood, key: RunKey, first: np.ndarray, second: np.ndarray) -> float:
    """What one independent source adds to the covariance of the logs of two Monte Carlo means."""
    (event, sector), products = key, np.einsum("i,i", first, second)
    if key in SMOOTHING:
        return products
    if event is None:
        injections = likelihood.injections
        size = (injections if sector == SPINNING else injections.zero_spin[sector]).total_generated
    else:
        size = likelihood.events[event].independent_samples if sector == SPINNING else len(first)
    return (size * products - first.sum() * second.sum()) / (size - 1) if size >= 2 else products


def covariance(likelihood: Likelihood, first: Shares, second: Shares) -> float:
    """The Monte Carlo covariance of two values of ln L, or of any quantities that respond to the samples like them."""
    return sum(
        (len(likelihood.events) ** 2 if key[0] is None else 1)
        * _run_covariance(likelihood, key, first[key], second[key])
        for key in first
        if key in second
    )
