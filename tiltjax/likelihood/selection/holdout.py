"""The test of the fit: does it predict how many held-out injections of each kind were found?

A kind is a band of one spin quantity, in a third of the primary masses or in all. Each is a population whose efficiency
the plain sum measures, so its misfit, times the number of events, is an error of ln L.
"""

import math

import numpy as np

from tiltjax.likelihood.selection.spin_fit import Choices, Regression, Solution

_BANDS, _MASS_RANGES = 6, 3
_FEWEST_IN_KIND = 100
# A misfit must stand out from the plain sum's noise: by this many errors in one kind, or by this mean square in all.
_SIGMAS, _MEAN_SQUARE = 4.5, 1.6


def misfit(regression: Regression, solution: Solution) -> float:
    """The largest relative error of an efficiency that is beyond doubt. Each half is tested on the other's fit."""
    mass_edges = np.quantile(regression.table["mass_1"], np.arange(1, _MASS_RANGES) / _MASS_RANGES)

    def of_chunk(choices: Choices) -> np.ndarray:
        even, odd = (regression.basis.slopes(half, choices.polynomials) for half in solution.halves)
        even[:, ::2] = odd[:, ::2]
        chances, weights = choices.chances(even)[0], regression.weights[choices.rows]
        mass_range = np.searchsorted(mass_edges, regression.table["mass_1"][choices.rows])
        return np.stack([_counts(band, mass_range, chances, weights) for band in _bands(choices)], axis=1)

    counts = np.sum(regression.over_chunks(of_chunk), axis=0)
    found, predicted, variance = np.concatenate([counts, counts.sum(axis=-1, keepdims=True)], axis=-1)
    tested = np.maximum(found, predicted) >= _FEWEST_IN_KIND
    scale = np.maximum(found, predicted)[tested]
    error, noise = np.abs(found - predicted)[tested] / scale, np.sqrt(variance[tested].clip(1e-9)) / scale
    excess = max(float(np.mean((error / noise) ** 2)) - _MEAN_SQUARE, 0.0)
    return max(float((error - _SIGMAS * noise).max()), math.sqrt(excess / np.mean(noise**-2)))


def _bands(choices: Choices) -> list[np.ndarray]:
    """For each quantity, every alternative's band."""
    (a_1, a_2, cos_tilt_1, cos_tilt_2), effective, in_plane = choices.spins, *choices.features[[0, 3]]
    in_unit_range = (
        *(a_1, a_2, np.maximum(a_1, a_2), np.sqrt(in_plane.clip(0.0))),
        *((cos_tilt_1 + 1) / 2, (cos_tilt_2 + 1) / 2, (cos_tilt_1 + cos_tilt_2 + 2) / 4, effective / 1.5 + 0.5),
    )
    return [(values * _BANDS).clip(0, _BANDS - 1).astype(np.intp) for values in in_unit_range]


def _counts(band: np.ndarray, mass_range: np.ndarray, chances: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The found and the predicted weight, and the variance of their difference, each over (band, mass range)."""
    size = len(weights)
    chance = np.bincount((band * size + np.arange(size)).ravel(), chances.ravel(), _BANDS * size).reshape(_BANDS, size)
    is_found = band[0] == np.arange(_BANDS)[:, None]
    by_mass = (mass_range[:, None] == np.arange(_MASS_RANGES)) * weights[:, None].astype(float)
    return np.stack([is_found @ by_mass, chance @ by_mass, (is_found - chance) ** 2 @ by_mass**2])
