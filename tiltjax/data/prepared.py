"""The prepared layout."""

from typing import Any

import h5py

from tiltjax.data.catalog import Event, Events, Injections, ZeroSpinRun
from tiltjax.data.checks import checked_columns, culprit, positive_number, require
from tiltjax.files import atomic_path


def save_events(events: Events, path: Any, overwrite: bool = False) -> None:
    with atomic_path(path, overwrite) as temporary, h5py.File(temporary, "w", track_order=True) as file:
        for name, event in events.items():
            file.create_group(name).update(event.columns)
            for kind, run in event.zero_spin.items():
                group = file.create_group(f"{name}/zero_spin/{kind}")
                group.update({**run.columns, "log_evidence_ratio": run.log_evidence_ratio})


def save_injections(injections: Injections, path: Any, overwrite: bool = False) -> None:
    with atomic_path(path, overwrite) as temporary, h5py.File(temporary, "w") as file:
        _write_injections(file, injections)


def _write_injections(group: Any, injections: Injections) -> None:
    group.update(injections.columns)
    group.update(total_generated=injections.total_generated, analysis_time=injections.analysis_time)
    for kind, campaign in injections.zero_spin.items():
        _write_injections(group.create_group(f"zero_spin/{kind}"), campaign)


def read_event(name: str, group: Any) -> Event:
    with culprit(f"event {name}"):
        runs = {
            kind: ZeroSpinRun(checked_columns(run, kind), float(run["log_evidence_ratio"][()]))
            for kind, run in group.get("zero_spin", {}).items()
        }
        return Event(checked_columns(group), runs)


def read_injections(group: Any, kind: str | None = None) -> Injections:
    require(group, ["total_generated", "analysis_time"])
    return Injections(
        checked_columns(group, kind),
        positive_number("total_generated", group["total_generated"]),
        positive_number("analysis_time", group["analysis_time"]),
        {kind: read_injections(campaign, kind) for kind, campaign in group.get("zero_spin", {}).items()},
    )
