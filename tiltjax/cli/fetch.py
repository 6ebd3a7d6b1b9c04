"""`tiltjax fetch`: a public catalog, downloaded and prepared."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tiltjax.cli.prepare import describe_events, describe_injections
from tiltjax.files import cache_directory

if TYPE_CHECKING:
    from tiltjax.data.zenodo import RemoteFile, Zenodo


def fetch(
    catalog: Annotated[str, typer.Argument(help="The catalog: gwtc3.")],
    full: Annotated[
        bool,
        typer.Option("--full", help="Each event's release file (24 GB), not the LVK's own analysis inputs (0.9 GB)."),
    ] = False,
    max_samples: Annotated[int, typer.Option(min=1, help="Keep at most this many samples of each event.")] = 10_000,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the size, and stop.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before downloading.")] = False,
    server: Annotated[str, typer.Option(envvar="TILTJAX_ZENODO", help="Zenodo, or a mirror.")] = "https://zenodo.org",
) -> None:
    """Download a catalog's events and injections into the cache (TILTJAX_CACHE), where configs find them by name."""
    from tiltjax.data import cache, gwtc3
    from tiltjax.data.zenodo import Zenodo, require_space

    prepared = cache.catalog_path(catalog, "events").parent
    directory = cache_directory() / "downloads"
    zenodo = Zenodo(server, notify=typer.echo)
    files = gwtc3.remote_files(zenodo, full)
    left = sum(file.bytes_left(directory) for file in files)
    total = sum(file.size for file in files)
    typer.echo(f"{len(files)} files, {_size(total)}; {_size(left)} still to download into {directory}.")
    if not full:
        typer.echo("These hold the inputs of the LVK's own analysis. For each event's release file, pass --full.")
    if dry_run:
        return
    require_space(files, directory)
    if left and not yes and sys.stdin.isatty():
        typer.confirm("Download?", default=True, abort=True)
    events, injections = gwtc3.prepare(_download(zenodo, files, directory), max_samples)
    typer.echo(f"{describe_events(events)}\n{describe_injections(injections)}")
    typer.echo(f'Wrote events.h5 and injections.h5 in {prepared}. Configs use them as catalog = "{catalog}".')


def _download(zenodo: "Zenodo", files: list["RemoteFile"], directory: Path) -> list[Path]:
    from rich import progress

    columns = (progress.BarColumn(), progress.DownloadColumn(), progress.TransferSpeedColumn())
    paths, done = [], 0
    with progress.Progress("{task.description}", *columns, progress.TimeRemainingColumn()) as bar:
        task = bar.add_task("", total=sum(file.size for file in files))
        for number, file in enumerate(files, 1):
            bar.update(task, description=f"File {number} of {len(files)}")
            paths.append(zenodo.download(file, directory, lambda size: bar.update(task, completed=done + size)))  # noqa: B023
            done += file.size
    return paths


def _size(size: int) -> str:
    return f"{size / 1e9:.2f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
