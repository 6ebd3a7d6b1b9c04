"""Loading a catalog of events."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py

from tiltjax.data.catalog import Event, Events
from tiltjax.data.checks import culprit
from tiltjax.data.names import Selection, select
from tiltjax.data.prepared import read_event
from tiltjax.errors import TiltjaxError


def load_events(source: Any, *, include: Selection | None = None, exclude: Selection | None = None) -> Events:
    """Events from a prepared file or from tables by name."""
    if isinstance(source, Events) and include is None and exclude is None:
        return source
    if isinstance(source, Mapping):
        chosen = {name: source[name] for name in select(source, include, exclude)}
        return Events({k: v if isinstance(v, Event) else read_event(k, v) for k, v in chosen.items()})
    if not Path(source).is_file():
        raise TiltjaxError(f"{source}: no such file.")
    with culprit(source), h5py.File(source) as file:
        return load_events(file, include=include, exclude=exclude)
