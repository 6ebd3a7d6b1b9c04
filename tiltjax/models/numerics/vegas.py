"""Adaptive importance sampling of any density over a few columns, with one histogram per column (after VEGAS)."""

import math
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from tiltjax.models.factors import Ranges
from tiltjax.models.numerics.terms import CHUNK, Function
from tiltjax.weights import kish_size

# Where real samples lie. The search starts there, and follows a density beyond.
PLAUSIBLE = {"mass_1": (1.0, 300.0), "redshift": (0.0, 4.0)}

_CORE_BINS = 32
_SLOTS = 8192
_SPLIT_ABOVE = 1 / 24
_SLIVER = 2.0**-36
_MOST_POINTS = 2**20


def plausible_range(column: str, low: float, high: float) -> tuple[float, float]:
    """The part of [low, high] in which real samples lie."""
    floor, ceiling = PLAUSIBLE.get(column, (low, high))
    if max(low, floor) < min(high, ceiling):
        return max(low, floor), min(high, ceiling)
    return low or high / 100, min(high, 100 * (low or high))


class Histogram:
    """A density for one column. Its bins crowd towards both ends of the range and towards each of `hints`.

    Float64 cannot resolve a singularity at an end, so the last sliver there is represented by its inner bound.
    """

    def __init__(self, column: str, low: float, high: float, hints: Iterable[float]) -> None:
        start, end = plausible_range(column, low, high)
        core = (
            np.geomspace(start, end, _CORE_BINS + 1) if column == "mass_1" else np.linspace(start, end, _CORE_BINS + 1)
        )
        steps = (end - start) * 4.0 ** -np.arange(3, 19)
        self.low, self.high = low, min(high, end * 2.0**24)
        self.sliver = (end - start) * _SLIVER
        tail = end * 2.0 ** np.arange(25)
        near = [hint + side * steps[:4] for hint in hints if start < hint < end for side in (-1, 1)]
        edges = np.concatenate([[low, self.high], core, tail, low + steps, self.high - steps, *near])
        self.edges = np.unique(np.clip(edges, low, self.high))
        in_core = np.diff(np.interp(self.edges, core, np.linspace(0, 1, core.size)))
        self.first_shares = 0.85 * in_core + 0.15 / in_core.size
        self._set(self.first_shares)

    def _set(self, shares: np.ndarray) -> None:
        # Whole slots per bin make a draw one table look-up.
        self.slots = np.ceil(shares / shares.sum() * _SLOTS).astype(int)
        self.bin_of_slot = np.repeat(np.arange(shares.size), self.slots)
        self.slot_width = (np.diff(self.edges) / self.slots)[self.bin_of_slot]
        within = np.arange(self.bin_of_slot.size) - (np.cumsum(self.slots) - self.slots)[self.bin_of_slot]
        self.slot_start = self.edges[self.bin_of_slot] + within * self.slot_width

    def place(self, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For numbers in [0, 1): positions, the inverse of the density there, and their slots."""
        scaled = unit * self.slot_start.size
        slot = scaled.astype(np.intp)
        width = self.slot_width[slot]
        position = self.slot_start[slot] + (scaled - slot) * width
        return position.clip(self.low + self.sliver, self.high - self.sliver), width * self.slot_start.size, slot

    def refine(self, slot: np.ndarray, squared_weights: np.ndarray) -> None:
        """Move towards the shares of least variance, and split the bins that then hold much."""
        old = self.slots / self.slots.sum()
        best = np.sqrt(old * np.bincount(self.bin_of_slot[slot], squared_weights, old.size))
        best = np.convolve(best, [0.1, 0.8, 0.1], "same")
        shares = 0.65 * best / best.sum() + 0.3 * old + 0.05 * self.first_shares
        parts = np.where((shares > _SPLIT_ABOVE) & (np.diff(self.edges) > self.sliver * 4), 4, 1)
        index = np.concatenate([[0], np.cumsum(parts)])
        self.edges = np.interp(np.arange(index[-1] + 1), index, self.edges)
        self.first_shares = np.repeat(self.first_shares / parts, parts)
        self._set(np.repeat(shares / parts, parts))


class WeightedPoints(NamedTuple):
    """Points, and the density over the proposal's at each. The mean weight estimates the density's integral."""

    columns: dict[str, np.ndarray]
    weights: np.ndarray
    slots: list[np.ndarray]

    @property
    def integral(self) -> float:
        return float(self.weights.mean())

    @property
    def error(self) -> float:
        return float(self.weights.std() / math.sqrt(self.weights.size))

    @property
    def n_eff(self) -> float:
        return kish_size(self.weights)


class Vegas:
    """Learns where `density` lies within `ranges`. Peaks often sit at a parameter's value: pass those as `hints`."""

    def __init__(self, density: Function, ranges: Ranges, rng: np.random.Generator, hints: Iterable[float] = ()):
        self.density, self.rng, hints = density, rng, set(hints)
        self.histograms = {column: Histogram(column, *limits, hints) for column, limits in ranges.items()}

    def independent(self, count: int) -> WeightedPoints:
        return self._weigh(self.rng.random((len(self.histograms), count)))

    def even(self, count: int) -> WeightedPoints:
        """Points from a randomly shifted Kronecker sequence, which leaves no gap for a peak to hide in."""
        steps = kronecker_steps(len(self.histograms))
        unit = self.rng.random(steps.shape) + steps * np.arange(count)
        return self._weigh(unit - np.floor(unit))

    def adapt(self, count: int = CHUNK, rounds: int = 8, enough: float = 0.7) -> WeightedPoints:
        """Refine until the share `enough` of the points is effective, or for `rounds` rounds."""
        points = self.even(count)
        while points.n_eff == 0 and points.weights.size < _MOST_POINTS:
            points = self.even(8 * points.weights.size)
        for _ in range(rounds):
            if not 0 < points.n_eff < enough * points.weights.size:
                break
            # A few dominant points would make the histograms collapse onto them.
            squares = (points.weights / points.weights.max()) ** (2 if points.n_eff > 64 else 1)
            for histogram, slot in zip(self.histograms.values(), points.slots, strict=True):
                histogram.refine(slot, squares)
            points = self.even(points.weights.size if points.n_eff < 4 else count)
        return points

    def _weigh(self, unit: np.ndarray) -> WeightedPoints:
        placed = [histogram.place(row) for histogram, row in zip(self.histograms.values(), unit, strict=True)]
        columns = {column: position for column, (position, _, _) in zip(self.histograms, placed, strict=True)}
        density = self.density(columns)
        weights = math.prod((inverse for _, inverse, _ in placed), start=density)
        for column in columns:
            self._weigh_slivers(column, columns, density, weights)
        return WeightedPoints(columns, weights, [slot for _, _, slot in placed])

    def _weigh_slivers(
        self, column: str, columns: dict[str, np.ndarray], density: np.ndarray, weights: np.ndarray
    ) -> None:
        """A density that diverges as distance^(power - 1) has 1 / power times more in a sliver than a flat one."""
        histogram = self.histograms[column]
        for end, step in ((histogram.low, histogram.sliver), (histogram.high, -histogram.sliver)):
            rows = np.flatnonzero(columns[column] == end + step)
            rows = rows[weights[rows] > 0]
            if weights[rows].sum() > 1e-6 * weights.sum():
                moved = {name: values[rows] for name, values in columns.items()}
                moved[column] = np.full(rows.size, end + 16 * step)
                ratio = (self.density(moved) / density[rows]).clip(1e-3)
                weights[rows] /= np.clip(1 + np.log(ratio) / math.log(16), 1e-4, 1.0)


@cache
def kronecker_steps(dimensions: int) -> np.ndarray:
    """Inverse powers of the generalised golden ratio."""
    ratio = 2.0
    for _ in range(64):
        ratio = (1 + ratio) ** (1 / (dimensions + 1))
    return ratio ** -np.arange(1.0, dimensions + 1)[:, None]
