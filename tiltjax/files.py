"""Writing files so that none is ever left half-written under its final name."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from tiltjax.errors import DiskFull, TiltjaxError

CHECKPOINT_FILE = "checkpoint.npz"
UNFINISHED_MARK = ".unfinished"
NETCDF3 = (b"CDF\x01", b"CDF\x02", b"CDF\x05")  # how such a file starts
_partial_files: set[Path] = set()


def remove_partial_files() -> None:
    """For a process that is about to end without finishing its writes."""
    for path in list(_partial_files):
        with suppress(OSError):
            path.unlink()


def cache_directory() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "tiltjax"
    return Path(os.environ.get("TILTJAX_CACHE") or default).expanduser()


def is_writable(folder: Path) -> bool:
    """Whether `folder` can be made and written in. Creates nothing."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(path))
    return existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)


def refuse_existing(path: str | os.PathLike[str], overwrite: bool = False) -> None:
    """Stop if writing to `path` would replace something unasked. Call it before long work, too."""
    if not overwrite and os.path.lexists(path):
        raise TiltjaxError(f"{path} already exists. Choose another path, or pass --overwrite (overwrite=True).")


def write_error(path: Path, error: OSError) -> TiltjaxError:
    """The message for a failed write."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DiskFull(f"Cannot write {path}: the disk is full. Free some space, or write elsewhere.")
    return TiltjaxError(f"Cannot write {path}: {os.strerror(error.errno) if error.errno else error}.")


@contextmanager
def atomic_path(path: str | os.PathLike[str], overwrite: bool = False) -> Iterator[Path]:
    """Yield a hidden path beside `path`, with the same suffix, which becomes `path` if the block succeeds."""
    path = Path(path)
    refuse_existing(path, overwrite)
    temporary = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    _partial_files.add(temporary)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        refuse_existing(path, overwrite)
        temporary.replace(path)
    except OSError as error:
        raise write_error(path, error) from error
    finally:
        with suppress(OSError):
            temporary.unlink()
        _partial_files.discard(temporary)


@contextmanager
def exclusive_use(folder: Path) -> Iterator[None]:
    """Keep other runs out of `folder`, and clear what a killed one left half-written. A thread may nest these."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.resolve() / ".lock", blocking=False, is_singleton=True)
        lock.acquire()
    except Timeout:
        raise TiltjaxError(f"Another run is writing in {folder}. Wait for it, or choose another folder.") from None
    except OSError as error:
        raise write_error(folder, error) from error
    try:
        for partial in folder.glob(".partial-*"):
            partial.unlink()
        yield
    finally:
        lock.release()
