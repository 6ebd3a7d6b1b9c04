"""The fitted dependence of detection on spin: made once for each injection set, and used only if it passes its test."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tiltjax.columns import DOMAINS, SPIN_COLUMNS
from tiltjax.data.catalog import Injections, Table
from tiltjax.data.fingerprint import table_digest
from tiltjax.errors import unknown_name
from tiltjax.likelihood.selection.basis import spin_features
from tiltjax.likelihood.selection.holdout import misfit
from tiltjax.likelihood.selection.spin_fit import Choices, Regression, Solution, solve
from tiltjax.likelihood.spin_prior import spins_of
from tiltjax.weights import kish_size

SELECTIONS = ("smoothed", "raw")
TOLERANCE = 0.5  # in ln L
FEWEST_INJECTIONS = 4000
_LEAST_COVERAGE = 0.95
# So many injections all but never miss this top share of the magnitudes by chance.
_UNLIKELY_GAPS = {64: 0.45, 512: 0.1}
_KEPT_FITS = 2


@dataclass(frozen=True, eq=False)
class SpinDependence:
    """The chance of detection at any spins, over its mean under `regression.spin_prior`, at each injection's masses.

    That ratio is the gain. `log_means` normalise it, and `mean_features` are those of detected spins.
    """

    regression: Regression
    solution: Solution
    log_means: np.ndarray
    mean_features: np.ndarray
    misfit: float

    @classmethod
    def of(cls, regression: Regression, solution: Solution) -> "SpinDependence":
        def of_chunk(choices: Choices) -> tuple[np.ndarray, np.ndarray]:
            chances, log_means = choices.chances(regression.basis.slopes(solution.coefficients, choices.polynomials))
            return log_means, choices.expected(chances)

        parts = zip(*regression.over_chunks(of_chunk), strict=True)
        log_means, mean_features = (np.concatenate(part, axis=-1) for part in parts)
        return cls(regression, solution, log_means, mean_features, misfit(regression, solution))

    def gains(self, spins: np.ndarray, rows: slice) -> np.ndarray:
        """From spins over (column, point, injection)."""
        basis = self.regression.basis
        slopes = basis.slopes(self.solution.coefficients, basis.polynomials(rows))
        return np.exp(np.einsum("fi,fpi->pi", slopes, self._features(spins, rows)) - self.log_means[rows])

    def errors(self, spins: np.ndarray, rows: slice) -> np.ndarray:
        """The change of ln(gain) under each of the fit's independent errors, over (error, point, injection)."""
        basis = self.regression.basis
        variances, directions = np.linalg.eigh(self.solution.covariance)
        centred = self._features(spins, rows) - self.mean_features[:, None, rows]
        terms = centred[basis.features] * basis.polynomials(rows)[:, None]
        # The sign of an eigenvector is arbitrary, so take the symmetric root, which is the same on every machine.
        return np.tensordot(directions * np.sqrt(variances.clip(0.0)) @ directions.T, terms, 1)

    def _features(self, spins: np.ndarray, rows: slice) -> np.ndarray:
        return spin_features(spins, self.regression.table["mass_ratio"][rows])


class Selection(NamedTuple):
    """How the efficiency is estimated. Where smoothing was asked for and is not used, `obstacle` says why."""

    dependence: SpinDependence | None = None
    obstacle: str = ""
    with_spins: bool = True

    @property
    def name(self) -> str:
        return "smoothed" if self.dependence else "raw"

    @property
    def messages(self) -> list[str]:
        """For a result's summary."""
        return [f"Selection is the plain sum over injections, not smoothed: {self.obstacle}."] if self.obstacle else []


def choose_selection(name: str, injections: Injections, with_spins: bool, events: int) -> Selection:
    """The answer depends on no model, so all the models of a comparison get the same."""
    if name not in SELECTIONS:
        raise unknown_name("selection", name, SELECTIONS)
    with_spins = with_spins and "a_1" in injections.columns
    if name == "raw" or not with_spins:
        return Selection(with_spins=with_spins)
    fitted = _fitted_once(injections.columns)
    if isinstance(fitted, str):
        return Selection(obstacle=fitted)
    if (error := events * fitted.misfit) > TOLERANCE:
        return Selection(
            obstacle=f"on held-out injections, the fit of how detection depends on spin is off by at least {error:.2g} "
            f"in ln L, and {TOLERANCE} is allowed"
        )
    return Selection(fitted)


_fits: OrderedDict[str, SpinDependence | str] = OrderedDict()


def _fitted_once(columns: Table) -> SpinDependence | str:
    key = table_digest(columns)
    _fits[key] = fitted = _fits.pop(key, None) or _fitted(columns)
    while len(_fits) > _KEPT_FITS:
        _fits.popitem(last=False)
    return fitted


def _fitted(columns: Table) -> SpinDependence | str:
    """The fit, or what stands in its way."""
    too_few = f"that needs {FEWEST_INJECTIONS:,} distinct found injections, and there are"
    if len(columns["prior"]) < FEWEST_INJECTIONS:
        return f"{too_few} {len(columns['prior']):,}"
    for name in SPIN_COLUMNS:
        if np.ptp(columns[name]) < _LEAST_COVERAGE * np.ptp(DOMAINS[name]):
            return f"the injections cover {name} only from {columns[name].min():.2g} to {columns[name].max():.2g}"
    regression = Regression.of(columns)
    if len(regression) < FEWEST_INJECTIONS:
        return f"{too_few} {len(regression):,}"
    if shortfall := _local_shortfall(regression):
        return shortfall
    if kish_size(regression.weights) < len(regression) / 4:
        return "the injections' spins were not drawn nearly independently of each other and of their masses"
    solution = solve(regression)
    return SpinDependence.of(regression, solution) if solution else "the fit of how detection depends on spin diverges"


def _local_shortfall(regression: Regression) -> str:
    """Where a few injections lack high spins, as those of neutron stars may, the held-out test would not notice."""
    table = regression.table
    levels = regression.spin_prior.to_unit(spins_of(table))
    for hole, mass in enumerate((table["mass_1"], table["mass_1"] * table["mass_ratio"])):
        order = np.argsort(mass)
        for size, gap in _UNLIKELY_GAPS.items():
            rest = len(order) % size
            neighbours = np.concatenate([order[: len(order) - rest], order[rest:]]).reshape(-1, size)
            for rows in neighbours[levels[hole][neighbours].max(axis=1) < 1 - gap]:
                name, place = SPIN_COLUMNS[hole], mass[rows].mean()
                return f"near a mass of {place:.3g}, the injections' {name} ends at {table[name][rows].max():.2g}"
    return ""
