"""One factor's density, compiled once for all the models that share it. Call with x64 on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltjax.analysis.cells import Cells
from tiltjax.models.factors import SPINNING, Factor

Columns = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class _Formula:
    """Equal for factors that compute the same thing."""

    signature: tuple[Any, ...]
    factor: Factor = field(compare=False)


def _formula(factor: Factor) -> _Formula:
    return _Formula((id(factor.function), tuple(factor.arguments.items()), factor.over, tuple(factor.support.items())), factor)


def _vector(factor: Factor, params: Mapping[str, float]) -> np.ndarray:
    return np.array([params[name] for name in factor.parameters], float)


def _density(factor: Factor, vector: Array, columns: Mapping[str, Array]) -> Array:
    value = factor.evaluate({**dict(zip(factor.parameters, vector, strict=True)), **columns}, SPINNING)
    return jnp.zeros(()) if value is None else value


def density_at(factor: Factor, params: Mapping[str, float], columns: Columns) -> np.ndarray:
    """The density at each row of `columns`."""
    own = {name: columns[name] for name in (*factor.over, *factor.given)}
    return np.asarray(_compiled_rows(_formula(factor))(_vector(factor, params), own))


def cell_integrals(factor: Factor, params: Mapping[str, float], column: str, cells: Cells, others: Columns) -> np.ndarray:
    """The integral over each cell of `column`, for each row of the factor's other columns: shape (row, cell)."""
    compiled = _compiled_cells(_formula(factor), column, cells, 2 if others else 6)
    return np.asarray(compiled(_vector(factor, params), dict(others)))


@lru_cache(maxsize=256)
def _compiled_rows(formula: _Formula) -> Callable[..., Array]:
    return jax.jit(jax.vmap(lambda vector, columns: _density(formula.factor, vector, columns), (None, 0)))


@lru_cache(maxsize=256)
def _compiled_cells(formula: _Formula, column: str, cells: Cells, order: int) -> Callable[..., Array]:
    nodes, weights = (np.ascontiguousarray(array.T) for array in cells.nodes(order))

    def for_row(vector: Array, others: Mapping[str, Array]) -> Array:
        values = jax.vmap(lambda node: _density(formula.factor, vector, {**others, column: node}))(nodes.ravel())
        return jnp.sum(values.reshape(nodes.shape) * weights, axis=0)

    def for_rows(vector: Array, others: Mapping[str, Array]) -> Array:
        return jax.vmap(for_row, (None, 0))(vector, others) if others else for_row(vector, others)[None]

    return jax.jit(for_rows)
