"""Does the fast path give the plain function's values?"""

from collections.abc import Mapping

import jax
import numpy as np
from jax import Array

from tiltjax.kernel.program import Program, cast


def agrees_with_plain(
    program: Program, rows: Mapping[str, np.ndarray], points: Mapping[str, np.ndarray], on_cpu: bool
) -> bool:
    """Compare the program with its function in float64, on these rows at each of these points."""

    def compare(rows: Mapping[str, Array], points: Mapping[str, Array]) -> tuple[Array, Array]:
        columns = jax.vmap(program.columns)(rows)

        def at_point(params: Mapping[str, Array]) -> tuple[Array, Array]:
            varying, steady = jax.tree.map(lambda value: cast(value, program.dtype), program.constants(params))
            fast = jax.vmap(lambda row: program.value(varying, steady, row, False, on_cpu))(columns)
            return fast, jax.vmap(program.function, (0, None))(rows, params)

        return jax.lax.map(at_point, points) if points else at_point({})

    with jax.enable_x64():
        # This runs once, so compiling costs more than running.
        compiled = jax.jit(compare, compiler_options={"xla_backend_optimization_level": 0})
        fast, plain = (np.asarray(values, float) for values in compiled(dict(rows), dict(points)))
    usable = np.isfinite(plain)
    error = np.abs(np.where(usable, fast - plain, 0.0)).sum(-1)
    return bool(np.all(error <= 1e-3 * np.abs(np.where(usable, plain, 0.0)).sum(-1) + 1e-20))
