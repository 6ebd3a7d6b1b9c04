"""Objects that a config names as `file.py:name`."""

import sys
import traceback
import types
import zlib
from functools import cache
from pathlib import Path
from typing import Any

from tiltjax.errors import TiltjaxError, unknown_name


def names_code(reference: str) -> bool:
    return ":" in reference or reference.endswith(".py")


def load_object(reference: str, base: Path) -> Any:
    """Run the file, once, and return what it calls `name`."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py"):
        raise TiltjaxError(f"Write {reference!r} as file.py:name, where name is a function or a tj.Model in that file.")
    path = (base / Path(file).expanduser()).resolve()
    if not path.is_file():
        raise TiltjaxError(f"There is no file {path}. Paths in a config are relative to the config.")
    names = vars(_run(path, path.read_bytes()))
    if name not in names:
        public = [key for key, value in names.items() if key[0] != "_" and not isinstance(value, types.ModuleType)]
        raise TiltjaxError(f"{path}: {unknown_name('name', name, public)}")
    return names[name]


@cache
def _run(path: Path, source: bytes) -> types.ModuleType:
    module = types.ModuleType(f"tiltjax_user_{zlib.crc32(bytes(path)):x}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    # As for a script, files beside it can be imported.
    sys.path.append(str(path.parent))
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        line = lines[-1] if lines else getattr(error, "lineno", "?")
        raise TiltjaxError(f"{path}, line {line}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(str(path.parent))
    return module
