"""bilby results, in JSON or HDF5."""

import json
from typing import Any

from tiltjax.data.catalog import Origin
from tiltjax.data.readers.bilby_priors import stated_priors
from tiltjax.data.readers.raw import RawRun
from tiltjax.data.settings import ReadSettings
from tiltjax.data.tables import entry, finite_or_none, scalar


def labels(file: Any) -> list[str]:
    return [str(scalar(file.get("label")) or "posterior")] if "posterior" in file else []


def read(file: Any, source: str, settings: ReadSettings) -> RawRun:
    """A result holds one run, so `label` has nothing to choose."""
    priors = file.get("priors")
    if isinstance(text := scalar(priors), str) and text.startswith("{"):
        priors = json.loads(text)
    return RawRun(
        entry(file, "posterior/content") or file["posterior"],
        Origin(source, labels(file)[0]),
        stated_priors(entry(priors, "content") or priors),
        log_evidence=finite_or_none(file.get("log_evidence")),
        log_noise_evidence=finite_or_none(file.get("log_noise_evidence")),
    )
