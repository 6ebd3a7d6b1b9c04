"""Which observing run a time or an event belongs to."""

from datetime import datetime, timedelta

import numpy as np

from tiltjax.data.names import EVENT_NAME

# GPS seconds.
RUNS: dict[str, tuple[int, int]] = {
    "O1": (1126051217, 1137254417),
    "O2": (1164556817, 1187733618),
    "O3a": (1238166018, 1253977218),
    "O3b": (1256655618, 1269363618),
    "O4a": (1368975618, 1389456018),
    "O4b": (1396969218, 1422118818),
}
THROUGH_O3 = ("O1", "O2", "O3a", "O3b")

# An event's run is read from its date alone.
_DATES = {
    run: tuple(f"{datetime(1980, 1, 6) + timedelta(seconds=gps):%y%m%d}" for gps in span) for run, span in RUNS.items()
}


def runs_at(gps_times: np.ndarray) -> tuple[str, ...]:
    """The runs in which any of these times fall."""
    return tuple(run for run, (start, end) in RUNS.items() if np.any((gps_times >= start) & (gps_times <= end)))


def run_of_event(name: str) -> str | None:
    """The run of an event with an LVK name, "no known run" if it falls in none, and None for other names."""
    match = EVENT_NAME.fullmatch(name)
    if match is None:
        return None
    return next((run for run, (start, end) in _DATES.items() if start <= match[1] <= end), "no known run")
