"""Readers, sampling priors and downloads. NumPy only."""

from tiltjax.data.catalog import Event, Events, Injections, ZeroSpinRun
from tiltjax.data.event_lists import EVENT_LISTS
from tiltjax.data.events import load_events
from tiltjax.data.fingerprint import fingerprint
from tiltjax.data.injections import load_injections
from tiltjax.data.pairing import check_pairing
from tiltjax.data.prepared import save_events, save_injections

__all__ = [
    "EVENT_LISTS",
    "Event",
    "Events",
    "Injections",
    "ZeroSpinRun",
    "check_pairing",
    "fingerprint",
    "load_events",
    "load_injections",
    "save_events",
    "save_injections",
]
