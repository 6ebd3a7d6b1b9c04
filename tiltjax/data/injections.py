"""Loading found injections."""

from pathlib import Path
from typing import Any

import h5py

from tiltjax.data.catalog import Injections
from tiltjax.data.checks import culprit
from tiltjax.data.prepared import read_injections
from tiltjax.errors import TiltjaxError


def load_injections(source: Any) -> Injections:
    """Injections from a prepared file or from a table."""
    if isinstance(source, Injections):
        return source
    if not isinstance(source, str | Path):
        return read_injections(source)
    if not Path(source).is_file():
        raise TiltjaxError(f"{source}: no such file.")
    with culprit(source), h5py.File(source) as file:
        return read_injections(file)
