"""Indexing and interpolation through the kernel, against NumPy and its finite differences."""

import subprocess
import sys
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tiltjax import edge
from tiltjax.kernel import lookups
from tiltjax.kernel.program import Program, Variant
from tiltjax.kernel.schedule import plan_schedule
from tiltjax.kernel.sums import Kernel

POINT = np.array([0.3137, 0.8219])
UNEVEN = np.array([0.0, 0.0625, 0.125, 0.5, 0.5, 0.75, 1.0])


def table(xp, p, q, size=7):
    return 2 + xp.sin(p * np.arange(size) + q**2)


def entry(xp, values, index):
    """JAX wraps a negative index once, and then clamps."""
    size = len(values)
    return values[index if xp is jnp else np.clip(np.where(index < 0, index + size, index), 0, size - 1)]


def bins(xp, x, y, p, q):
    return entry(xp, table(xp, p, q, 50), (x * 150).astype(int) - 60) * xp.exp(q * y)


def searched_bins_twice(xp, x, y, p, q):
    return xp.exp(sum(table(xp, p, q, 8)[xp.searchsorted(UNEVEN, column)] for column in (x, y)))


def filled(xp, x, y, p, q):
    values, index = table(xp, p, q), (x * 12).astype(int)
    if xp is jnp:
        return jnp.take(values, index, fill_value=0.5)
    return np.where(index < 7, entry(np, values, index), 0.5)


def plane(xp, x, y, p, q):
    values = xp.outer(table(xp, p, q, 100), table(xp, q, p, 90))
    return values[(x * 70).astype(int), (y * 89).astype(int)]


def row_then_entry(xp, x, y, p, q):
    values, row = table(xp, p, q, 14).reshape(7, 2), (y * 6).astype(int)
    first, second = values[row] if xp is jnp else values[row].T
    return first + second * x


def fixed_grid(xp, x, y, p, q):
    return xp.interp(x, UNEVEN, table(xp, p, q), left=p, right=0.25)


def long_grid(xp, x, y, p, q):
    return xp.interp(x, np.linspace(0, 1, 1500), table(xp, p / 100, q, 1500))


def moving_grid(xp, x, y, p, q):
    return xp.interp(x, p + q * np.linspace(0, 1, 21), table(xp, p, q, 21)) ** -2 * xp.exp(p * y)


def moving_uneven_grid(xp, x, y, p, q):
    return xp.interp(x, np.linspace(0.01, 1.1, 30) ** (10 * p), table(xp, p, q, 30))


def nested(xp, x, y, p, q):
    return xp.interp(xp.interp(x, UNEVEN, table(xp, p, q)), np.linspace(1, 3, 5), np.array([1, 3, 2, 5, 4.0]))


def extrapolated(xp, x, y, p, q):
    grid, values = np.array([0.2, 0.4, 0.9]), table(xp, p, q, 3)
    if xp is jnp:
        return jnp.interp(x, grid, values, left="extrapolate")
    return np.interp(x, grid, values) + np.minimum(x - 0.2, 0) * (values[1] - values[0]) / 0.2


def periodic(xp, x, y, p, q):
    return xp.interp(x, np.array([0.1, 0.3, 0.4]), table(xp, p, q, 3), period=0.5)


def grid_of_each_row(xp, x, y, p, q):
    values = table(xp, p, q)
    return jnp.interp(x, UNEVEN + y, values) if xp is jnp else np.interp(x - y, UNEVEN, values)


def beside_a_matrix_product(xp, x, y, p, q):
    return fixed_grid(xp, x, y, p, q) * (y[..., None] ** np.arange(7) @ table(xp, q, p))


def make_groups():
    random = np.random.default_rng(0)
    groups = [
        {"x": random.uniform(-0.2, 1.3, size), "y": random.uniform(0, 1, size), "weight": random.uniform(1, 2, size)}
        for size in (300, 2500, 9)
    ]
    groups[0]["x"][: len(UNEVEN)] = UNEVEN
    return groups


GROUPS = make_groups()


def build(function, schedule="cpu", precision="float64", split_data=False):
    def weight(sample, params):
        return sample["weight"] * function(jnp, sample["x"], sample["y"], params["p"], params["q"])

    plan = plan_schedule(3000, precision, "cpu", schedule, None)
    plan = replace(plan, block_rows=1024, placement=replace(plan.placement, split_data=split_data))
    return Kernel.build(Program(weight, ("x", "y", "weight"), {"p": (), "q": ()}, precision), GROUPS, plan)


def named(point):
    return {"p": point[0], "q": point[1]}


def kernel_sums(kernel, point):
    return jnp.stack(kernel.sums(kernel.program.constants(named(point)), square_gradient=True))


def numpy_weights(function, point):
    return [group["weight"] * function(np, group["x"], group["y"], *point) for group in GROUPS]


def numpy_sums(function, point):
    return np.array([[np.sum(w**power) for w in numpy_weights(function, point)] for power in (1, 2)])


def differences(function, point, step=1e-7):
    return np.stack([function(point + move) - function(point - move) for move in step * np.eye(2)], -1) / (2 * step)


def assert_matches_numpy(function, kernel):
    def everything(kernel, point):
        return (
            kernel.values(kernel.program.constants(named(point))),
            kernel_sums(kernel, point),
            jax.jacrev(kernel_sums, 1)(kernel, point),
        )

    with jax.enable_x64():
        values, sums, slopes = jax.device_get(jax.jit(everything)(kernel, POINT))
    tolerance = 2e-5 if kernel.program.dtype == np.float32 else 1e-12
    found, expected = kernel.split(values), numpy_weights(function, POINT)
    np.testing.assert_allclose(np.concatenate(found), np.concatenate(expected), rtol=tolerance)
    np.testing.assert_allclose(sums, numpy_sums(function, POINT), rtol=tolerance)
    expected = differences(lambda point: numpy_sums(function, point), POINT)
    np.testing.assert_allclose(slopes / sums[..., None], expected / sums[..., None], atol=max(tolerance, 1e-7))


@pytest.mark.parametrize(
    "function",
    [
        *(bins, searched_bins_twice, filled, plane, row_then_entry),
        *(fixed_grid, long_grid, moving_grid, moving_uneven_grid, nested, extrapolated),
        *(periodic, grid_of_each_row, beside_a_matrix_product),
    ],
)
def test_values_sums_and_gradients_match_numpy(function):
    assert_matches_numpy(function, build(function))


@pytest.mark.parametrize("function", [plane, moving_uneven_grid])
@pytest.mark.parametrize(("schedule", "precision"), [("cpu", "float32"), ("gpu", "float32"), ("gpu", "float64")])
def test_every_schedule_and_precision_agree(function, schedule, precision):
    assert_matches_numpy(function, build(function, schedule, precision))


def test_data_may_be_split_over_devices():
    script = (
        "import jax; jax.config.update('jax_num_cpu_devices', 2)\n"
        "from tests.kernel.test_lookups import *\n"
        "for function, schedule in ((plane, 'gpu'), (moving_grid, 'cpu')):\n"
        "    kernel = build(function, schedule, split_data=True)\n"
        "    assert kernel.schedule.placement.data_shards == 2\n"
        "    assert_matches_numpy(function, kernel)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(("function", "schedule"), [(plane, "gpu"), (moving_uneven_grid, "cpu")])
def test_hessians_at_a_batch_of_points(function, schedule):
    kernel, points = build(function, schedule), np.array([POINT, [0.11, 0.6]])
    with jax.enable_x64():
        found = jax.jit(jax.vmap(jax.hessian(lambda point: kernel_sums(kernel, point).sum())))(points)
    for point, hessian in zip(points, np.asarray(found), strict=True):
        expected = differences(lambda at: differences(lambda at: numpy_sums(function, at).sum(), at, 1e-6), point, 1e-6)
        np.testing.assert_allclose(hessian, expected, atol=1e-3 * np.abs(expected).max())


def test_the_ramp_of_an_edge_has_its_gradient_beside_a_table():
    def with_edge(xp, x, y, p, q):
        position = xp.clip((q - y) / 0.1, -1, 1)
        ramp = edge(q - y, 0.1) if xp is jnp else 0.5 + 0.75 * position - 0.25 * position**3
        return moving_grid(xp, x, y, p, q) * ramp

    kernel = build(with_edge)
    with jax.enable_x64():
        found = jax.jit(
            jax.jacrev(lambda point: jnp.stack(kernel.exact_and_smooth_sums(kernel.program.constants(named(point)))[1]))
        )(POINT)
    np.testing.assert_allclose(found, differences(lambda point: numpy_sums(with_edge, point), POINT), rtol=1e-5)


def test_a_long_table_is_not_stored_for_each_tile():
    kernel = build(plane)
    with jax.enable_x64():
        compiled = jax.jit(jax.grad(lambda point: kernel_sums(kernel, point).sum())).lower(POINT).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < len(kernel.group_of_tile) * 9000 * 8


def test_interpolation_at_infinity_and_nan():
    program = Program(
        lambda sample, params: moving_grid(jnp, sample["x"], 0.0, params["p"], params["q"]),
        ["x"],
        {"p": (), "q": ()},
        "float64",
    )
    x = np.array([-np.inf, np.inf, np.nan])
    with jax.enable_x64():
        constants = program.constants(named(jnp.asarray(POINT)))
        found = jax.vmap(lambda x: program.value(constants, program.columns({"x": x}), Variant(on_cpu=True)))(x)
    np.testing.assert_allclose(found, moving_grid(np, x, 0.0, *POINT), rtol=1e-12)


def test_a_users_function_named_like_jaxs_is_left_alone():
    @jax.jit
    def _interp(x, grid, values):
        return (values * (x - grid) ** 2).sum()

    def function(xp, x, y, p, q):
        values = table(xp, p, q)
        return _interp(x, UNEVEN, values) if xp is jnp else (x[:, None] - UNEVEN) ** 2 @ values

    assert_matches_numpy(function, build(function))


@jax.jit
def guessed_pieces(x, grid):
    starts = lookups._starts(grid)
    narrow = (starts.astype(x.dtype), lookups._guide(starts).astype(x.dtype))
    return jax.vmap(lookups.piece_from_guess, (0, None, None))(x, *narrow)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(
    st.sampled_from([1, 2, 9]).flatmap(
        lambda size: st.lists(st.sampled_from([0, 0.1, 0.9, 1, 1, 1, 1.5, 40, np.inf]), min_size=size, max_size=size)
    ),
    st.floats(-100, 100).map(lambda offset: round(offset, 3)),
)
def test_the_guess_never_loses_a_piece(gaps, offset):
    grid = offset + np.cumsum(gaps)
    knots = grid.astype(np.float32)
    x = np.concatenate([knots, knots - 2e-5, knots + 2e-5, np.linspace(offset - 2, offset + 50, 200)], dtype=np.float32)
    with jax.enable_x64():
        found = guessed_pieces(x, grid)
    np.testing.assert_array_equal(found, np.searchsorted(knots, x, side="right") + (x > knots[-1]))
