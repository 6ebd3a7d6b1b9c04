"""Compiled work at many points, on every core or device."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import jax
import numpy as np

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


def map_points[Output](
    function: Callable[[Any, Any], Output],
    shared: Any,
    points: Any,
    schedule: Schedule,
    batch: int | None = None,
    first: tuple[Callable[[Any, Any], Any], Any] | None = None,
) -> Output:
    """`function(shared, point)` along the first axis of the pytree `points`, as NumPy arrays.

    Each device takes `batch` points a call, so that any number of points needs one compilation. `first` is a cheap
    function with its shared argument, compiled apart, through which the points pass before. It takes the schedule's
    `cheap_batch`, whatever the `batch` is.
    """
    size, step = len(jax.tree.leaves(points)[0]), (batch or schedule.batch) * schedule.placement.point_shards
    width = schedule.cheap_batch * schedule.placement.point_shards if first else step
    before = (
        partial(compile_map(*first, points, schedule, schedule.cheap_batch), first[1]) if first else lambda each: each
    )

    def inputs(start: int) -> Any:
        rows = np.minimum(np.arange(start, start + width), size - 1)
        return before(jax.tree.map(lambda array: array[rows], points))

    with jax.enable_x64():
        example = inputs(0)
    compiled = _compiled(function, shared, example, schedule, step)
    parts = in_parallel(
        lambda start: compiled(shared, inputs(start) if start else example), range(0, size, step), streams_of(schedule)
    )
    return jax.tree.map(lambda *part: np.concatenate(part)[:size], *parts)


def compile_map(
    function: Callable[[Any, Any], Any], shared: Any, points: Any, schedule: Schedule, batch: int | None = None
) -> Callable[[Any, Any], Any]:
    """One call of `map_points`, compiled ahead of its use."""
    rows = np.zeros((batch or schedule.batch) * schedule.placement.point_shards, int)
    return _compiled(function, shared, jax.tree.map(lambda array: array[rows], points), schedule, len(rows))


def _compiled(function: Callable[[Any, Any], Any], shared: Any, example: Any, schedule: Schedule, count: int) -> Any:
    """Compiled once here, and not by each thread that calls it."""
    mapped = batched(function, schedule, count)
    with jax.enable_x64():
        mapped.lower(shared, example).compile()
    return mapped


@cache
def batched(function: Callable[[Any, Any], Any], schedule: Schedule, count: int) -> Any:
    """A function of the shared argument and some points, of which it takes the first `count`."""

    def on_one_device(shared: Any, points: Any) -> Any:
        return schedule.over_points(partial(function, shared))(points)

    def on_all(shared: Any, points: Any) -> Any:
        return schedule.placement.over_points(on_one_device)(shared, jax.tree.map(lambda array: array[:count], points))

    return jax.jit(on_all, compiler_options=schedule.stream_options)
