"""`tiltjax run`: one model on one data set."""

import os
from pathlib import Path

import typer

from tiltjax.cli import options
from tiltjax.cli.report import report_after_saving
from tiltjax.errors import TiltjaxError
from tiltjax.files import refuse_existing


def run(
    config: options.ConfigArgument,
    events: options.EventsOption = None,
    injections: options.InjectionsOption = None,
    out: options.OutOption = None,
    seed: options.SeedOption = None,
    overwrite: options.OverwriteOption = False,
) -> None:
    """Fit a model, and write result.nc and report.html.

    A run that does not converge is saved all the same, and exits with status 3.
    """
    from tiltjax.cli.config import load_config

    settings = load_config(config, events, injections, seed)
    folder = settings.out_folder(out)
    for name in ("result.nc", "report.html"):
        refuse_existing(folder / name, overwrite)
    require_writable(folder)
    model = settings.build_model()
    data = settings.load_data()
    likelihood = settings.build_likelihood(model, data)

    from tiltjax.inference.sampling import sample

    result = sample(likelihood, **settings.sampler.keywords()).with_attrs(**settings.record(data))
    result.save(folder / "result.nc", overwrite)
    typer.echo(f"\n{result.summary()}\n\nWrote {folder / 'result.nc'}")
    report_after_saving(result, folder, likelihood, overwrite)
    if not result.converged:
        typer.echo("This run did not converge. Raise max_draws under [sampler], or see the messages above.", err=True)
        raise typer.Exit(options.NOT_CONVERGED)


def require_writable(folder: Path) -> None:
    """Stop now, and not after the work, if nothing can be written in `folder`. Creates nothing."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise TiltjaxError(f"Cannot write in {folder}: {existing} is not a folder that you can write in.")
