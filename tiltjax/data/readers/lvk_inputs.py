"""The `_samples.hdf5` file of the LVK's GWTC-3 population analysis: its exact inputs, as (event, sample) arrays."""

import re
from typing import Any

from tiltjax.data.checks import require, required_columns
from tiltjax.data.event_lists import EVENT_LISTS
from tiltjax.data.names import matches
from tiltjax.data.tables import entry, scalar

# O3 events appear under their superevent ids. On most days the date alone identifies the event.
_SAME_DAY = {
    "S190413i": "GW190413_052954",
    "S190413ac": "GW190413_134308",
    "S190521g": "GW190521_030229",
    "S190521r": "GW190521_074359",
    "S190828j": "GW190828_063405",
    "S190828l": "GW190828_065509",
}


def recognises(file: Any) -> bool:
    return entry(file, "original/prior") is not None and "names" in file


def event_names(file: Any) -> list[str]:
    stored = file["names"].attrs
    return [_event_name(scalar(stored[f"i{index}"])) for index in range(len(file["original/prior"]))]


def table(file: Any, name: str) -> dict[str, Any]:
    require(file["original"], required_columns())
    index = event_names(file).index(name)
    return {column: file["original"][column][index] for column in required_columns()}


def _event_name(name: str) -> str:
    if name in _SAME_DAY:
        return _SAME_DAY[name]
    date = re.fullmatch(r"S(\d{6})[a-z]+", name)
    found = matches(f"GW{date[1]}", EVENT_LISTS["gwtc3"]) if date else []
    return found[0] if len(found) == 1 else name
