"""What to run on a cluster, whatever its scheduler."""

import re
import shlex
import sys
from dataclasses import dataclass, field
from pathlib import Path

from tiltjax.errors import TiltjaxError

# How long a job is given to write its checkpoint.
NOTICE_SECONDS = 120


@dataclass(frozen=True)
class Task:
    """One `tiltjax` command, with absolute paths."""

    arguments: tuple[str, ...]

    @property
    def command(self) -> list[str]:
        # -P keeps a stray jax.py or tiltjax/ in the working folder from being imported.
        return [sys.executable, "-P", "-u", "-m", "tiltjax.cli", *self.arguments]

    def __str__(self) -> str:
        return shlex.join(["tiltjax", *self.arguments])


@dataclass(frozen=True)
class Resources:
    """What each task asks for. `extra` holds the scheduler's own options, which win over the others."""

    gpus: int
    cpus: int
    memory_gb: int
    account: str | None = None
    extra: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for key, value in {"account": self.account or "", **self.extra}.items():
            if not re.fullmatch(r"\+?[A-Za-z][\w.-]*", key) or not value.isprintable() or value.endswith("\\"):
                raise TiltjaxError(f"The scheduler option {key!r} = {value!r} must be a plain name and one line.")


@dataclass(frozen=True)
class Plan:
    """The `fits` run side by side. The `comparisons` start once all of them have finished, converged or not."""

    folder: Path
    fits: tuple[Task, ...]
    comparisons: tuple[Task, ...]
    resources: Resources

    @property
    def stages(self) -> dict[str, tuple[Task, ...]]:
        return {name: tasks for name, tasks in (("fit", self.fits), ("compare", self.comparisons)) if tasks}
