"""Settings of the whole process that hold while tiltjax works, and are then put back as they were."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import jax
from jax.experimental.compilation_cache.compilation_cache import reset_cache
from threadpoolctl import threadpool_limits

from tiltjax.compilation_cache import cache_settings, repaired

_lock, _restore, _users = threading.Lock(), ExitStack(), 0


@contextmanager
def borrowed_settings() -> Iterator[None]:
    """One BLAS thread, and our compilation cache unless the user has one. Blocks may nest, and overlap in threads.

    Our own threads fill the cores. BLAS's would spin beside them, and slow its small calls up to thirtyfold.
    """
    global _users
    with _lock:
        if not _users:
            _restore.enter_context(threadpool_limits(1, "blas"))
            if jax.config.values["jax_compilation_cache_dir"] is None:
                _restore.enter_context(_our_cache())
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _restore.close()


@contextmanager
def _our_cache() -> Iterator[None]:
    def configure(settings: dict[str, Any]) -> None:
        for name, value in settings.items():
            jax.config.update(name, value)
        reset_cache()

    def show_unless_repaired(message: Warning | str, *details: Any, **more: Any) -> None:
        if not repaired(str(message)):
            show(message, *details, **more)

    ours, show = cache_settings(), warnings.showwarning
    before = {name: jax.config.values[name] for name in ours}
    configure(ours)
    warnings.showwarning = show_unless_repaired
    try:
        yield
    finally:
        warnings.showwarning = show
        configure(before)
