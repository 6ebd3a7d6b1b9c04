"""How a user's factor depends on its parameters and samples: not at all, or by jumps."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import product

import jax
import numpy as np
from jax import Array

from tiltjax.errors import TiltjaxError
from tiltjax.kernel.program import Program, Variant
from tiltjax.models.derived import DERIVED
from tiltjax.models.factors import SPINNING, Factor
from tiltjax.models.frozen import Frozen, equations
from tiltjax.models.numerics.terms import CHUNK, Columns, Values, evaluate

_ONE_AT_A_TIME = (
    "A model sees one sample at a time, so a sum, mean or maximum over a column, as in p / p.sum(), is that sample's "
    "own value. Normalise by a formula, or by an integral over a grid of your own."
)
_SHIFTS = (0.01, 0.1, 1.0, 10.0, 100.0)
_HALVINGS = 40
_JUMP, _FEWEST_JUMPS = 0.05, 3
_PATHS_AT_ONCE = 128


def require_dependence(factor: Factor, free: Sequence[str], points: Sequence[Values], columns: Columns) -> None:
    """Stop if the factor ignores a free parameter, or was written for a whole column of samples at once."""
    for name in free:
        if not _depends_on(factor, name, points, columns):
            raise TiltjaxError(
                f"Factor {factor.name!r} does not depend on its free parameter {name!r}. {_ONE_AT_A_TIME} If {name} "
                "is unused, or cancels in the normalisation, fix it or remove it."
            )
    is_flat = all(_is_constant(evaluate(factor, columns, values)) for values in points)
    for values in points[:3] if is_flat or _reduces_one_number(factor) else ():
        whole, single = _on_whole_columns(factor, columns, values), evaluate(factor, columns, values)
        if whole.size and not np.allclose(whole[single != 0], single[single != 0], rtol=1e-6):
            fault = "comes out flat" if is_flat else "sums over a column"
            raise TiltjaxError(f"Factor {factor.name!r} {fault}. {_ONE_AT_A_TIME}")


def _reduces_one_number(factor: Factor) -> bool:
    """Such a sum or maximum was most likely meant for many."""
    return isinstance(factor.function, Frozen) and any(
        equation.primitive.name.startswith("reduce_") and equation.invars[0].aval.size == 1
        for equation in equations(factor.function.jaxpr)
    )


def _depends_on(factor: Factor, name: str, points: Sequence[Values], columns: Columns) -> bool:
    """A fixed value or a narrow prior may leave it idle, so all parameters are also tried well away from theirs."""
    random = np.random.default_rng(0)
    for shift, is_whole in product((0.0, *_SHIFTS), (False, True)):
        for values, other in zip(points, [*points[1:], points[0]], strict=True):
            moved = {
                key: values[key] + shift * random.standard_normal(np.shape(values[key])) for key in factor.parameters
            }
            if is_whole:  # as a switch between forms needs
                moved = {key: np.round(value) for key, value in moved.items()} | {name: values[name]}
            first, second = (evaluate(factor, columns, at) for at in (moved, moved | {name: other[name]}))
            finite = np.isfinite(first) & np.isfinite(second) & (np.minimum(abs(first), abs(second)) != 0)
            switched = shift == 0 and not is_whole and np.any((first == 0) != (second == 0))
            if switched or not np.allclose(first[finite], second[finite], rtol=1e-10, atol=0):
                return True
    return False


def _is_constant(density: np.ndarray) -> bool:
    inside = density[np.isfinite(density) & (density != 0)]
    return inside.size == 0 or bool(np.allclose(inside, inside[0], rtol=1e-6, atol=0))


def _on_whole_columns(factor: Factor, columns: Columns, values: Values) -> np.ndarray:
    """What the user's function gives for arrays of samples; nothing if it is written for one."""
    function = factor.function.source if isinstance(factor.function, Frozen) else factor.function
    inputs = {**values, **columns}
    with suppress(Exception), jax.enable_x64():
        inputs |= {name: DERIVED[name].value(columns) for name in factor.conditions if name in DERIVED}
        density = function(**{key: jax.numpy.asarray(inputs[name]) for key, name in factor.arguments.items()})  # type: ignore[operator]
        return np.asarray(density, float).reshape(CHUNK)
    return np.zeros(0)


def hidden_edges(factor: Factor, free: Sequence[str], points: Sequence[Values], columns: Columns) -> list[str]:
    """A warning if the density jumps as parameters move, other than at a `tj.edge`.

    Each sample takes a straight path between two points of the prior. Halving it towards the larger change closes in
    on a jump if there is one, whereas a smooth change dwindles to nothing.
    """
    shapes = {name: np.shape(points[0][name]) for name in factor.parameters}
    names, smoothed = (*factor.over, *factor.given), _with_ramps(factor.frozen(shapes), tuple(shapes.items()))
    table = np.array([np.concatenate([np.ravel(values[name]) for name in shapes]) for values in points])
    owners = np.repeat(list(shapes), [math.prod(shape) for shape in shapes.values()])
    start, end = (table[rows] for rows in np.random.default_rng(0).integers(len(points), size=(2, CHUNK)))

    rows = np.arange(CHUNK)

    def density(parameters: np.ndarray) -> np.ndarray:
        batches = np.resize(np.arange(len(rows)), (-(-len(rows) // _PATHS_AT_ONCE), _PATHS_AT_ONCE))
        with jax.enable_x64():
            parts = [
                smoothed({name: columns[name][rows[batch]] for name in names}, parameters[batch]) for batch in batches
            ]
        return np.concatenate(parts)[: len(rows)]

    def may_jump_to(other: np.ndarray) -> np.ndarray:
        return np.abs(other - at_start) > _JUMP * other.clip(at_start).clip(0.01 * typical)

    at_start, at_end = density(start), density(end)
    typical = np.median(np.maximum(at_start, at_end)) + 0.01 * np.mean(at_start)
    for _ in range(_HALVINGS):
        at_middle = density(middle := (start + end) / 2)
        first = np.abs(at_middle - at_start) > np.abs(at_end - at_middle)
        start, at_start = np.where(first[:, None], start, middle), np.where(first, at_start, at_middle)
        end, at_end = np.where(first[:, None], middle, end), np.where(first, at_middle, at_end)
        # Each path has parameters of its own, so the smooth ones are dropped as soon as they show it.
        kept = may_jump_to(at_end)
        rows, start, end, at_start, at_end = (each[kept] for each in (rows, start, end, at_start, at_end))
        if len(rows) < _FEWEST_JUMPS:
            return []
    alone = {name: np.where(owners == name, end, start) for name in free}
    suspects = [name for name in free if may_jump_to(density(alone[name])).sum() >= _FEWEST_JUMPS] or free
    return [
        f"Factor {factor.name!r} seems to have a hard edge that moves with {', '.join(suspects)}. Gradients cannot "
        "see it, so NUTS may crawl. With above = tj.edge(distance, width), write an end as above * density, and a "
        "switch as above * high + (1 - above) * low."
    ]


@lru_cache(maxsize=64)
def _with_ramps(
    factor: Factor, shapes: tuple[tuple[str, tuple[int, ...]], ...]
) -> Callable[[Columns, np.ndarray], Array]:
    """The factor as NUTS sees it, with a row of parameters for each sample."""
    program = Program(
        lambda sample, params: factor.evaluate({**sample, **params}, SPINNING),  # type: ignore[arg-type, return-value]
        (*factor.over, *factor.given),
        dict(shapes),
        "float64",
        plain=True,
    )

    def at_sample(sample: Columns, parameters: Array) -> Array:
        parts = jax.numpy.split(parameters, np.cumsum([math.prod(shape) for _, shape in shapes])[:-1])
        constants = program.constants(
            {name: part.reshape(shape) for (name, shape), part in zip(shapes, parts, strict=True)}
        )
        return program.value(constants, program.columns(sample), Variant(on_cpu=False, smooth=True))  # type: ignore[arg-type]

    return jax.jit(jax.vmap(at_sample))
