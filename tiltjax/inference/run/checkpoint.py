"""A record of a run's costly steps. A resumed run takes the same path, and finds those steps done."""

import json
import os
import time
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tiltjax.errors import TiltjaxError
from tiltjax.files import CHECKPOINT_FILE, atomic_path, exclusive_use
from tiltjax.likelihood.estimate import same_log_likelihoods
from tiltjax.signals import stopping_on_signals

_FORMAT = 2


class Checkpoint:
    """Named records of arrays. Without a `path`, nothing is kept."""

    def __init__(self, path: Path | None = None, identity: Mapping[str, Any] | None = None) -> None:
        self._path, self.identity = path, json.loads(json.dumps(identity or {}, default=np.generic.item))
        self._records = self._read(path) if path and path.exists() else {}
        self._period = float(os.environ.get("TILTJAX_CHECKPOINT_SECONDS", 30))
        self._saved_at, self._unsaved = time.monotonic(), False

    def __bool__(self) -> bool:
        """Whether there is anything to resume from."""
        return bool(self._records)

    def step[Record: tuple](self, key: str, kind: type[Record], compute: Callable[[], Record]) -> Record:
        """The record `key`, a named tuple of arrays, computed only if it is not here yet."""
        if (arrays := self.get(key)) is not None:
            return kind(**arrays)
        record = compute()
        self.put(key, record._asdict())  # type: ignore[attr-defined]
        return record

    def get(self, key: str) -> dict[str, np.ndarray] | None:
        return self._records.get(key)

    def put(self, key: str, arrays: Mapping[str, Any]) -> None:
        """Add or replace a record. The file follows when it is due."""
        if self._path is not None:
            self._records[key] = {name: np.asarray(array) for name, array in arrays.items()}
            self._unsaved = True
            if time.monotonic() - self._saved_at >= self._period:
                self.save_if_possible()

    def save(self) -> None:
        if self._path is not None and self._unsaved and is_writer():
            arrays = {f"{key}:{name}": array for key, record in self._records.items() for name, array in record.items()}
            with atomic_path(self._path, overwrite=True) as temporary:
                np.savez(temporary, allow_pickle=False, identity=json.dumps(self.identity), format=_FORMAT, **arrays)
        self._saved_at, self._unsaved = time.monotonic(), False

    def save_if_possible(self) -> None:
        """A run that cannot write its checkpoint can still finish, and its result is much smaller."""
        try:
            self.save()
        except TiltjaxError as error:
            self._saved_at = time.monotonic()
            warnings.warn(f"{error} The run goes on, but cannot be resumed from here.", stacklevel=1)

    def _read(self, path: Path) -> dict[str, dict[str, np.ndarray]]:
        recorded, arrays = _load(path)
        if arrays.pop("format", None) != _FORMAT:
            raise TiltjaxError(
                f"{path} was written by another version of tiltjax, whose sampler took other steps. Finish the run "
                "with that version, or delete the checkpoint to start afresh."
            )
        if changed := changed_keys(recorded, self.identity):
            raise TiltjaxError(
                f"{path} belongs to another run, which differs in: {', '.join(changed)}. Go back to those, choose "
                "another folder, or delete the checkpoint to start afresh."
            )
        records: dict[str, dict[str, np.ndarray]] = {}
        for label, array in arrays.items():
            key, _, name = label.rpartition(":")
            records.setdefault(key, {})[name] = array
        return records


def _load(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A checkpoint's identity, and its arrays."""
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
        return json.loads(str(arrays.pop("identity"))), arrays
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError) as error:
        raise TiltjaxError(f"{path} is damaged, or is not a checkpoint. Delete it to start afresh.") from error


def recorded_identity(folder: Path) -> dict[str, Any]:
    """That of the run whose checkpoint is in `folder`; empty if there is none, or it is damaged."""
    try:
        return _load(folder / CHECKPOINT_FILE)[0]
    except (TiltjaxError, FileNotFoundError):
        return {}


def discard_if_other(folder: Path, identity: Mapping[str, Any]) -> None:
    """Before a result is replaced, delete the checkpoint that it left. One of the run with this `identity` stays."""
    if is_writer() and changed_keys(recorded_identity(folder), identity):
        (folder / CHECKPOINT_FILE).unlink(missing_ok=True)


def changed_keys(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
    """Where two runs' identities differ. Values of ln L may differ by the rounding of another machine."""

    def same(key: str) -> bool:
        if key == "model values":
            return same_log_likelihoods(first.get(key, ()), second.get(key, ()))
        return first.get(key) == second.get(key)

    return [key for key in {**first, **second} if not same(key)]


def is_writer() -> bool:
    """Of several processes, only the first writes."""
    return jax.process_index() == 0


@contextmanager
def open_checkpoint(
    folder: str | os.PathLike[str] | None, identity: Callable[[], Mapping[str, Any]]
) -> Iterator[Checkpoint]:
    """Hold `folder` for this run alone, and save its checkpoint when the block ends or is interrupted."""
    if folder is None:
        yield Checkpoint()
        return
    with ExitStack() as stack:
        if is_writer():
            stack.enter_context(exclusive_use(Path(folder)))
        checkpoint = Checkpoint(Path(folder) / CHECKPOINT_FILE, identity())
        with stopping_on_signals(checkpoint.save):
            yield checkpoint
            checkpoint.save_if_possible()
