"""The spins' part of a sampling density. Files give only its product with that of the masses and redshift."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from tiltjax.columns import DOMAINS, SPIN_COLUMNS
from tiltjax.data.catalog import Table

_DEGREE = 4
_BINS = 128
_PENALTY = 0.01


@dataclass(frozen=True, eq=False)
class SpinPrior:
    """Independent densities of the four spin columns, each flat between its `quantiles`, over (column, quantile).

    Spins are arrays whose first axis runs over those columns.
    """

    quantiles: np.ndarray

    def to_unit(self, spins: np.ndarray) -> np.ndarray:
        """The cumulative distribution of each column."""
        levels = np.linspace(0, 1, _BINS + 1)
        return np.stack([np.interp(values, edges, levels) for values, edges in zip(spins, self.quantiles, strict=True)])

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        """The inverse of `to_unit`, in the precision of its argument."""
        spins = np.empty_like(unit)
        for column, edges in enumerate(self.quantiles.astype(unit.dtype)):
            position = unit[column] * _BINS
            below = np.floor(position).clip(max=_BINS - 1)
            index = below.astype(np.intp)
            spins[column] = edges.take(index) + (position - below) * np.diff(edges).take(index)
        return spins

    def density(self, spins: np.ndarray) -> np.ndarray:
        density = np.ones(spins.shape[1:])
        for values, edges in zip(spins, self.quantiles, strict=True):
            density /= _BINS * np.diff(edges)[np.searchsorted(edges[1:-1], values)]
        return density


def spins_of(table: Table) -> np.ndarray:
    return np.stack([table[name] for name in SPIN_COLUMNS])


def log_coordinates(table: Table) -> np.ndarray:
    """Functions of masses and redshift, over (function, row), in which the logs of common priors are nearly linear."""
    mass, ratio, redshift = (np.asarray(table[name], float) for name in ("mass_1", "mass_ratio", "redshift"))
    logs = np.log(np.stack([mass, ratio, 1 + ratio, redshift, 1 + redshift]).clip(1e-6))
    return np.concatenate([np.ones((1, len(mass))), logs, logs[-1:] ** 2])


@dataclass(frozen=True, eq=False)
class PriorParts:
    """ln(prior), fitted as a polynomial in each spin column plus a sum of functions of the other columns."""

    of_spins: np.ndarray
    of_functions: np.ndarray

    @classmethod
    def of(cls, table: Table, functions: np.ndarray) -> "PriorParts":
        """`functions` are over (function, row)."""
        design = np.concatenate([*map(_polynomials, SPIN_COLUMNS, spins_of(table)), functions])
        count = len(design) - len(functions)
        # Where a few samples leave the split open, this keeps the spins' density flat.
        penalty = np.diag(_PENALTY * (np.arange(len(design)) < count))
        fit = np.linalg.lstsq(design @ design.T + penalty, design @ np.log(table["prior"], dtype=float), 1e-12)[0]
        return cls(fit[:count].reshape(len(SPIN_COLUMNS), _DEGREE), fit[count:])

    def log_spin_density(self, spins: np.ndarray) -> np.ndarray:
        """Up to a constant."""
        return self._by_column(spins).sum(axis=0)

    def spin_prior(self, ranges: np.ndarray) -> SpinPrior:
        """Normalised within the range (low, high) of each column."""
        edges = ranges[:, :1] + np.diff(ranges) * np.linspace(0, 1, 4 * _BINS + 1)
        logs = self._by_column((edges[:, 1:] + edges[:, :-1]) / 2)
        heights = np.exp((logs - logs.max(axis=1, keepdims=True)).clip(-20.0))
        cumulative = np.pad(heights.cumsum(axis=1) / heights.sum(axis=1, keepdims=True), ((0, 0), (1, 0)))
        levels = np.linspace(0, 1, _BINS + 1)
        return SpinPrior(np.stack([np.interp(levels, *column) for column in zip(cumulative, edges, strict=True)]))

    def _by_column(self, spins: np.ndarray) -> np.ndarray:
        return np.einsum("cd,cdr->cr", self.of_spins, np.stack(list(map(_polynomials, SPIN_COLUMNS, spins))))


def _polynomials(name: str, values: np.ndarray) -> np.ndarray:
    low, high = DOMAINS[name]
    return chebvander(2 * (values.astype(float) - low) / (high - low) - 1, _DEGREE)[:, 1:].T
