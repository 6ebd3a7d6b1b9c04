"""Where compiled programs are kept between runs. Importing this needs no JAX."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from tiltjax.files import cache_directory, is_writable

_CACHE_BYTES = 2 * 10**9
_LEAST_SECONDS = 0.1


def cache_folder() -> Path:
    return cache_directory() / "compiled"


def cache_settings() -> dict[str, Any]:
    """JAX's settings for our cache, but for those in the environment.

    There are none if that names another cache, or if ours cannot be written.
    """
    if "JAX_COMPILATION_CACHE_DIR" in os.environ or not is_writable(cache_folder()):
        return {}
    settings = {
        "jax_compilation_cache_dir": str(cache_folder()),
        "jax_compilation_cache_max_size": _CACHE_BYTES,
        "jax_persistent_cache_min_compile_time_secs": _LEAST_SECONDS,
    }
    return {name: value for name, value in settings.items() if name.upper() not in os.environ}


def repaired(warning: str) -> bool:
    """Empty our cache if JAX's `warning` says that it is damaged, and tell whether it did.

    JAX writes entries in place and never replaces one, so a full disk or a kill would leave them broken for good.
    """
    is_damage = re.match("Error (reading|writing) persistent compilation cache", warning) and "Timeout" not in warning
    if not is_damage or os.environ.get("JAX_COMPILATION_CACHE_DIR", str(cache_folder())) != str(cache_folder()):
        return False
    for entry in (*cache_folder().glob("*-cache"), *cache_folder().glob("*-atime")):
        with suppress(OSError):
            entry.unlink()
    return True
