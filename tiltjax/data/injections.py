"""Loading found injections."""

import os
from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tiltjax.data.catalog import Campaign, Injections
from tiltjax.data.checks import checked_columns, culprit, listing, positive_number, require, required_columns
from tiltjax.data.event_lists import LIST_FAR_THRESHOLD
from tiltjax.data.names import EVENT_NAME
from tiltjax.data.opening import find_files, open_data
from tiltjax.data.pairing import known_campaign, waived_checks
from tiltjax.data.prepared import read_campaign
from tiltjax.data.readers import injection_releases
from tiltjax.data.readers.text import TextTable
from tiltjax.data.rebuild import require_no_spin
from tiltjax.data.tables import entry, spellings, take
from tiltjax.data.zero_spin import by_kind
from tiltjax.errors import TiltjaxError

_DEFAULT_THRESHOLDS = {"far_threshold": LIST_FAR_THRESHOLD, "snr_threshold": 10.0}
_TOTALS = ("total_generated", "analysis_time")
_WEIGHTS = ("weights", "mixture_weight")
_COLUMNS = (*required_columns(), *_TOTALS, *_WEIGHTS)
_LONGEST_TIME = 1e4  # years; anything above is in seconds


def load_injections(
    source: Any,
    *,
    far_threshold: float | None = None,
    snr_threshold: float | None = None,
    zero_spin: Any = None,
    allow_mismatch: bool | str | Collection[str] = False,
) -> Injections:
    """Found injections, from files as released, prepared files or tables.

    Parameters
    ----------
    source
        A path, a table, `Injections`, or a glob or list of campaigns for separate observing runs, which are joined.
        A table has the seven columns, `prior`, `total_generated` and `analysis_time` (years).
    far_threshold, snr_threshold
        An injection in a release is found below this false-alarm rate in any search (default 1 per year) or, in O1
        and O2, above this semi-analytic signal-to-noise ratio (default 10).
    zero_spin
        Injections in which neither hole spins, or a source for each kind: "both", "primary", "secondary".
    allow_mismatch
        Differences from the events or the model that are meant: "runs", "threshold", "support", or true for all.
    """
    given = {"far_threshold": far_threshold, "snr_threshold": snr_threshold}
    thresholds = {name: positive_number(name, value) for name, value in given.items() if value is not None}
    waived = waived_checks(allow_mismatch)
    injections = _joined(list(_campaigns(source, thresholds)))
    if zero_spin is not None:
        added = {kind: _joined(list(_campaigns(other, {}, kind))) for kind, other in by_kind(zero_spin).items()}
        injections = replace(injections, zero_spin={**injections.zero_spin, **added})
    return replace(injections, allow_mismatch=waived) if waived else injections


def _campaigns(source: Any, thresholds: Mapping[str, float], kind: str | None = None) -> Iterator[Injections]:
    if isinstance(source, list | tuple):
        for item in source:
            yield from _campaigns(item, thresholds, kind)
    elif isinstance(source, str | os.PathLike):
        for path in find_files(source):
            yield _read_file(path, thresholds, kind)
    else:
        with culprit("Injections"):
            injections = source if isinstance(source, Injections) else _read_table(source, kind)
            require_no_spin(injections.columns, {name: name for name in injections.columns}, kind)
            _require_thresholds(injections, thresholds)
        yield injections


def _read_file(path: Path, thresholds: Mapping[str, float], kind: str | None) -> Injections:
    with open_data(path, "injections") as file:
        if hasattr(file, "attrs") and injection_releases.recognises(file):
            if kind:
                raise TiltjaxError("releases hold no zero-spin injections. Give those as a table or a prepared file.")
            return injection_releases.read(file, path.name, **{**_DEFAULT_THRESHOLDS, **thresholds})
        injections = _read_table(TextTable(file, _COLUMNS) if isinstance(file, str) else file, kind)
        _require_thresholds(injections, thresholds)
        return injections


def _read_table(table: Any, kind: str | None) -> Injections:
    names, attributes = spellings(table, _COLUMNS), getattr(table, "attrs", {})
    if any(EVENT_NAME.fullmatch(name) for name in names):
        raise TiltjaxError("this file holds events, not injections.")
    require([*names, *attributes], [*required_columns(kind), *_TOTALS])
    require_no_spin(table, names, kind)
    stored = ChainMap(take(table, {name: names[name] for name in _COLUMNS if name in names}), attributes)
    columns = checked_columns(stored, kind)
    if weights := [name for name in _WEIGHTS if name in names and np.any(np.asarray(stored[name]) != 1)]:
        raise TiltjaxError(
            f"column {weights[0]!r} may or may not be part of `prior`. Divide `prior` by it if not, and remove it."
        )
    generated, time = (positive_number(name, np.unique(stored[name])) for name in _TOTALS)
    if generated < len(columns["prior"]):
        raise TiltjaxError(f"`total_generated` is {generated:g}, fewer than were found. It counts missed ones too.")
    if time > _LONGEST_TIME:
        raise TiltjaxError(f"`analysis_time` is {time:g}. It must be in years, not seconds.")
    zero_spin = {}
    for other, campaign in (entry(table, "zero_spin") or {}).items():
        with culprit(f"zero_spin/{other}"):
            zero_spin[other] = _read_table(campaign, other)
    return Injections(columns, generated, time, zero_spin, read_campaign(attributes))


def _require_thresholds(injections: Injections, thresholds: Mapping[str, float]) -> None:
    for name, value in thresholds.items():
        if value != getattr(known_campaign(injections), name):
            raise TiltjaxError(
                f"these injections are already selected, so `{name}` cannot apply. Use the release file."
            )


def _joined(parts: list[Injections]) -> Injections:
    """Campaigns for separate runs as one, whose sensitive volume-time is the sum of theirs."""
    if len(parts) == 1:
        return parts[0]
    campaign = _joined_campaign(parts)
    generated, time = sum(part.total_generated for part in parts), sum(part.analysis_time for part in parts)
    columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
    oversampling = [(part.total_generated / generated) / (part.analysis_time / time) for part in parts]
    columns["prior"] = columns["prior"] * np.repeat(oversampling, [len(part) for part in parts])
    zero_spin = {kind: _joined([part.zero_spin[kind] for part in parts]) for kind in parts[0].zero_spin}
    return Injections(columns, generated, time, zero_spin, campaign)


def _joined_campaign(parts: list[Injections]) -> Campaign:
    if not parts:
        raise TiltjaxError("The list of injection sets is empty.")
    campaigns = [known_campaign(part) for part in parts]
    runs = [run for campaign in campaigns for run in campaign.runs]
    if twice := sorted({run for run in runs if runs.count(run) > 1}):
        raise TiltjaxError(f"Several injection sets cover {listing(twice)}, which would count twice. Keep one.")
    if len({(len(part), float(part.columns["prior"].sum())) for part in parts}) < len(parts):
        raise TiltjaxError("One injection set is given twice. Keep one.")
    if len({frozenset(part.zero_spin) for part in parts}) > 1:
        raise TiltjaxError("Only some of the injection sets have zero-spin injections. All need them, or none.")
    far = {campaign.far_threshold for campaign in campaigns}
    if len(far - {None}) > 1:
        raise TiltjaxError("The injection sets were found at different false-alarm rates. Prepare all with one.")
    return Campaign(
        " + ".join(campaign.source for campaign in campaigns if campaign.source) or None,
        tuple(sorted(runs)) if all(campaign.runs for campaign in campaigns) else (),
        far.pop() if len(far) == 1 else None,
        next((campaign.snr_threshold for campaign in campaigns if campaign.snr_threshold), None),
    )
