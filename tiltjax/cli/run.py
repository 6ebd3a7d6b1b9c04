"""`tiltjax run`: one model on one data set."""

from pathlib import Path

import typer

from tiltjax.cli import options
from tiltjax.cli.report import report_after_saving
from tiltjax.cli.runtime import holding, join_processes, require_writable
from tiltjax.cluster.statuses import NOT_CONVERGED
from tiltjax.files import CHECKPOINT_FILE, refuse_existing
from tiltjax.signals import stopping_on_signals


@stopping_on_signals()
def run(
    config: options.ConfigArgument,
    events: options.EventsOption = None,
    injections: options.InjectionsOption = None,
    out: options.OutOption = None,
    seed: options.SeedOption = None,
    overwrite: options.OverwriteOption = False,
    device: options.DeviceOption = None,
    distributed: options.DistributedOption = False,
) -> None:
    """Fit a model, and write result.nc and report.html. The same command resumes a run that was stopped.

    A run that does not converge is saved all the same, and exits with status 3.
    """
    from tiltjax.cli.config import load_config

    settings = load_config(config, events, injections, seed)
    folder = settings.out_folder(out)
    result_file, checkpoint = folder / "result.nc", folder / CHECKPOINT_FILE
    saved = not overwrite and _stopped_after_saving(result_file, checkpoint)
    for path in () if saved else (result_file, folder / "report.html"):
        refuse_existing(path, overwrite)
    require_writable(folder)
    if distributed:
        join_processes()
    model = settings.build_model()
    data = settings.load_data()
    likelihood = settings.build_likelihood(model, data, device)

    from tiltjax.inference.sampling import sample

    with holding(folder) as writes:
        result = sample(likelihood, **settings.sampler.keywords(), checkpoint=folder)
        result = result.with_attrs(**settings.record(data))
        if writes:
            # The checkpoint has vouched that a saved result is this run's, perhaps cut short by a lower max_draws.
            result.save(result_file, overwrite or saved)
            typer.echo(f"\n{result.summary()}\n\nWrote {result_file}")
            # The audit would need every process. `tiltjax report` adds it later.
            report_after_saving(result, folder, None if distributed else likelihood, overwrite or saved)
            checkpoint.unlink(missing_ok=True)
    if not result.converged:
        typer.echo("This run did not converge. The messages above say why.", err=True)
        raise typer.Exit(NOT_CONVERGED)


def _stopped_after_saving(result_file: Path, checkpoint: Path) -> bool:
    """The checkpoint goes last, so one that is older than the result belongs to a run that lacks only its report."""
    return result_file.exists() and checkpoint.exists() and checkpoint.stat().st_mtime <= result_file.stat().st_mtime
