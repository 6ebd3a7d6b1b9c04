"""An object in a process of its own, so that its memory, compile time and JAX settings are its own too."""

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

_held: list[Any] = []


class Worker:
    """Holds `make(*arguments)`, and runs that object's methods."""

    def __init__(self, make: Callable[..., Any], *arguments: Any) -> None:
        start_cold()
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._pool.submit(_make, make, arguments).result()

    def __call__(self, method: str, *arguments: Any) -> Any:
        return self._pool.submit(_call, method, arguments).result()


def start_cold() -> None:
    """Have later processes compile everything anew, and share a GPU."""
    os.environ.update(JAX_ENABLE_COMPILATION_CACHE="false", XLA_PYTHON_CLIENT_PREALLOCATE="false")


def _make(make: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    _held.append(make(*arguments))


def _call(method: str, arguments: tuple[Any, ...]) -> Any:
    return getattr(_held[0], method)(*arguments)
