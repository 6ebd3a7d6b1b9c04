"""The GWTC-1 release: a compound dataset per waveform."""

from typing import Any

from tiltjax.data.catalog import Origin
from tiltjax.data.readers.raw import RawRun, Stated, choose_label
from tiltjax.data.settings import ReadSettings
from tiltjax.data.tables import column_names, is_table


def labels(file: Any) -> list[str]:
    return [
        name
        for name in file
        if name.endswith("_posterior") and is_table(file[name]) and "m1_detector_frame_Msun" in column_names(file[name])
    ]


def read(file: Any, source: str, settings: ReadSettings) -> RawRun:
    label = choose_label(labels(file), settings.label, ["Overall_posterior"])
    return RawRun(file[label], Origin(source, label), Stated("euclidean", "components"), equal_weights=True)
