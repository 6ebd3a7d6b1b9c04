"""The properties of a binary whose distribution can be predicted."""

from collections.abc import Mapping

import jax
import numpy as np

from tiltjax.columns import COLUMNS, DOMAINS, SPIN_COLUMNS
from tiltjax.errors import unknown_name
from tiltjax.models import Model, chi_eff, chi_p

_DERIVED = {
    "mass_2": ("mass_1", "mass_ratio"),
    "chi_eff": (*SPIN_COLUMNS, "mass_ratio"),
    "chi_p": (*SPIN_COLUMNS, "mass_ratio"),
}
QUANTITIES = (*COLUMNS, *_DERIVED)
MASSES = ("mass_1", "mass_2")
# For models that declare no support.
_WIDEST = {"mass_1": (0.5, 1000.0), "redshift": (0.0, 10.0)}


def columns_of(quantity: str) -> tuple[str, ...]:
    """The columns that a quantity is made of."""
    if quantity not in QUANTITIES:
        raise unknown_name("quantity", quantity, QUANTITIES)
    return _DERIVED.get(quantity, (quantity,))


def value_of(quantity: str, columns: Mapping[str, np.ndarray]) -> np.ndarray:
    if quantity == "mass_2":
        return columns["mass_1"] * columns["mass_ratio"]
    if quantity in ("chi_eff", "chi_p"):
        formula = chi_eff if quantity == "chi_eff" else _compiled_chi_p
        return np.asarray(formula(*(columns[name] for name in _DERIVED[quantity])))
    return columns[quantity]


def range_of(quantity: str, model: Model) -> tuple[float, float]:
    """A finite range that holds the whole population, but for secondaries below half the least primary mass."""
    column = columns_of(quantity)[0]
    if column not in _WIDEST:
        return (-1.0, 1.0) if quantity == "chi_eff" else DOMAINS[column]
    (low, high), (floor, ceiling) = model.support[column], _WIDEST[column]
    low = low or floor
    return (low / 2 if quantity == "mass_2" else low), (high if np.isfinite(high) else ceiling)


_compiled_chi_p = jax.jit(chi_p)
