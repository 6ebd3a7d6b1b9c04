"""Float64 work inside a caller that may have x64 off, under any mix of jit, grad and vmap."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import sequential_vmap
from jax.custom_derivatives import SymbolicZero

from tiltjax.inference.estimator import Estimator

Quantity = Callable[[Estimator, Mapping[str, Array]], Any]


@partial(jax.jit, static_argnums=(0, 1, 2))
def _compiled(quantity: Quantity, gradient: bool, dtype: Any, estimator: Estimator, params: Mapping[str, Array]) -> Any:
    def at_point(estimator: Estimator, params: Mapping[str, Array]) -> Any:
        wide = {name: value.astype(jnp.float64) for name, value in params.items()}
        result = (jax.value_and_grad(quantity, 1) if gradient else quantity)(estimator, wide)
        return jax.tree.map(lambda value: value.astype(dtype), result)

    return (sequential_vmap(at_point) if estimator.kernel.schedule.on_cpu else at_point)(estimator, params)


def constant(quantity: Quantity, estimator: Estimator, params: Mapping[str, Array]) -> Any:
    """`quantity(estimator, params)` in the caller's precision, without a gradient."""
    return _value(quantity, jnp.result_type(float), estimator, jax.lax.stop_gradient(params))


def differentiable(quantity: Quantity, estimator: Estimator, params: Mapping[str, Array]) -> Array:
    """The scalar `quantity(estimator, params)` in the caller's precision."""
    return _with_gradient(quantity, jnp.result_type(float), estimator, params)


def _value(quantity: Quantity, dtype: Any, estimator: Estimator, params: Mapping[str, Array]) -> Any:
    with jax.enable_x64():
        return _compiled(quantity, False, dtype, estimator, params)


def _value_and_tangent(quantity: Quantity, dtype: Any, primals: Any, tangents: Any) -> tuple[Array, Array]:
    # The gradient is taken here, where x64 can be on. JAX would otherwise transpose later, when it may be off.
    with jax.enable_x64():
        value, gradient = _compiled(quantity, True, dtype, *primals)
    moving = {name: tangent for name, tangent in tangents[1].items() if not isinstance(tangent, SymbolicZero)}
    return value, sum((gradient[name] * tangent for name, tangent in moving.items()), jnp.zeros_like(value))


_with_gradient = jax.custom_jvp(_value, nondiff_argnums=(0, 1))
_with_gradient.defjvp(_value_and_tangent, symbolic_zeros=True)
