"""A comparison's folder: a result for each finished model, and a checkpoint for the one at work."""

import re
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tiltjax.errors import TiltjaxError
from tiltjax.files import CHECKPOINT_FILE
from tiltjax.inference.checkpoint import changed_keys, is_writer
from tiltjax.inference.goal import Goal
from tiltjax.inference.likelihood import Likelihood
from tiltjax.results import Result, load_result
from tiltjax.results.result import RESULT_FILE

_DRAWS_TO_CHECK = 200


@dataclass(frozen=True)
class Store:
    """Without a `folder`, nothing is kept. `attrs` are added to each result that is saved."""

    folder: Path | None
    overwrite: bool
    attrs: Mapping[str, Any]

    def folder_of(self, name: str) -> Path | None:
        """A name that is no safe file name gets a checksum in place of what it loses."""
        safe = re.sub(r"[^A-Za-z0-9_+-]", "_", name)[:80]
        return self.folder and self.folder / (safe if safe == name else f"{safe}-{zlib.crc32(name.encode()):08x}")

    def finished(self, likelihood: Likelihood, identity: Mapping[str, Any], error: float, goal: Goal) -> Result | None:
        """The saved result of this run, or of one that was asked to be more precise, if there is one."""
        folder = self.folder_of(likelihood.model.name)
        if folder is None or not (folder / RESULT_FILE).exists():
            return None
        result = load_result(folder)
        changed = changed_keys(result.attrs.get("identity", {}), identity)
        if not changed:
            values = result.sample_stats["log_likelihood"].values.ravel()[result.rows(_DRAWS_TO_CHECK)]
            changes = {
                "the model's code": not likelihood.gives(result.draws(_DRAWS_TO_CHECK), values),
                "max_draws": not result.converged and result.attrs["sampler_settings"]["max_draws"] != goal.max_draws,
                "the error to reach, which is smaller for the reference": result.attrs["error_goal"] > error,
            }
            changed = [what for what, differs in changes.items() if differs]
        if changed and not self.overwrite:
            raise TiltjaxError(
                f"{folder / RESULT_FILE} is from another run, which differs in: {', '.join(changed)}. Choose another "
                "folder, or pass --overwrite (overwrite=True)."
            )
        return None if changed else result

    def save(self, name: str, result: Result) -> Result:
        """Only for a result that `finished` has let through."""
        result, folder = result.with_attrs(**self.attrs), self.folder_of(name)
        if folder is not None and is_writer():
            result.save(folder / RESULT_FILE, overwrite=True)
            (folder / CHECKPOINT_FILE).unlink(missing_ok=True)
        return result


def require_distinct(names: Iterable[str]) -> None:
    """Some file systems do not tell upper from lower case."""
    seen: set[str] = set()
    for name in names:
        if name.lower() in seen:
            raise TiltjaxError(f"Two models are called {name!r}. Give each a name of its own, with model.named(name).")
        seen.add(name.lower())
