"""One stream of compiled work for each core."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import jax

Item = TypeVar("Item")
Output = TypeVar("Output")


def cores() -> int:
    """The cores that this process may use, which a batch system may have limited."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(function: Callable[[Item], Output], items: Iterable[Item], streams: int | None = None) -> list[Output]:
    """Map over threads, with x64 on in each, and fetch the results. JAX releases the interpreter while it computes."""

    def run(item: Item) -> Output:
        with jax.enable_x64():
            return jax.device_get(function(item))

    pool = ThreadPoolExecutor(streams or cores())
    try:
        return list(pool.map(run, items))
    finally:
        pool.shutdown(cancel_futures=True)
