"""What a command settles before JAX starts: its compilation cache, and the other processes of a run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tiltjax.compilation_cache import cache_settings
from tiltjax.errors import TiltjaxError
from tiltjax.files import exclusive_use, is_writable


def use_compilation_cache() -> None:
    """For the whole of a command."""
    os.environ.update({name.upper(): str(value) for name, value in cache_settings().items()})


def join_processes() -> None:
    """Join a run over several processes. JAX finds them by itself under Slurm and Open MPI."""
    # JAX's own service would swallow the SIGTERM on which the checkpoint is saved.
    os.environ["JAX_ENABLE_PREEMPTION_SERVICE"] = "false"
    import jax

    try:
        count, index = (
            int(os.environ[name]) if name in os.environ else None for name in ("TILTJAX_PROCESSES", "TILTJAX_PROCESS")
        )
        jax.distributed.initialize(num_processes=count, process_id=index)
    except ValueError as error:
        raise TiltjaxError(
            f"--distributed cannot find the other processes ({error}). Start them with srun or mpirun, or set "
            "JAX_COORDINATOR_ADDRESS, TILTJAX_PROCESSES and TILTJAX_PROCESS in each."
        ) from error


@contextmanager
def holding(folder: Path) -> Iterator[bool]:
    """Keep other runs out of `folder`. Yields whether this process is the one that writes."""
    from tiltjax.inference.run.checkpoint import is_writer

    if is_writer():
        with exclusive_use(folder):
            yield True
    else:
        yield False


def require_writable(folder: Path) -> None:
    """Stop now, and not after the work, if nothing can be written in `folder`."""
    if not is_writable(folder):
        raise TiltjaxError(f"Cannot write in {folder}: it, or what holds it, is not a folder that you can write in.")
