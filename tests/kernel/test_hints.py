"""Blocks whose rows all meet a hint skip its other branch, and give the same numbers."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tiltjax.hints import usually
from tiltjax.kernel.program import Program, cast
from tiltjax.kernel.schedule import plan_schedule
from tiltjax.kernel.sums import Kernel, _usual_blocks

RANDOM = np.random.default_rng(0)
GROUPS = [{"x": RANDOM.uniform(1, 5, size), "weight": RANDOM.uniform(0.5, 2, size)} for size in (70_000, 3, 50_000)]
HEIGHTS = np.array([1.0, 2.0, 3.0, 4.0])


def weight(sample, params):
    """A ramp that levels off at `top`, times a step function."""
    position = sample["x"] / params["top"]
    step = params["heights"][(sample["x"] - 1).astype(int)]
    return sample["weight"] * step * jnp.where(usually(position >= 1), 1.0, position**2)


@cache
def sorted_kernel():
    program = Program(weight, ("x", "weight"), {"top": (), "heights": (4,)}, "float32")
    return Kernel.build(program, GROUPS, plan_schedule(0, "float32", "cpu", "cpu", None), lambda rows: rows["x"])


@jax.jit
def everything(kernel, params):
    def sums(params):
        return kernel.sums(kernel.program.constants(params)).w

    constants = jax.tree.map(lambda each: cast(each, np.float32), kernel.program.constants(params))
    usual = _usual_blocks(kernel.program, constants, kernel.columns)
    return usual, kernel.values(constants), sums(params), jax.jacrev(sums)(params)


@pytest.mark.parametrize(("top", "usual_blocks"), [(0.5, 8), (2.2, 5), (4.99, 0)])
def test_values_sums_and_slopes_are_the_same_however_many_blocks_are_usual(top, usual_blocks):
    kernel = sorted_kernel()
    with jax.enable_x64():
        usual, values, sums, slopes = jax.device_get(everything(kernel, {"top": top, "heights": HEIGHTS}))
    assert (len(usual), usual.sum()) == (8, usual_blocks)
    for index, (group, found) in enumerate(zip(GROUPS, kernel.split(values), strict=True)):
        bins = (group["x"] - 1).astype(int)
        w = group["weight"] * HEIGHTS[bins] * np.minimum(group["x"] / top, 1) ** 2
        np.testing.assert_allclose(found, w, rtol=1e-5)
        assert sums[index] == pytest.approx(w.sum(), rel=1e-5)
        assert slopes["top"][index] == pytest.approx(-2 / top * w[group["x"] < top].sum(), rel=1e-4)
        np.testing.assert_allclose(slopes["heights"][index], np.bincount(bins, w, 4) / HEIGHTS, rtol=1e-4)
