"""`tiltjax bench`: how fast a config's model is on its data, on this machine."""

from typing import Annotated

import typer

from tiltjax.bench import FILES
from tiltjax.cli import options
from tiltjax.cli.runtime import require_writable
from tiltjax.errors import TiltjaxError, unknown_name
from tiltjax.files import refuse_existing


def bench(
    config: options.ConfigArgument,
    events: options.EventsOption = None,
    injections: options.InjectionsOption = None,
    out: options.OutOption = None,
    model: Annotated[str | None, typer.Option(help="Which of the config's [[models]] to time.")] = None,
    batch: Annotated[list[int] | None, typer.Option(min=1, help="Points per call; may be repeated.")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Leave out the factors and the other precision.")] = False,
    device: options.DeviceOption = None,
    overwrite: options.OverwriteOption = False,
) -> None:
    """Time a model's compilation, values and gradients, and write bench.json and bench.png."""
    from tiltjax.cli.config import load_config

    settings = load_config(config, events, injections)
    folder = settings.out_folder(out)
    for name in FILES:
        refuse_existing(folder / name, overwrite)
    require_writable(folder)
    entries = {entry.label: entry for entry in (*settings.models, settings.model) if entry}
    if model is None and len(entries) > 1:
        raise TiltjaxError(f"{config} lists {len(entries)} models. Pass --model with one of: {', '.join(entries)}.")
    if model is not None and model not in entries:
        raise unknown_name("model", model, entries)
    chosen = entries[model or next(iter(entries))].build(settings.base) if entries else settings.build_model()

    import jax

    from tiltjax.bench.measure import benchmark

    # The compile times would otherwise be those of reading the cache.
    jax.config.update("jax_enable_compilation_cache", False)
    likelihood = settings.build_likelihood(chosen, settings.load_data(), device)
    speed = (
        benchmark(likelihood, batches=batch, precisions=(), factors=False)
        if quick
        else benchmark(likelihood, batches=batch)
    )
    typer.echo(f"{speed}\n")
    typer.echo(f"Wrote {' and '.join(map(str, speed.save(folder, overwrite)))}")
