"""The sums of w and w^2 over each group, and their gradients, in one pass over the data."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltjax.kernel.arithmetic import IN_BOUNDS, joint_sums, sums_by_index
from tiltjax.kernel.program import Constants, Program, Variant, cast
from tiltjax.kernel.schedule import Schedule
from tiltjax.kernel.tiles import WEIGHT, Group, Layout, pack, unpack

Statistics = Callable[[Array, Any], tuple[list[Array], Any]]

_FEWEST_BLOCKS_FOR_HINTS = 6


class Sums(NamedTuple):
    w: Array
    w_squared: Array


class Kernel(eqx.Module):
    """The data of a `Program`, resident on the device. Its methods take that program's constants, and need x64 on."""

    columns: list[Array]
    group_of_tile: Array
    slots: Array  # where each row lies among the `values`, for all groups end to end
    program: Program = eqx.field(static=True)
    layout: Layout = eqx.field(static=True)
    schedule: Schedule = eqx.field(static=True)

    @classmethod
    def build(
        cls, program: Program, groups: Sequence[Group], schedule: Schedule, rank: Callable[[Group], Any] | None = None
    ) -> "Kernel":
        """Each group holds the program's columns. The program's value must be proportional to the column "weight".

        The program's hints should hold for all rows above some `rank`.
        """
        sizes, put = [len(group[WEIGHT]) for group in groups], schedule.placement.put
        layout = Layout.plan(sizes, schedule.block_rows, schedule.placement.data_shards)
        tiles = layout.arranged(list(map(rank, groups)) if rank and _takes_hints(program, layout, schedule) else None)
        total, stored = math.prod(layout.shape), []  # type: ignore[var-annotated]
        with jax.enable_x64():
            for start, chunk in tiles.chunks(groups, program.column_names):
                computed = program.columns_of_rows(chunk)
                stored = stored or [np.empty((total, *column.shape[1:]), column.dtype) for column in computed]
                for target, column in zip(stored, computed, strict=True):
                    target[start : start + len(column)] = np.asarray(column)[: total - start]
        columns = []
        while stored:
            host = stored.pop(0)
            columns.append(put(pack(host.reshape(*layout.shape, *host.shape[1:])), is_data=True))
        return cls(columns, put(tiles.groups), put(tiles.slots(sizes)), program, layout, schedule)

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """`values` on the host, as one array for each group with its rows in their own order."""
        return np.split(values.reshape(-1)[np.asarray(self.slots)], np.cumsum(self.layout.sizes[:-1], dtype=int))

    def sums(self, constants: Constants, square_gradient: bool = False) -> Sums:
        """Per group. The sum of w^2 counts as constant unless `square_gradient`."""
        return _differentiable_sums(False, square_gradient, self, *constants)[0]

    def exact_and_smooth_sums(self, constants: Constants) -> tuple[Sums, Sums]:
        """The exact sums, without gradients, and those with ramps for hard edges, with both gradients."""
        results = _differentiable_sums(self.program.has_edges, True, self, *constants)
        return jax.lax.stop_gradient(results[-1]), results[0]

    def values(self, constants: Constants, smooth: bool | Array = False) -> Array:
        """w for every row, in the layout's shape."""

        def of_block(variant: Variant, constants: Constants, columns: list[Array], _: Any) -> Array:
            return jax.vmap(jax.vmap(partial(self.program.value, constants, variant=variant)))(columns)

        return self._over_blocks(of_block, smooth, constants).reshape(self.layout.shape)

    def statistics(self, function: Statistics, data: Any, constants: Constants, smooth: bool | Array = False) -> Any:
        """`function(values, data)`, for what sums cannot give. It returns a list of scalars, and anything else.

        Only the scalars have gradients. Those take a second pass, in which each row counts by its effect on them.
        With `smooth`, ramps stand in for hard edges. If it is an array, the gradients follow the ramps either way.
        """
        choice = smooth if isinstance(smooth, Array) and self.program.has_edges else None
        return _differentiable_statistics(function, smooth is not False, self, (data, choice), *constants)

    def _over_blocks(
        self,
        function: Callable[..., Any],
        smooth: Any,
        constants: Constants,
        *shared: Any,
        factors: Sequence[Array] = (),
    ) -> Any:
        """Results per tile, from `function(variant, constants, a block's columns, its factors, *shared)`."""
        on_cpu = self.schedule.on_cpu

        def of_shard(arguments: Any, blocks: Any) -> Any:
            def of_block(usual: bool, index: Any) -> Any:
                columns, given = jax.tree.map(lambda array: array.at[index].get(**IN_BOUNDS), blocks)
                variant = Variant(on_cpu, smooth, usual)
                return function(variant, arguments[0], [unpack(column) for column in columns], given, *arguments[1])

            count, general = len(blocks[0][0]), partial(of_block, False)
            if count == 1:
                return general(0)
            indices = np.arange(count, dtype=np.int32)
            if _takes_hints(self.program, self.layout, self.schedule):
                is_usual = _usual_blocks(self.program, arguments[0], blocks[0])
                results = jax.lax.map(
                    lambda each: jax.lax.cond(each[0], partial(of_block, True), general, each[1]), (is_usual, indices)
                )
            else:
                # A gradient keeps a few numbers for each row and look-up. A GPU's whole batch would outgrow the budget.
                results = jax.lax.map(general if on_cpu else jax.checkpoint(general), indices)
            return jax.tree.map(lambda result: jax.lax.collapse(result, 0, 2), results)

        narrow = jax.tree.map(lambda constant: cast(constant, self.program.dtype), constants)
        # XLA would fuse the making of these into a lone block's loop, and then fail to vectorise that.
        narrow, factors = jax.lax.optimization_barrier((narrow, list(factors)))
        return self.schedule.placement.over_data(of_shard)((narrow, shared), (self.columns, factors))

    def _by_group(self, per_tile: Array) -> Array:
        return jax.ops.segment_sum(per_tile, self.group_of_tile, len(self.layout.sizes))

    def _tile_sums(
        self,
        constants: Constants,
        smooth: bool,
        powers: int,
        tangents: Sequence[Array] = (),
        factors: Sequence[Array] = (),
    ) -> tuple[Array, Array]:
        """Per tile: the sums of w and w^2, then the exact pair if `smooth`; and some sums of factor * dw.

        dw is the change that `tangents` of the varying constants make. The factors are the first `powers` of 1 and w,
        or else `factors`, which take the place of the first result too.
        """
        first_table, count = self.program.first_table, 0 if factors else 4 if smooth else 2
        of_block = partial(_block_sums, self.program, powers)
        table, by_lookups = self._over_blocks(of_block, smooth, constants, tangents[first_table:], factors=factors)
        table = table.astype(jnp.float64)
        change = jnp.concatenate([jnp.zeros(0), *map(jnp.ravel, tangents[:first_table])])
        jacobian = table[:, count:].reshape(len(table), len(factors) or powers, len(change))
        return table[:, :count], jnp.einsum("tpk,k->tp", jacobian, change) + sum(by_lookups)


def _takes_hints(program: Program, layout: Layout, schedule: Schedule) -> bool:
    """With few blocks, a second variant would cost more to compile than it saves."""
    return program.has_hints and schedule.on_cpu and layout.shape[0] >= _FEWEST_BLOCKS_FOR_HINTS


def _usual_blocks(program: Program, constants: Constants, columns: list[Array]) -> Array:
    rows = [jax.lax.collapse(unpack(column), 1, 3) for column in columns]
    holds = jax.vmap(jax.vmap(partial(program.conditions, jax.lax.stop_gradient(constants))))(rows)
    # Counting, unlike `all`, vectorises.
    exceptions = joint_sums([jnp.where(each, np.float32(0), np.float32(1)) for each in holds], True)
    return jnp.stack(exceptions).sum(0) == 0


def _block_sums(
    program: Program,
    powers: int,
    variant: Variant,
    constants: Constants,
    columns: list[Array],
    given: list[Array],
    table_changes: Sequence[Array],
) -> tuple[Array, list[Array]]:
    (varying, steady), (on_cpu, smooth, _) = constants, variant
    others, tables = varying[: program.first_table], varying[program.first_table :]
    scalars, arrays = ([value for value in others if (value.ndim == 0) == wanted] for wanted in (True, False))
    zeros = [np.zeros((), program.dtype)] * len(tables)

    def at_sample(
        scalars: list[Array], nudges: list[Any], arrays: list[Array], row: list[Array], smooth: bool = smooth
    ) -> tuple[Array, list[Array]]:
        return program.value_and_indices(
            nudges, ([*scalars, *arrays, *tables], steady), row, variant._replace(smooth=smooth)
        )

    def at_row(row: list[Array]) -> tuple[list[Array], list[Array], list[Array], list[Array]]:
        arguments = (scalars, zeros, arrays, row)
        (w, indices), (slopes, entry_slopes) = (
            jax.value_and_grad(at_sample, (0, 1), has_aux=True)(*arguments)
            if powers or given
            else (at_sample(*arguments), ([], []))
        )
        return [w, at_sample(*arguments, False)[0]] if smooth and not given else [w], slopes, indices, entry_slopes

    def array_slopes_of_tile(columns: list[Array], factors: list[Array]) -> list[list[Array]]:
        # An array's gradient is summed by reverse mode itself: one copy for each row would be far too large.
        pull_back = jax.vjp(lambda arrays: jax.vmap(partial(at_sample, scalars, zeros, arrays))(columns)[0], arrays)[1]
        return [pull_back(factor)[0] for factor in factors]

    values, slopes, indices, entry_slopes = jax.vmap(jax.vmap(at_row))(columns)
    factors = given or [jnp.ones_like(values[0]), values[0]][:powers]
    moments = [] if given else [term for value in values for term in (value, value * value)]
    terms = [*moments, *(factor * slope for factor in factors for slope in slopes)]
    parts = list(joint_sums(terms, on_cpu)) if terms else []
    if arrays and factors:
        for number, sums in reversed(list(enumerate(jax.vmap(array_slopes_of_tile)(columns, factors), 1))):
            after_scalars = len(moments) + number * len(scalars)
            parts[after_scalars:after_scalars] = sums
    by_lookups = []
    for number, index in enumerate(indices if factors else ()):
        here = [lookup for lookup, its_index in enumerate(program.index_of_lookup) if its_index == number]
        changes, slopes = ([each[lookup] for lookup in here] for each in (table_changes, entry_slopes))
        by_lookups.append(_change_through_tables(changes, index, slopes, factors, on_cpu))
    parts.append(jnp.zeros((len(values[0]), 0), program.dtype))
    return jnp.concatenate([part.reshape(len(part), math.prod(part.shape[1:])) for part in parts], axis=1), by_lookups


def _change_through_tables(
    changes: list[Array], index: Array, slopes: list[Array], factors: list[Any], on_cpu: bool
) -> Array:
    """For each tile and factor, the sum(factor dw) that comes from changes of tables that share an index."""
    (tiles, rows), size = index.shape, len(changes[0])
    if size > rows:
        # A Jacobian would outgrow the tile. Reverse mode turns this into one scatter of all rows into one table.
        dw = sum(slope * change.at[index].get(**IN_BOUNDS) for slope, change in zip(slopes, changes, strict=True))
        return jnp.stack([jnp.sum(factor * dw, axis=1) for factor in factors], axis=1)
    jacobian = sums_by_index([factor * slope for factor in factors for slope in slopes], index, size, on_cpu)
    return jnp.stack(jacobian, axis=1).reshape(tiles, len(factors), -1) @ jnp.concatenate(changes)


def _as_sums(table: Array) -> list[Sums]:
    return [Sums(table[:, index], table[:, index + 1]) for index in range(0, table.shape[1], 2)]


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _differentiable_sums(
    smooth: bool, square_gradient: bool, kernel: Kernel, varying: list[Array], steady: list[Array]
) -> list[Sums]:
    return _as_sums(kernel._by_group(kernel._tile_sums((varying, steady), smooth, powers=0)[0]))


@_differentiable_sums.defjvp
def _sums_and_tangents(
    smooth: bool, square_gradient: bool, primals: Any, tangents: Any
) -> tuple[list[Sums], list[Sums]]:
    kernel, powers = primals[0], 2 if square_gradient else 1
    table, moved = kernel._tile_sums(primals[1:], smooth, powers, tangents[1])
    # The second is sum(w dw), which is half the change of sum(w^2).
    moved *= np.array([1.0, 2.0])[:powers]
    moved = jnp.pad(moved, ((0, 0), (0, table.shape[1] - moved.shape[1])))
    return _as_sums(kernel._by_group(table)), _as_sums(kernel._by_group(moved))


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _differentiable_statistics(
    function: Statistics, smooth: bool, kernel: Kernel, data: Any, varying: list[Array], steady: list[Array]
) -> tuple[list[Array], Any]:
    return function(kernel.values((varying, steady), smooth if data[1] is None else data[1]), data[0])


@_differentiable_statistics.defjvp
def _statistics_and_tangents(function: Statistics, smooth: bool, primals: Any, tangents: Any) -> tuple[Any, Any]:
    kernel, (data, choice), *constants = primals
    scalars, pull_back, rest = jax.vjp(lambda w: function(w, data), kernel.values(constants, smooth), has_aux=True)
    if choice is not None:
        scalars, rest = function(kernel.values(constants, choice), data)
    effects = [pull_back(list(unit))[0] for unit in np.eye(len(scalars))]
    moved = kernel._tile_sums(constants, smooth, 0, tangents[2], effects)[1].sum(axis=0)
    return (scalars, rest), (list(moved), jax.tree.map(jnp.zeros_like, rest))
