"""What every reader of events returns."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from tiltjax.data.catalog import Origin
from tiltjax.data.checks import listing
from tiltjax.errors import TiltjaxError


@dataclass(frozen=True)
class Stated:
    """What a file establishes about its prior. A prior that tiltjax cannot rebuild appears as its description."""

    distance_prior: str | None = None
    mass_prior: str | None = None
    other_spin_prior: str | None = None
    max_spin: float | None = None
    cosmology: str | None = None
    doubt: str = ""


@dataclass(frozen=True)
class RawRun:
    """A run's unread table. Unless it is a `plain_table`, a `mass_1` without a frame is in the detector frame."""

    table: Any
    origin: Origin
    stated: Stated = Stated()
    plain_table: bool = False
    equal_weights: bool = False
    log_evidence: float | None = None
    log_noise_evidence: float | None = None


def choose_label(labels: Collection[str], asked: str | Sequence[str] | None, usual: Sequence[str] = ()) -> str:
    """The first of the `asked` labels or waveforms that a file has; unasked, the `usual` one or its only one."""
    preferences = [asked] if isinstance(asked, str) else list(asked or usual)
    if not preferences and len(labels) == 1:
        return next(iter(labels))
    for preference in preferences:
        found = [preference] if preference in labels else [label for label in labels if _waveform(label) == preference]
        if len(found) > 1:
            raise TiltjaxError(f"the label {preference!r} is ambiguous. Set `label` to one of: {listing(found)}.")
        if found:
            return found[0]
    cause = f"there is no label {' or '.join(map(repr, preferences))}" if preferences else "there are several runs"
    raise TiltjaxError(f"{cause}. Set `label`, for this event alone in `overrides`, to one of: {listing(labels, 30)}.")


def _waveform(label: str) -> str:
    """A label without its calibration prefix, such as "C01:", or GWTC-1's suffix."""
    return label.split(":", 1)[-1].removesuffix("_posterior")
