"""The terms of the fit: each is a function of the spins times a polynomial in masses and redshift."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.special import ndtri

from tiltjax.data.catalog import Table
from tiltjax.models.derived import chi_eff

# A polynomial's cost is the sum of these for each power of mass, of redshift and of mass ratio.
_POWER_COSTS = np.array([0.2, 0.3, 0.45])
# What each of the `spin_features` can afford with 40,000 injections. On LVK injections chi_eff matters by far the most.
_BUDGETS = np.array([1.0, 0.5, 0.5, 0.5, 0.2, 0.2])
_TAIL = 0.01
_ROWS_FOR_TRENDS = 65536


def spin_features(spins: np.ndarray, mass_ratio: np.ndarray) -> np.ndarray:
    """Functions that vanish at zero spin, on a new first axis. `spins` has the four spin columns on its first."""
    a_1, a_2, cos_tilt_1, cos_tilt_2 = spins
    effective = chi_eff(a_1, a_2, cos_tilt_1, cos_tilt_2, mass_ratio)
    aligned_1, aligned_2 = a_1 * cos_tilt_1, a_2 * cos_tilt_2
    in_plane = a_1 * a_1 - aligned_1 * aligned_1
    in_plane += mass_ratio**2 * (a_2 * a_2 - aligned_2 * aligned_2)
    square, difference = effective * effective, (1 - mass_ratio) * (aligned_1 - aligned_2)
    return np.stack([effective, square, difference, in_plane, square * effective, in_plane * effective])


@dataclass(frozen=True, eq=False)
class Basis:
    """For each injection, its `coordinates` in [-1, 1]; for each term, its spin feature and its power of each.

    The coordinates rank the injections by detector-frame total mass, by redshift at that mass, and by mass ratio.
    """

    coordinates: np.ndarray
    features: np.ndarray
    powers: np.ndarray

    @classmethod
    def of(cls, table: Table) -> "Basis":
        """More injections can resolve more detail and need it, so they get more terms, up to about a hundred."""
        mass_1, ratio, redshift = (np.asarray(table[name], float) for name in ("mass_1", "mass_ratio", "redshift"))
        mass, unevenness = _ranked(mass_1 * (1 + ratio) * (1 + redshift)), _ranked(ratio)
        log_redshift = np.log(redshift.clip(1e-6))
        trends = np.column_stack([chebvander(mass, 6), chebvander(unevenness, 3)[:, 1:], mass * unevenness])
        typical = trends @ np.linalg.lstsq(trends[:_ROWS_FOR_TRENDS], log_redshift[:_ROWS_FOR_TRENDS])[0]
        budgets = _BUDGETS * min((len(mass) / 40_000) ** (1 / 8), 1.5) + 1e-3
        powers = np.array(list(itertools.product(range(8), repeat=3)))
        features, chosen = np.nonzero(powers @ _POWER_COSTS <= budgets[:, None])
        coordinates = np.stack([mass, _ranked(log_redshift - typical), unevenness])
        return cls(coordinates.astype(np.float32), features, powers[chosen])

    def __len__(self) -> int:
        return len(self.features)

    def polynomials(self, rows: slice) -> np.ndarray:
        """Over (term, injection)."""
        mass, redshift, ratio = np.moveaxis(chebvander(self.coordinates[:, rows], self.powers.max()), -1, 1)
        return mass[self.powers[:, 0]] * redshift[self.powers[:, 1]] * ratio[self.powers[:, 2]]

    def slopes(self, coefficients: np.ndarray, polynomials: np.ndarray) -> np.ndarray:
        """What multiplies each spin feature, over (feature, injection)."""
        return (self._term_of_feature * coefficients).astype(polynomials.dtype) @ polynomials

    @cached_property
    def _term_of_feature(self) -> np.ndarray:
        return self.features == np.arange(len(_BUDGETS))[:, None]


def _ranked(values: np.ndarray) -> np.ndarray:
    """Normal scores with short tails, so that no outlier has much leverage."""
    levels = np.linspace(0, 1, 201)
    scores = ndtri(_TAIL + (1 - 2 * _TAIL) * levels)
    return np.interp(values, np.quantile(values[:_ROWS_FOR_TRENDS], levels), scores / scores[-1])
