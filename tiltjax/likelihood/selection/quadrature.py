"""New spins for each injection, over which a population is integrated against the fitted gain."""

from dataclasses import dataclass

import numpy as np

from tiltjax.columns import SPIN_COLUMNS
from tiltjax.data.catalog import Injections, Table
from tiltjax.likelihood.selection.dependence import SpinDependence
from tiltjax.likelihood.selection.spin_fit import chunks, lattice
from tiltjax.likelihood.spin_prior import spins_of
from tiltjax.models import Model
from tiltjax.models.factors import LACKING, SPINNING, spins_integrate_out
from tiltjax.models.numerics.checks import check_model
from tiltjax.models.numerics.vegas import kronecker_steps

ROW = 128  # injections come in multiples of this, for sums in two stages
# Magnitudes are this power of a uniform number, since populations favour small ones.
_MAGNITUDE_POWER = 1.5
# The noise that points leave in the fit's variance is the number of terms over the number of points.
_POINTS_PER_TERM = 400
_NORMALISED = 4e-4


@dataclass(frozen=True, eq=False)
class Quadrature:
    """Points over (point, injection), for the injections in `rows`. Each point belongs to one of `sectors`.

    If `is_average`, the points give only the mean gain of the population, which multiplies its efficiency under the
    draws' own spins. Else they give the whole efficiency. `errors` are the fit's, for the first few injections.
    """

    is_average: bool
    rows: np.ndarray
    sectors: tuple[str, ...]
    gains: np.ndarray
    errors: np.ndarray


def make_quadrature(
    model: Model, injections: Injections, dependence: SpinDependence
) -> tuple[Quadrature, list[Table]] | None:
    """Also a table of injections for each point, whose `prior` makes it stand for its part of its sector.

    None if zero-spin injections cover the whole model.
    """
    regression, size = dependence.regression, len(dependence.regression)
    if not (sectors := [sector for sector in model.sectors if sector not in injections.zero_spin]):
        return None
    is_average = len(sectors) == len(model.sectors) and _has_known_marginal(model)
    # The mean gain varies so little that it needs far fewer points. Large sets need fewer for each injection.
    wanted = np.clip(size // 2, min(2 * size, 2**17), 2**21) if is_average else np.clip(2**19, 2 * size, 8 * size)
    used, spinning_points = min(size, wanted), max(1, min(wanted // size, 8))
    rows = np.arange(-(-used // ROW) * ROW)
    is_padding, rows = rows >= used, rows.clip(max=used - 1)
    shifts = (0.5 + kronecker_steps(len(SPIN_COLUMNS)) * np.arange(len(rows))) % 1
    table = {name: values[rows] for name, values in regression.table.items()}
    own_density = regression.copies[rows] * regression.spin_prior.density(spins_of(table))
    prior = np.where(is_padding, np.inf, table["prior"] * (used / size) / own_density)
    tables: list[Table] = []
    points, spins = [], []
    for sector in sectors:
        count = spinning_points if sector == SPINNING else 1
        for unit in np.moveaxis(lattice(shifts, count), 1, 0):
            columns, density = _spins_at(unit, sector)
            others = {name: values for name, values in table.items() if name not in SPIN_COLUMNS}
            tables.append(others | columns | {"prior": prior * density * count})
            spins.append([columns.get(name, np.zeros(len(rows), np.float32)) for name in SPIN_COLUMNS])
            points.append(sector)
    stacked = np.stack(spins, axis=1)
    gains = np.ones(stacked.shape[1:])
    for chunk in chunks(used):
        gains[:, chunk] = dependence.gains(stacked[..., chunk], chunk)
    few = slice(min(used, _POINTS_PER_TERM * len(regression.basis) // spinning_points))
    errors = dependence.errors(stacked[..., few], few)
    return Quadrature(is_average, regression.rows[:used], tuple(points), gains, errors), tables


def _spins_at(unit: np.ndarray, sector: str) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The spins that a sector has, from points of the unit cube, and their density."""
    columns, density = {}, np.ones(unit.shape[1])
    for name, values in zip(SPIN_COLUMNS, unit.clip(1e-6, 1 - 1e-6), strict=True):
        if name not in LACKING[sector]:
            is_magnitude = name.startswith("a_")
            columns[name] = (values**_MAGNITUDE_POWER if is_magnitude else 2 * values - 1).astype(np.float32)
            density /= _MAGNITUDE_POWER * values ** (_MAGNITUDE_POWER - 1) if is_magnitude else 2
    return columns, density


def _has_known_marginal(model: Model) -> bool:
    """An average takes the spins' density as normalised, so any slip in that would enter ln L once for each event."""
    of_spins = (found for found in check_model(model) if set(found.over) & set(SPIN_COLUMNS))
    return spins_integrate_out(model.root) and all(found.scatter < _NORMALISED for found in of_spins)
