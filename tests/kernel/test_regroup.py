"""Rewriting never changes a value or a slope: random expressions against JAX's own evaluation of them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from jax.scipy.special import xlog1py, xlogy

from tiltjax.kernel.program import Program, Variant

# Each keeps finite values finite, so that every row is compared.
UNARY = {
    "neg": jnp.negative,
    "square": jnp.square,
    "cube": lambda a: a**3,
    "exp": lambda a: jnp.exp(jnp.tanh(a)),
    "bell": lambda a: jnp.exp(-(a**2)),
    "inverse": lambda a: (2 + a**2) ** -2,
    "root": lambda a: (1 + a**2) ** 0.5,
    "twice": lambda a: a * a + a,
}
BINARY = {
    "add": jnp.add,
    "sub": jnp.subtract,
    "mul": jnp.multiply,
    "div": lambda a, b: a / (1 + b**2),
    "cancel": lambda a, b: a * (1 + b**2) / (1 + b**2),
    "pow": lambda a, b: (0.5 + a**2) ** jnp.tanh(b),
    "keep": lambda a, b: jnp.where(a > 0.1234, b, 0.0),
    "drop": lambda a, b: jnp.where(a > 0.1234, 0.0, b),
    "choose": lambda a, b: jnp.where(a > 0.1234, a, b),
    "ordered": lambda a, b: jnp.exp(-(jnp.maximum(a, b) ** 2)) + jnp.exp(-(jnp.minimum(a, b) ** 2)),
    "xlogy": lambda a, b: xlogy(a, 0.5 + b**2),
    "xlog1py": lambda a, b: xlog1py(a, b**2),
}
LEAVES = st.sampled_from(["x", "y", "p", "q", "x", "p", 0.0, 1.0, -1.0, 2.0, 0.3])
EXPRESSIONS = st.recursive(
    st.tuples(st.sampled_from(["add", "mul"]), LEAVES, LEAVES) | LEAVES,
    lambda inner: (
        st.tuples(st.sampled_from(list(UNARY)), inner) | st.tuples(st.sampled_from(list(BINARY)), inner, inner)
    ),
    max_leaves=7,
)
# Round values are where rewritten slopes go wrong.
VALUES = st.sampled_from([0.0, 1.0, -1.0, 0.7, -0.4])
ROWS = {"x": np.array([0.0, 1.0, -0.8, 0.35, 0.9]), "y": np.array([0.6, 0.0, 0.25, -1.0, 0.9])}


def value_of(expression, inputs):
    if isinstance(expression, tuple):
        return (UNARY | BINARY)[expression[0]](*(value_of(part, inputs) for part in expression[1:]))
    return inputs[expression] if isinstance(expression, str) else jnp.asarray(expression)


def rewritten(function, dtype):
    program = Program(function, tuple(ROWS), {"p": (), "q": ()}, dtype)

    def at_sample(sample, params):
        varying, steady = program.constants(params)
        narrow = [
            [value.astype(dtype) if value.dtype == float else value for value in each] for each in (varying, steady)
        ]
        return program.value(narrow, program.columns(sample), Variant(on_cpu=True))

    return at_sample


def values_and_slopes(function, params):
    values, slopes = jax.vmap(jax.value_and_grad(function, 1), (0, None))(ROWS, params)
    return np.array([values, slopes["p"], slopes["q"]])


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-10), ("float32", 2e-4)])
@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(EXPRESSIONS, EXPRESSIONS, st.sampled_from(list(BINARY)), VALUES, VALUES)
@example("p", "x", "xlogy", 0.0, 0.0)
@example(("add", ("mul", "p", "x"), 1.0), 1.0, "ordered", 0.0, 0.0)
@example(("add", ("mul", "p", "x"), 1.0), "q", "ordered", 0.0, 1.0)
def test_values_and_slopes_survive(dtype, tolerance, left, right, operation, p, q):
    def function(sample, params):
        return value_of((operation, left, right), {**sample, **params})

    with jax.enable_x64():
        params = {"p": jnp.asarray(p), "q": jnp.asarray(q)}
        expected, found = (values_and_slopes(each, params) for each in (function, rewritten(function, dtype)))
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance * (1 + np.abs(expected).max()))


@pytest.mark.parametrize("clip", [jnp.maximum, jnp.minimum])
@pytest.mark.parametrize("bound", [lambda q: jnp.sqrt(q), lambda q: jnp.nan])
def test_a_nan_bound_is_not_swallowed(clip, bound):
    with jax.enable_x64():
        function = rewritten(lambda sample, params: clip(sample["x"] * params["p"], bound(params["q"])), "float32")
        assert np.isnan(
            function({"x": jnp.asarray(0.5), "y": jnp.asarray(0.5)}, {"p": jnp.asarray(1.0), "q": jnp.asarray(-1.0)})
        )
