"""The sums of w and w^2 over each group, and their gradients, in one pass over the data."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltjax.kernel.arithmetic import joint_sums
from tiltjax.kernel.program import Program, cast
from tiltjax.kernel.schedule import Schedule
from tiltjax.kernel.tiles import Group, Layout, pack, unpack


class Sums(NamedTuple):
    w: Array
    w_squared: Array


class Kernel(eqx.Module):
    """The data of a `Program`, resident on the device. Its methods need x64 on, and return float64."""

    columns: list[Array]
    group_of_tile: Array
    program: Program = eqx.field(static=True)
    layout: Layout = eqx.field(static=True)
    schedule: Schedule = eqx.field(static=True)

    @classmethod
    def build(cls, program: Program, groups: Sequence[Group], schedule: Schedule) -> "Kernel":
        """Each group holds the program's columns. The program's value must be proportional to the column "weight"."""
        layout = Layout.plan(
            [len(group["weight"]) for group in groups], schedule.block_rows, schedule.placement.data_shards
        )
        total, stored = math.prod(layout.shape), []  # type: ignore[var-annotated]
        with jax.enable_x64():
            for start, chunk in layout.chunks(groups, program.column_names):
                computed = program.columns_of_rows(chunk)
                stored = stored or [np.empty((total, *column.shape[1:]), column.dtype) for column in computed]
                for target, column in zip(stored, computed, strict=True):
                    target[start : start + len(column)] = np.asarray(column)[: total - start]
        columns = []
        while stored:
            host = stored.pop(0)
            columns.append(schedule.placement.put(pack(host.reshape(*layout.shape, *host.shape[1:])), is_data=True))
        return cls(columns, schedule.placement.put(layout.group_of_tile), program, layout, schedule)

    def sums(self, params: Mapping[str, Array], square_gradient: bool = False) -> Sums:
        """Per group. The sum of w^2 counts as constant unless `square_gradient`."""
        return _differentiable_sums(False, square_gradient, self, *self.program.constants(params))[0]

    def exact_and_smooth_sums(self, params: Mapping[str, Array]) -> tuple[Sums, Sums]:
        """The exact sums, without gradients, and those with ramps for hard edges, with both gradients."""
        results = _differentiable_sums(self.program.has_edges, True, self, *self.program.constants(params))
        return jax.lax.stop_gradient(results[-1]), results[0]

    def values(self, params: Mapping[str, Array]) -> Array:
        """w for every row, in the layout's shape."""

        def of_block(varying: list[Array], steady: list[Array], columns: list[Array]) -> Array:
            at_sample = partial(self.program.value, varying, steady, smooth=False, on_cpu=self.schedule.on_cpu)
            return jax.vmap(jax.vmap(at_sample))(columns)

        return self._over_blocks(of_block, self.program.constants(params)).reshape(self.layout.shape)

    def _over_blocks(self, function: Callable[..., Array], constants: tuple[list[Array], list[Array]]) -> Array:
        """Results per tile, from a function of the constants and of one block's columns."""

        def of_shard(constants: Any, columns: list[Array]) -> Array:
            def of_block(packed: list[Array]) -> Array:
                return function(*constants, [unpack(column) for column in packed])

            if len(columns[0]) == 1:
                return of_block([column[0] for column in columns])
            results = jax.lax.map(of_block, columns)
            return results.reshape(-1, *results.shape[2:])

        narrow = jax.tree.map(lambda constant: cast(constant, self.program.dtype), constants)
        return self.schedule.placement.over_data(of_shard)(narrow, self.columns)

    def _by_group(self, per_tile: Array) -> Array:
        return jax.ops.segment_sum(per_tile, self.group_of_tile, len(self.layout.sizes), indices_are_sorted=True)

    def _tile_sums(self, varying: list[Array], steady: list[Array], smooth: bool, powers: int) -> tuple[Array, Array]:
        """Per tile: (w, w^2), then the exact pair if `smooth`; and the Jacobians of the first `powers` of these."""
        of_block = partial(_block_sums, self.program, self.schedule.on_cpu, smooth, powers)
        table, count = self._over_blocks(of_block, (varying, steady)).astype(jnp.float64), 4 if smooth else 2
        return table[:, :count], table[:, count:].reshape(len(table), powers, sum(value.size for value in varying))


def _block_sums(
    program: Program,
    on_cpu: bool,
    smooth: bool,
    powers: int,
    varying: list[Array],
    steady: list[Array],
    columns: list[Array],
) -> Array:
    scalars, arrays = ([value for value in varying if (value.ndim == 0) == wanted] for wanted in (True, False))

    def at_sample(scalars: list[Array], arrays: list[Array], row: list[Array], smooth: bool = smooth) -> Array:
        return program.value([*scalars, *arrays], steady, row, smooth, on_cpu)

    def terms_of_row(row: list[Array]) -> list[Array]:
        w, slopes = (
            jax.value_and_grad(at_sample)(scalars, arrays, row) if powers else (at_sample(scalars, arrays, row), [])
        )
        values = [w, at_sample(scalars, arrays, row, False)] if smooth else [w]
        square_slopes = [w * slope for slope in slopes if powers == 2]
        return [*(term for value in values for term in (value, value * value)), *slopes, *square_slopes]

    def array_slopes_of_tile(columns: list[Array]) -> list[list[Array]]:
        # A table's gradient is summed by reverse mode itself: one copy for each row would be far too large.
        w, pull_back = jax.vjp(lambda arrays: jax.vmap(at_sample, (None, None, 0))(scalars, arrays, columns), arrays)
        return [pull_back(cotangent)[0] for cotangent in (jnp.ones_like(w), w)[:powers]]

    parts = list(joint_sums(jax.vmap(jax.vmap(terms_of_row))(columns), on_cpu))
    if arrays and powers:
        for power, slopes in reversed(list(enumerate(jax.vmap(array_slopes_of_tile)(columns), 1))):
            after_scalars = (4 if smooth else 2) + power * len(scalars)
            parts[after_scalars:after_scalars] = slopes
    return jnp.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)


def _as_sums(table: Array) -> list[Sums]:
    return [Sums(table[:, index], table[:, index + 1]) for index in range(0, table.shape[1], 2)]


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _differentiable_sums(
    smooth: bool, square_gradient: bool, kernel: Kernel, varying: list[Array], steady: list[Array]
) -> list[Sums]:
    return _as_sums(kernel._by_group(kernel._tile_sums(varying, steady, smooth, powers=0)[0]))


@_differentiable_sums.defjvp
def _sums_and_tangents(
    smooth: bool, square_gradient: bool, primals: Any, tangents: Any
) -> tuple[list[Sums], list[Sums]]:
    kernel, varying, steady = primals
    table, jacobian = kernel._tile_sums(varying, steady, smooth, powers=2 if square_gradient else 1)
    change = jnp.concatenate([jnp.zeros(0), *(jnp.ravel(tangent) for tangent in tangents[1])])
    # The second Jacobian holds sum(w dw), which is half the change of sum(w^2).
    moved = jnp.einsum("tpk,k->tp", jacobian, change) * np.array([1.0, 2.0])[: jacobian.shape[1]]
    moved = jnp.pad(moved, ((0, 0), (0, table.shape[1] - moved.shape[1])))
    return _as_sums(kernel._by_group(table)), _as_sums(kernel._by_group(moved))
