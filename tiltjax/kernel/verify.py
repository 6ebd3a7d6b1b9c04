"""Does the fast path give the plain function's values, and slopes wherever that has them?"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltjax.kernel.program import Program, cast

Arrays = Mapping[str, Array]

# Broken slopes cost NUTS time and no accuracy, so a few corners of the prior may have them.
_BROKEN_SHARE = 0.02
# These run once for each likelihood, so compiling costs more than running.
_compiled_quickly = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


def agrees_with_plain(
    program: Program, rows: Mapping[str, np.ndarray], points: Mapping[str, np.ndarray], on_cpu: bool
) -> bool:
    """Compare the program with its function in float64, on these rows at each of these points."""
    with jax.enable_x64():
        fast, plain, has_slopes = jax.device_get(_fast_and_plain(program, on_cpu, dict(rows), dict(points)))
        usable = np.isfinite(plain)
        error = np.abs(np.where(usable, fast - plain, 0.0)).sum(-1)
        if not np.all(error <= 1e-3 * np.abs(np.where(usable, plain, 0.0)).sum(-1) + 1e-20):
            return False
        if np.mean(~has_slopes) <= _BROKEN_SHARE:
            return True
        return bool(np.mean(~has_slopes & _plain_has_slopes(program, dict(rows), dict(points))) <= _BROKEN_SHARE)


@partial(_compiled_quickly, static_argnums=(0, 1))
def _fast_and_plain(program: Program, on_cpu: bool, rows: Arrays, points: Arrays) -> tuple[Array, Array, Array]:
    columns = jax.vmap(program.columns)(rows)

    def at_point(params: Arrays) -> tuple[Array, Array, Array]:
        varying, steady = jax.tree.map(lambda value: cast(value, program.dtype), program.constants(params))
        fast, has_slopes = _with_slopes(
            lambda varying: jax.vmap(lambda row: program.value(varying, steady, row, False, on_cpu))(columns), varying
        )
        return fast, jax.vmap(program.function, (0, None))(rows, params), has_slopes

    return jax.lax.map(at_point, points) if points else at_point({})


@partial(_compiled_quickly, static_argnums=0)
def _plain_has_slopes(program: Program, rows: Arrays, points: Arrays) -> Array:
    at_rows = partial(jax.vmap(program.function, (0, None)), rows)
    return jax.lax.map(lambda params: _with_slopes(at_rows, params)[1], points)


def _with_slopes(function: Callable[[Any], Array], inputs: Any) -> tuple[Array, Array]:
    """The function's values, and whether the gradient of their sum is finite."""
    values, pull_back = jax.vjp(function, inputs)
    slopes = jax.tree.leaves(pull_back(jnp.ones_like(values)))
    return values, jnp.array([jnp.isfinite(slope).all() for slope in slopes], bool).all()
