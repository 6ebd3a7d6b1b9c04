"""The likelihood of lvk-default in tiltjax and in GWPopulation, timed in turns on the same data.

Each library runs in its own process, compiles from nothing, and gets the best of its settings: on a CPU one stream or
one for each core, on a GPU each batch size. tiltjax's gradient is also timed as a user's script gets
it, by `jax.jit(jax.value_and_grad(likelihood))`, and with smoothed selection.
A ratio is the median over rounds of the ratio within a round.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import common
import contenders
import numpy as np
import pandas as pd
from workers import Worker

import tiltjax as tj
from tiltjax.bench import timing
from tiltjax.bench.calls import as_rows, size_line, typical_points
from tiltjax.cli.config import Config
from tiltjax.kernel.parallel import cores

KINDS = ("value", "gradient", contenders.OWN_JIT, contenders.SMOOTHED)


def compare(config: Config, arguments: argparse.Namespace) -> dict[str, Any]:
    ours = Worker(contenders.tiltjax, config, arguments.schedule)
    theirs = Worker(contenders.gwpopulation, config, arguments.grid)
    workers, kinds = {"tiltjax": ours, "gwpopulation": theirs}, {"tiltjax": KINDS, "gwpopulation": KINDS[:2]}
    on_cpu = ours("figures")["hardware"]["backend"] == "cpu"
    batches = sorted({1, *(arguments.batches or ([] if on_cpu else [16, 128]))})
    timers = {
        (library, kind, batch, streams): partial(worker, "seconds_per_point", kind, batch, streams, arguments.duration)
        for library, worker in workers.items()
        for kind, batch in worker("compile", kinds[library], batches)
        for streams in sorted({1, cores() if on_cpu else 1})
    }
    times = timing.interleaved(timers, arguments.rounds)

    def best(library: str, kind: str) -> list[float]:
        return min((seconds for key, seconds in times.items() if key[:2] == (library, kind)), key=np.median)

    rows = points(arguments.points)
    difference = np.abs(ours("log_likelihoods", rows) - theirs("log_likelihoods", rows))
    return {
        "timings": [
            dict(zip(("library", "kind", "batch", "streams"), key, strict=True))
            | {"seconds": float(np.median(seconds))}
            for key, seconds in times.items()
        ],
        "speed_up": {
            kind: timing.ratio(best("gwpopulation", kind.split()[-1]), best("tiltjax", kind)) for kind in KINDS
        },
        "difference": {"points": len(rows), "median": float(np.median(difference)), "largest": difference.max()},
        "rival": contenders.gwpopulation_name(),
        "rounds": arguments.rounds,
    } | {library: worker("figures") for library, worker in workers.items()}


def points(path: Path | None) -> np.ndarray:
    model = tj.preset(contenders.MODEL)
    if path is None:
        return as_rows(model, typical_points(model, 10))
    # The LVK's files call the variance sigma_chi.
    return as_rows(model, pd.read_csv(path).rename(columns={"sigma_chi": "var_chi"}))


def show(figures: dict[str, Any]) -> None:
    print(timing.hardware_line(figures["tiltjax"]["hardware"]))
    print(f"{contenders.MODEL} on {size_line(figures['tiltjax']['size'])}, against {figures['rival']}\n")
    table = pd.DataFrame(figures["timings"])
    table["ms"], table["per second"] = 1e3 * table["seconds"], 1 / table.pop("seconds")
    print(table.to_string(index=False, float_format="{:.4g}".format), end="\n\n")
    for kind, ratio in figures["speed_up"].items():
        print(f"{kind}: {common.ratio_line(ratio)} times GWPopulation's {kind.split()[-1]}s per second")
    print(
        "ln L differs by {median:.4f} in the median and {largest:.4f} at most, over {points} points".format(
            **figures["difference"]
        )
    )
    for library in ("tiltjax", "gwpopulation"):
        own = figures[library]
        compiles = ", ".join(f"{kind} {seconds:.1f} s" for kind, seconds in own["compile_seconds"].items())
        memory = timing.memory_line(own["peak_memory_gb"])
        print(f"{library}: build {own['build_seconds']:.1f} s; compile {compiles}; peak memory {memory}")


def parser() -> argparse.ArgumentParser:
    parser = common.parser(__doc__)
    common.add_timing_options(parser, rounds=7, duration=0.5)
    parser.add_argument("--batches", type=int, nargs="+", help="points per call, beside 1 (default: 16 128 on a GPU)")
    parser.add_argument("--schedule", choices=["cpu", "gpu"], help="tiltjax's, by default that of the device")
    parser.add_argument("--points", type=Path, help="a CSV of parameters at which to compare ln L")
    parser.add_argument("--grid", type=int, nargs=2, default=contenders.GRID, help="GWPopulation's, in mass and ratio")
    return parser


def main() -> None:
    arguments = parser().parse_args()
    figures = compare(common.config_of(arguments), arguments)
    show(figures)
    common.save(figures, arguments.json)


if __name__ == "__main__":
    common.run(main)
