"""The `tiltjax` command."""

import functools
import os
import sys
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import typer

from tiltjax import __version__
from tiltjax.cli.bench import bench
from tiltjax.cli.calibrate import calibrate
from tiltjax.cli.check import check
from tiltjax.cli.compare import compare
from tiltjax.cli.fetch import fetch
from tiltjax.cli.models import models
from tiltjax.cli.prepare import prepare
from tiltjax.cli.report import report
from tiltjax.cli.run import run
from tiltjax.cli.runtime import use_compilation_cache
from tiltjax.cli.simulate import simulate
from tiltjax.cli.submit import submit
from tiltjax.compilation_cache import repaired
from tiltjax.errors import Preempted, TiltjaxError
from tiltjax.signals import exit_now, exit_on_signals, stop_message
from tiltjax.statuses import BAD_INPUT, INTERRUPTED, PREEMPTED

COMMANDS: list[Callable[..., None]] = [
    run,
    compare,
    report,
    check,
    models,
    simulate,
    calibrate,
    fetch,
    prepare,
    bench,
    submit,
]

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"tiltjax {__version__}")
        raise typer.Exit


@app.callback()
def _tiltjax(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Infer the population of merging black holes. Start with: tiltjax run quickstart"""


def _without_tracebacks(command: Callable[..., None]) -> Callable[..., None]:
    """Turn what the user can put right into one message. Anything else is a bug, and keeps its traceback."""

    @functools.wraps(command)
    def guarded(*args: Any, **kwargs: Any) -> None:
        try:
            return command(*args, **kwargs)
        except BrokenPipeError:
            raise
        except (TiltjaxError, OSError) as error:
            if os.environ.get("TILTJAX_DEBUG"):
                raise
            message, status = f"Error: {_explain(error)}", BAD_INPUT
        except Preempted as signal:
            message, status = stop_message(signal), PREEMPTED
        except KeyboardInterrupt:
            message, status = "Interrupted.", INTERRUPTED
        typer.echo(message, err=True)
        raise typer.Exit(status)

    return guarded


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error)


for _command in COMMANDS:
    app.command()(_without_tracebacks(_command))


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    if not repaired(str(message)):
        print(f"Warning: {message}", file=sys.stderr)


def main() -> None:
    exit_on_signals()
    warnings.showwarning = _show_warning
    use_compilation_cache()
    try:
        app(prog_name="tiltjax")
    except SystemExit as stop:
        if stop.code in (PREEMPTED, INTERRUPTED, BAD_INPUT):
            # Threads that still compile, or wait for other processes, must not hold up the exit.
            exit_now(stop.code)
        raise
