"""How detection depends on spin, from the found injections alone.

Each injection is set beside other spins that could as well have been drawn with its masses and redshift. Given that
one of them was found, it is each with a chance in proportion to its detection probability. That is a conditional
logistic regression, which needs neither the missed injections nor any model of how detection depends on mass.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tiltjax.columns import DOMAINS, SPIN_COLUMNS
from tiltjax.data.catalog import Table
from tiltjax.data.repeats import first_copies
from tiltjax.kernel.parallel import in_parallel
from tiltjax.likelihood.selection.basis import Basis, spin_features
from tiltjax.likelihood.spin_prior import PriorParts, SpinPrior, log_coordinates, spins_of

_ALTERNATIVES = 8
_CHUNK = 8192
_FIRST_ROWS = 8 * _CHUNK
_MOST_STEPS = 25
_NEIGHBOURS = 32
_GREATEST_WEIGHT = 10.0
_GOLDEN = (5**0.5 - 1) / 2


def lattice(start: np.ndarray, count: int) -> np.ndarray:
    """`count` evenly spread points of the unit cube through each `start`: (column, row) to (column, point, row)."""
    steps = np.outer([1, 3, 5, 7], np.arange(count) / count) % 1
    points = start[:, None] + steps[..., None].astype(start.dtype)
    return points - np.floor(points)


class Choices(NamedTuple):
    """Some injections, each beside its alternatives. The injection's own spins come first on that axis."""

    rows: slice
    spins: np.ndarray  # (column, alternative, injection)
    features: np.ndarray  # (feature, alternative, injection)
    polynomials: np.ndarray  # (term, injection)

    def chances(self, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chance that each alternative is the found one; and ln of their mean detection probability."""
        logits = np.einsum("fi,fai->ai", slopes, self.features)
        top = logits.max(axis=0)
        odds = np.exp(logits - top)
        return odds / odds.sum(axis=0), top + np.log(odds.mean(axis=0))

    def expected(self, chances: np.ndarray) -> np.ndarray:
        return np.einsum("ai,fai->fi", chances, self.features)


@dataclass(frozen=True, eq=False)
class Regression:
    """The distinct injections, in an order in which any leading part is a fair sample.

    `rows` are their places in the original table, and `copies` their numbers there. With their `weights`, their spins
    follow `spin_prior` times the detection probability, however they were drawn.
    """

    table: Table
    rows: np.ndarray
    copies: np.ndarray
    spin_prior: SpinPrior
    weights: np.ndarray
    basis: Basis

    @classmethod
    def of(cls, columns: Table) -> "Regression":
        first = first_copies(columns)
        copies = np.ones(len(columns["prior"])) if first is None else np.bincount(first)
        rows = np.flatnonzero(copies)
        rows = rows[np.argsort(np.arange(len(rows)) * _GOLDEN % 1)]
        table = {name: values[rows] for name, values in columns.items()}
        basis, spins = Basis.of(table), spins_of(table)

        def part(rows: slice) -> tuple[Table, np.ndarray]:
            some = {name: values[rows] for name, values in table.items()}
            return some, np.concatenate([log_coordinates(some), basis.polynomials(rows)[basis.features == 0]])

        parts = PriorParts.of(*part(slice(_FIRST_ROWS)))
        spin_prior = parts.spin_prior(_ranges(spins))
        # Any function of masses and redshift may go into the weights, and the fit is best if they are nearly equal.
        log_rest = np.concatenate([parts.of_functions @ part(chunk)[1] for chunk in chunks(len(rows))])
        weights = copies[rows] * spin_prior.density(spins) * np.exp(log_rest - np.log(table["prior"]))
        return cls(table, rows, copies[rows], spin_prior, _over_neighbours(weights, table), basis)

    def __len__(self) -> int:
        return len(self.rows)

    def over_chunks[Output](self, function: Callable[[Choices], Output], count: int | None = None) -> list[Output]:
        """A function of each chunk of the first `count` injections. Nothing is kept, so that memory stays small."""

        def of_chunk(rows: slice) -> Output:
            own = spins_of({name: self.table[name][rows] for name in SPIN_COLUMNS})
            spins = self.spin_prior.from_unit(lattice(self.spin_prior.to_unit(own).astype(np.float32), _ALTERNATIVES))
            features = spin_features(spins, self.table["mass_ratio"][rows].astype(np.float32))
            return function(Choices(rows, spins, features, self.basis.polynomials(rows)))

        return in_parallel(of_chunk, chunks(min(count or len(self), len(self))))


class Solution(NamedTuple):
    """The best coefficients with their covariance, and the best for the even and for the odd injections alone."""

    coefficients: np.ndarray
    covariance: np.ndarray
    halves: np.ndarray


def solve(regression: Regression) -> Solution | None:
    """Newton's method, begun on a part of a large set. None if it does not converge."""
    coefficients = np.zeros(len(regression.basis))
    count = min(_FIRST_ROWS, len(regression))
    for _ in range(_MOST_STEPS):
        scores, curvature, scatter = _derivatives(regression, coefficients, count)
        if not np.isfinite(curvature).all():
            break
        inverse = np.linalg.pinv(curvature, 1e-9, hermitian=True)
        step = inverse @ scores.sum(axis=0)
        # In these units the noise of each coefficient is about 1. The next step would be far smaller than this one.
        if step @ scores.sum(axis=0) < len(step):
            if count == len(regression):
                return Solution(coefficients + step, inverse @ scatter @ inverse, coefficients + 2 * scores @ inverse)
            count = len(regression)
        coefficients = coefficients + step
    return None


def _derivatives(regression: Regression, coefficients: np.ndarray, count: int) -> list[np.ndarray]:
    """The gradient for the even and for the odd injections, the curvature, and the covariance of the gradient."""
    basis = regression.basis
    terms = [slice(*np.flatnonzero(basis.features == each)[[0, -1]] + [0, 1]) for each in np.unique(basis.features)]

    def of_chunk(choices: Choices) -> list[np.ndarray]:
        weights, polynomials = regression.weights[choices.rows], choices.polynomials
        chances, _ = choices.chances(basis.slopes(coefficients, polynomials))
        centred = choices.features - choices.expected(chances)[:, None]
        scores = (centred[:, 0] * weights)[basis.features] * polynomials
        weighted, curvature = centred * (chances * weights), np.zeros((len(basis), len(basis)))
        for first, second in itertools.combinations_with_replacement(range(len(terms)), 2):
            covariance = np.einsum("ai,ai->i", weighted[first], centred[second])
            block = polynomials[terms[first]] @ (polynomials[terms[second]] * covariance).T
            curvature[terms[first], terms[second]], curvature[terms[second], terms[first]] = block, block.T
        return [np.stack([scores[:, half::2].sum(axis=1) for half in (0, 1)]), curvature, scores @ scores.T]

    return [np.sum(parts, axis=0, dtype=float) for parts in zip(*regression.over_chunks(of_chunk, count), strict=True)]


def _over_neighbours(weights: np.ndarray, table: Table) -> np.ndarray:
    """Each weight over the mean of its neighbours' in masses and redshift, which its own spins do not affect."""
    size, groups = len(weights), max(1, len(weights) // _NEIGHBOURS)
    cell = np.zeros(size)
    for name, parts in (("mass_1", round(groups**0.45)), ("mass_ratio", round(groups**0.15))):
        edges = np.quantile(table[name][:_FIRST_ROWS], np.arange(1, parts) / parts)
        cell = cell * parts + np.searchsorted(edges, table[name])
    group = np.empty(size, np.intp)
    # Redshift runs up and down in turn, so that the ends of adjacent cells are neighbours too.
    group[np.argsort(cell + np.arctan(table["redshift"]) * (-1) ** cell / 4)] = np.arange(size) * groups // size
    others = (np.bincount(group, weights)[group] - weights).clip(1e-300) / (size / groups - 1)
    return (weights / others).clip(max=_GREATEST_WEIGHT).astype(np.float32)


def chunks(count: int) -> list[slice]:
    return [slice(start, min(start + _CHUNK, count)) for start in range(0, count, _CHUNK)]


def _ranges(spins: np.ndarray) -> np.ndarray:
    """Those of the draws, which reach beyond the extremes by about the mean gap between neighbours."""
    low, high = spins.min(axis=1).astype(float), spins.max(axis=1).astype(float)
    gap, domains = (high - low) / spins.shape[1], np.array([DOMAINS[name] for name in SPIN_COLUMNS])
    return np.stack([low - gap, high + gap], axis=1).clip(domains[:, :1], domains[:, 1:])
