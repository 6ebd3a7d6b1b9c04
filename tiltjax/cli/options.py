"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ConfigArgument = Annotated[
    str, typer.Argument(help="A TOML file, or the name of a shipped config such as quickstart.", show_default=False)
]
EventsOption = Annotated[Path | None, typer.Option(help="Events, in place of the config's: a file or a quoted glob.")]
InjectionsOption = Annotated[Path | None, typer.Option(help="Injections, in place of the config's.")]
OutOption = Annotated[Path | None, typer.Option(help="The folder to write. Default: results/<config's name>.")]
SeedOption = Annotated[int | None, typer.Option(min=0, help="The sampler's seed, in place of the config's.")]
OverwriteOption = Annotated[bool, typer.Option("--overwrite", help="Replace results that exist.")]
DeviceOption = Annotated[str | None, typer.Option(help="cpu or gpu. A missing GPU is an error. Default: a GPU if any.")]
DistributedOption = Annotated[
    bool, typer.Option("--distributed", help="Run as one of several processes, as under srun.")
]
