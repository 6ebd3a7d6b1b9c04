"""The errors that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class TiltjaxError(ValueError):
    """Bad input. The message names the culprit and the fix; the command line prints it without a traceback."""


class Preempted(KeyboardInterrupt):
    """A batch system asked the run to stop. Its checkpoint is saved, and the same call resumes it."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> TiltjaxError:
    """The error for a misspelt name, which suggests the nearest known one."""
    by_lower_case = {choice.lower(): choice for choice in known}
    nearest = get_close_matches(str(name).lower(), by_lower_case, n=1)
    if nearest:
        return TiltjaxError(f"Unknown {kind} {name!r}. Did you mean {by_lower_case[nearest[0]]!r}?")
    return TiltjaxError(f"Unknown {kind} {name!r}. Choose from: {', '.join(by_lower_case.values()) or 'none'}.")
