"""A result in its run's folder, and what becomes of the checkpoint beside it."""

from collections.abc import Sequence
from pathlib import Path

from tiltjax.errors import DiskFull, TiltjaxError
from tiltjax.files import CHECKPOINT_FILE
from tiltjax.inference.settings import Settings
from tiltjax.results import Result
from tiltjax.results.result import RESULT_FILE

_RESULT_OVERHEAD_BYTES = 300_000


def save_result(result: Result, folder: Path) -> None:
    """Replace the folder's result. On a full disk, the checkpoint makes way if that is sure to be enough."""
    checkpoint = folder / CHECKPOINT_FILE
    try:
        result.save(folder / RESULT_FILE, overwrite=True)
    except DiskFull:
        needed = sum(group.nbytes for group in result.groups.values()) + _RESULT_OVERHEAD_BYTES
        if not checkpoint.exists() or checkpoint.stat().st_size < needed:
            raise
        checkpoint.unlink()
        result.save(folder / RESULT_FILE, overwrite=True)


def release_checkpoint(result: Result, folder: Path) -> None:
    """Delete the checkpoint, unless the run may yet carry on from it."""
    if result.converged:
        (folder / CHECKPOINT_FILE).unlink(missing_ok=True)


def may_go_on(result: Result, max_draws: int | None) -> bool:
    """Whether the same run with this limit would add to the result."""
    return not result.converged and (max_draws or Settings.max_draws) > result.attrs["sampler_settings"]["max_draws"]


def another_run(folder: Path, changed: Sequence[str]) -> TiltjaxError:
    """The error for a saved result that this run must not replace."""
    return TiltjaxError(
        f"{folder / RESULT_FILE} already exists. It is from another run, which differs in: {', '.join(changed)}. "
        "Choose another folder, or pass --overwrite (overwrite=True)."
    )
