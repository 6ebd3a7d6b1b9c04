"""Event names: short and long forms, and choosing events by them."""

import re
from collections.abc import Collection
from functools import lru_cache

from tiltjax.data.checks import listing
from tiltjax.data.event_lists import EVENT_LISTS, LONG_NAMES
from tiltjax.errors import TiltjaxError, unknown_name

Selection = str | Collection[str]

EVENT_NAME = re.compile(r"GW(\d{6})(?:_(\d{6}))?(?!\d)", re.IGNORECASE)


def long_name(name: str) -> str:
    """The name with its time of day, where that is known."""
    return LONG_NAMES.get(name.upper(), name.upper()) if EVENT_NAME.fullmatch(name) else name


@lru_cache(maxsize=4096)
def date_or_name(name: str) -> str:
    """What all the names of one event have in common."""
    return name[:8].upper() if EVENT_NAME.fullmatch(name) else name


def may_be_same(first: str, second: str) -> bool:
    """Whether two names can mean one event."""
    if date_or_name(first) != date_or_name(second):
        return False
    short, long = sorted((long_name(first), long_name(second)), key=len)
    return long.startswith(short)


def matches(name: str, known: Collection[str]) -> list[str]:
    """The known names that `name` can mean."""
    return [name] if name in known else [other for other in known if may_be_same(name, other)]


def resolve(name: str, known: Collection[str]) -> str:
    """The one known event that `name` means."""
    found = matches(name, known)
    if len(found) > 1:
        raise TiltjaxError(f"The event name {name!r} is ambiguous. Choose from: {listing(found)}.")
    if not found:
        raise unknown_name("event or event list", name, [*known, *EVENT_LISTS])
    return found[0]


def members(entry: str, known: Collection[str]) -> list[str]:
    """The known events in a named list, or else the one event that `entry` means."""
    if entry in EVENT_LISTS:
        return [match for name in EVENT_LISTS[entry] for match in matches(name, known)]
    return [resolve(entry, known)]


def select(known: Collection[str], include: Selection | None, exclude: Selection | None) -> list[str]:
    """The known events that are included and not excluded, in their own order. Entries may name event lists."""
    kept, dropped = set(known), set()
    included, excluded = entries(include), entries(exclude)
    if include is not None:
        kept = {name for entry in included for name in _included(entry, known, excluded)}
    wanted = [name for entry in included for name in EVENT_LISTS.get(entry, ())]
    for entry in excluded:
        # A member of an included list may be excluded because its samples are not at hand.
        if matches(entry, known) or not matches(entry, wanted):
            dropped.update(members(entry, known))
    chosen = [name for name in known if name in kept and name not in dropped]
    if not chosen:
        raise TiltjaxError("`include` and `exclude` leave no event." if known else "The source holds no events.")
    return chosen


def entries(selection: Selection | None) -> list[str]:
    if selection is None:
        return []
    return [selection] if isinstance(selection, str) else [str(entry) for entry in selection]


def _included(entry: str, known: Collection[str], excluded: list[str]) -> list[str]:
    if entry not in EVENT_LISTS:
        return [resolve(entry, known)]
    wanted = [name for name in EVENT_LISTS[entry] if not matches(name, excluded)]
    missing = [name for name in wanted if not matches(name, known)]
    if missing:
        raise TiltjaxError(
            f"The event list {entry!r} needs {listing(missing)}, which the source lacks. "
            "Add their samples, or name them in `exclude` to go without."
        )
    return [resolve(name, known) for name in wanted]
