"""The kernel on a function that knows no astrophysics, against NumPy and closed-form derivatives."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tiltjax import TiltjaxError, edge
from tiltjax.kernel.arithmetic import exp2_float32
from tiltjax.kernel.program import Program
from tiltjax.kernel.schedule import plan_schedule
from tiltjax.kernel.sums import Kernel
from tiltjax.kernel.tiles import Layout, pack, unpack

PARAMS = {"slope": -1.7, "top": 4.0}


def weight(sample, params):
    return sample["weight"] * sample["x"] ** params["slope"] * edge(params["top"] - sample["x"], 0.5)


@cache
def program(precision):
    return Program(weight, ("x", "weight"), dict.fromkeys(PARAMS, ()), precision)


def build(sizes, schedule, precision="float32", memory_gb=None):
    random = np.random.default_rng(0)
    groups = [{"x": random.uniform(1, 5, size), "weight": random.uniform(0.5, 2, size)} for size in sizes]
    plan = plan_schedule(sum(sizes), precision, "cpu", schedule, memory_gb)
    return groups, Kernel.build(program(precision), groups, plan)


def sums_and_slopes(kernel):
    def at(slope):
        return jnp.stack(kernel.sums(kernel.program.constants(PARAMS | {"slope": slope}), square_gradient=True))

    return at(PARAMS["slope"]), jax.jacrev(at)(PARAMS["slope"])


@pytest.mark.parametrize(
    ("sizes", "schedule", "precision", "memory_gb"),
    [
        ((1,), "cpu", "float32", None),
        ((512, 512, 512), "cpu", "float64", None),
        ((3, 40_000, 700), "cpu", "float32", None),
        ((3, 40_000, 700), "gpu", "float32", None),
        ((3, 40_000, 700), "gpu", "float64", 0.2),
    ],
)
def test_sums_and_their_gradients_match_numpy(sizes, schedule, precision, memory_gb):
    groups, kernel = build(sizes, schedule, precision, memory_gb)
    with jax.enable_x64():
        sums, slopes = jax.jit(sums_and_slopes)(kernel)
    expected = []
    for group in groups:
        w, log_x = group["weight"] * group["x"] ** -1.7 * (group["x"] <= 4), np.log(group["x"])
        expected.append([w.sum(), (w**2).sum(), (w * log_x).sum(), (2 * w**2 * log_x).sum()])
    tolerance = 3e-6 if precision == "float32" else 1e-12
    np.testing.assert_allclose(np.concatenate([sums, slopes]), np.transpose(expected), rtol=tolerance)


def test_the_ramp_gives_an_edge_a_gradient_and_leaves_the_exact_sums_alone():
    (group,), kernel = build((20_000,), "cpu")

    def totals(top):
        return jnp.stack(
            [sums.w[0] for sums in kernel.exact_and_smooth_sums(kernel.program.constants(PARAMS | {"top": top}))]
        )

    with jax.enable_x64():
        (exact, _), (exact_slope, ramp_slope) = np.array(jax.jit(lambda top: jax.jvp(totals, (top,), (1.0,)))(4.0))
    w = group["weight"] * group["x"] ** -1.7
    assert exact == pytest.approx(w[group["x"] <= 4].sum(), rel=1e-5)
    assert exact_slope == 0
    assert ramp_slope == pytest.approx(20_000 / 4 * 1.25 * 4**-1.7, rel=0.05)


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    st.lists(st.integers(1, 5000), min_size=1, max_size=12), st.integers(64, 40_000), st.integers(1, 4), st.booleans()
)
def test_a_layout_holds_each_row_once_in_a_tile_of_its_own_group(sizes, block_rows, shards, is_ranked):
    layout = Layout.plan(sizes, block_rows, shards)
    groups = [{"weight": np.arange(1.0, size + 1)} for size in sizes]
    tiles = layout.arranged([np.sin(group["weight"]) for group in groups] if is_ranked else None)
    rows = np.concatenate([chunk["weight"] for _, chunk in tiles.chunks(groups, ["weight"])])[: np.prod(layout.shape)]
    totals = np.bincount(tiles.groups, rows.reshape(-1, layout.shape[2]).sum(1))
    assert totals.tolist() == [size * (size + 1) / 2 for size in sizes]
    assert np.array_equal(rows[tiles.slots(sizes)], np.concatenate([group["weight"] for group in groups]))
    assert layout.shape[0] % shards == 0


def test_one_long_event_does_not_pad_the_others():
    sizes = [100_000] + [1000] * 100
    assert np.prod(Layout.plan(sizes, 16384).shape) < 1.1 * sum(sizes)


def test_a_memory_budget_bounds_the_blocks_or_is_refused():
    roomy, tight = (plan_schedule(10**6, "float32", "cpu", "gpu", memory) for memory in (80, 1))
    assert tight.block_rows * tight.batch * 64 <= 0.5e9 < roomy.block_rows * roomy.batch * 64
    with pytest.raises(TiltjaxError, match="Raise memory_gb"):
        plan_schedule(10**6, "float32", "cpu", "gpu", 0.01)


def test_packed_values_survive_without_x64():
    values = np.array([np.pi, 1e-300])
    stored = jnp.asarray(pack(values))
    with jax.enable_x64():
        assert np.array_equal(unpack(stored), values)


def test_the_fast_exponential_is_accurate():
    x = np.linspace(-120, 120, 100_001, dtype=np.float32)
    np.testing.assert_allclose(jax.jit(exp2_float32)(x), np.exp2(x.astype(float)), rtol=4e-7)
