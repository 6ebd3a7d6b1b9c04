"""Compiled work at many points, on every core or device."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltjax.kernel.arithmetic import IN_BOUNDS
from tiltjax.kernel.schedule import Schedule


def cores() -> int:
    """The cores that this process may use, which a batch system may have limited."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel[Item, Output](
    function: Callable[[Item], Output], items: Iterable[Item], streams: int | None = None
) -> list[Output]:
    """Map over threads, with x64 on in each, and fetch the results. JAX releases the interpreter while it computes."""

    def run(item: Item) -> Output:
        with jax.enable_x64():
            return jax.device_get(function(item))

    pool = ThreadPoolExecutor(streams or cores())
    try:
        return list(pool.map(run, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def streams_of(schedule: Schedule) -> int:
    """One for each core. Devices that talk to each other must all get their calls in one order."""
    return cores() if schedule.on_cpu and len(schedule.placement.devices) == 1 else 1


class Stage(NamedTuple):
    """`function(shared, point)` as a compiled program of its own. A CPU takes points in turn, unless `at_once`."""

    function: Callable[[Any, Any], Any]
    shared: Any
    at_once: bool = False


def map_points(stages: Sequence[Stage], points: Any, schedule: Schedule, batch: int | None = None) -> Any:
    """Pass each point, along the first axis of the pytree `points`, through the stages. The results are NumPy arrays.

    Each device takes `batch` points a call, so that any number of points needs one compilation.
    """
    size, width = len(jax.tree.leaves(points)[0]), (batch or schedule.batch) * schedule.placement.point_shards
    streams = streams_of(schedule)
    parts = np.array_split(np.arange(size), min(streams * math.ceil(size / (streams * width)), size))

    def start(rows: np.ndarray) -> Any:
        values, is_wanted = _padded(points, rows, width)
        for function, shared, at_once in stages:
            values = batched(function, schedule, at_once)(shared, values, is_wanted)
        return values

    # The first call starts alone, so that no two threads compile the same program.
    with jax.enable_x64():
        first = start(parts[0])
    results = in_parallel(lambda rows: start(rows) if rows[0] else first, parts, streams)
    return jax.tree.map(
        lambda *pieces: np.concatenate([piece[: len(rows)] for piece, rows in zip(pieces, parts, strict=True)]),
        *results,
    )


def compile_map(stage: Stage, points: Any, schedule: Schedule, batch: int) -> None:
    """Compile `map_points` for one stage ahead of its use."""
    example = _padded(points, np.arange(1), batch * schedule.placement.point_shards)
    with jax.enable_x64():
        batched(stage.function, schedule, stage.at_once).lower(stage.shared, *example).compile()


def _padded(points: Any, rows: np.ndarray, width: int) -> tuple[Any, np.ndarray]:
    return jax.tree.map(itemgetter(np.resize(rows, width)), points), np.arange(width) < len(rows)


@cache
def batched(function: Callable[[Any, Any], Any], schedule: Schedule, at_once: bool) -> Any:
    """A function of the shared argument, some points, and a mask of the first few, whose results are wanted."""

    def on_one_device(shared: Any, part: tuple[Any, Array]) -> Any:
        if at_once or not schedule.on_cpu:
            return jax.vmap(partial(function, shared))(part[0])
        return _in_turn(partial(jax.jit(function), shared), *part)

    def on_all(shared: Any, points: Any, is_wanted: Array) -> Any:
        return schedule.placement.over_points(on_one_device)(shared, (points, is_wanted))

    return jax.jit(on_all, compiler_options=schedule.stream_options)


def _in_turn(function: Callable[[Any], Any], points: Any, is_wanted: Array) -> Any:
    """Like `jax.lax.map`, but padding costs no time."""

    def at(index: Any) -> Any:
        return function(jax.tree.map(lambda array: array.at[index].get(**IN_BOUNDS), points))

    def fill(index: Array, results: Any) -> Any:
        return jax.tree.map(
            partial(jax.lax.dynamic_update_index_in_dim, index=index, axis=0, allow_negative_indices=False),
            results,
            at(index),
        )

    empty = jax.tree.map(lambda each: jnp.zeros((len(is_wanted), *each.shape), each.dtype), jax.eval_shape(at, 0))
    return jax.lax.fori_loop(0, is_wanted.sum(), fill, empty)
