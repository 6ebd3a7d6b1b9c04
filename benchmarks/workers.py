"""Work in a process of its own, so that its memory, compile time and JAX settings are its own too."""

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

_held: list[Any] = []


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with _cold_process() as process:
        return process.submit(function, *arguments).result()


class Worker:
    """Holds `make(*arguments)`, and runs that object's methods."""

    def __init__(self, make: Callable[..., Any], *arguments: Any) -> None:
        self._process = _cold_process()
        self._process.submit(_make, make, arguments).result()

    def __call__(self, method: str, *arguments: Any) -> Any:
        return self._process.submit(_call, method, arguments).result()


def _cold_process() -> ProcessPoolExecutor:
    """It compiles everything anew, and can share a GPU."""
    os.environ.update(JAX_ENABLE_COMPILATION_CACHE="false", XLA_PYTHON_CLIENT_PREALLOCATE="false")
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _make(make: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    _held.append(make(*arguments))


def _call(method: str, arguments: tuple[Any, ...]) -> Any:
    return getattr(_held[0], method)(*arguments)
