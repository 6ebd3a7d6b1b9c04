"""Every command and public function, cold and warm.

A command is cold with an empty compilation cache, and warm when run again with the cache that it left. The functions
run in the order shown in one fresh process without that cache: cold is the first call, and warm the second.
`fetch`, which waits on the network, and the functions that only assemble a model or format a table are left out.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import common
import pandas as pd
from workers import in_fresh_process

import tiltjax as tj
from tiltjax.bench import timing
from tiltjax.cli.config import Config

Rows = dict[str, dict[str, float]]
COMPARISON = '[[models]]\npreset = "lvk-default"\n[[models]]\npreset = "isotropic"\n'


def time_commands(arguments: argparse.Namespace, scratch: Path) -> Rows:
    (scratch / "bad.toml").write_text('[model]\npresets = "lvk-default"\n')
    (scratch / "compare.toml").write_text(COMPARISON)
    problem, files = (arguments.config, *common.data_options(arguments)), _files(scratch)
    commands = {
        "--help": ["--help"],
        "run, with a bad config": ["run", scratch / "bad.toml"],
        "models": ["models"],
        "simulate": ["simulate", "lvk-default", "--out={}/mock"],
        "prepare": ["prepare", files[0], "--out={}/prepared.h5"],
        "check": ["check", *problem],
        "submit --dry-run": ["submit", *problem, "--dry-run", "--out={}/submit"],
        "bench --quick": ["bench", *problem, "--quick", "--out={}/bench"],
        "run": ["run", *problem, "--out={}/run"],
        "calibrate, 2 catalogs": ["calibrate", "calibrate-lvk-default", "--catalogs=2", "--out={}/calibrate"],
        "report": ["report", "{}/run", f"--config={arguments.config}", *problem[1:], "--out={}/report"],
        "compare, two presets": [
            "compare",
            scratch / "compare.toml",
            f"--events={files[0]}",
            f"--injections={files[1]}",
            "--out={}/compare",
        ],
    }
    rows: Rows = {}
    for index, (name, words) in enumerate(commands.items()):
        if any(name.startswith(skipped) for skipped in arguments.skip):
            continue
        row = rows[f"tiltjax {name}"] = {}
        for state in ("cold", "warm"):
            filled = [str(word).replace("{}", str(scratch / state)) for word in words]
            row[state], status = common.timed_command(*filled, cache=scratch / f"cache-{index}")
            if status != ("bad config" in name):
                print(f"tiltjax {name} ended with status {status}")
            print(f"tiltjax {name}, {state}: {row[state]:.2f} s", file=sys.stderr, flush=True)
    return rows


def time_functions(config: Config, scratch: Path, skip: list[str]) -> Rows:
    rows: Rows = {}

    def timed(function: Callable[..., Any], *arguments: Any, name: str = "", **keywords: Any) -> Any:
        name, returned = name or function.__name__, None
        for state in () if name in skip else ("cold", "warm"):
            start = time.perf_counter()
            returned = function(*arguments, **keywords)
            if hasattr(returned, "savefig"):
                returned.savefig(os.devnull, format="png")
            rows.setdefault(name, {})[state] = time.perf_counter() - start
        return returned

    model, analysis, report = config.build_model(), tj.analysis, tj.report
    events, injections = (
        timed(*pair) for pair in zip((tj.load_events, tj.load_injections), _files(scratch), strict=True)
    )
    timed(tj.save_events, events, scratch / "copy.h5", overwrite=True)
    timed(tj.save_injections, injections, scratch / "copy.h5", overwrite=True)
    timed(tj.simulate, model)
    likelihood = timed(tj.Likelihood, model, events, injections, **config.likelihood.keywords())
    timed(likelihood.evaluate, model.prior.sample(1000), name="evaluate, 1000 points")
    timed(tj.check, likelihood)
    result = timed(tj.sample, likelihood, progress=False, **config.sampler.keywords())
    timed(tj.maximum_likelihood, likelihood, result)
    timed(lambda: str(result.summary()), name="summary")
    timed(result.save, scratch / "result.nc", overwrite=True)
    timed(tj.load_result, scratch / "result.nc")
    timed(analysis.likelihood_of, result, events, injections)
    for function in (analysis.predictive, analysis.differential_rate, analysis.negative_fraction):
        timed(function, result, "chi_eff")
    timed(analysis.probability, result, f"{model.parameters[0]} > 0")
    for function in (
        *(analysis.asymmetry, analysis.branching_ratios, analysis.channel_fractions, analysis.merger_rate),
        *(analysis.derived_numbers, report.plot_tilts, report.plot_distributions, report.plot_marginals),
        *(report.plot_trace, report.plot_corner, report.plot_asymmetry, report.plot_branching_ratios),
    ):
        timed(function, result)
    timed(analysis.informed_samples, result, likelihood)
    for compute, plot in (
        (analysis.audit, report.plot_audit),
        (partial(analysis.leave_one_out, refit=False), report.plot_leave_one_out),
        (analysis.reweighted_catalogs, report.plot_predictive_check),
    ):
        if found := timed(compute, result, likelihood, name=getattr(compute, "func", compute).__name__):
            timed(plot, found)
    timed(report.write_report, result, scratch / "report.html", likelihood, overwrite=True)
    timed(report.export, result, scratch / "exports", likelihood, overwrite=True)
    return rows


def _files(scratch: Path) -> tuple[Path, Path]:
    return scratch / "events.h5", scratch / "injections.h5"


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--part", choices=["commands", "functions"], help="only these")
    parser.add_argument("--skip", nargs="+", default=[], metavar="NAME", help="commands or functions to leave out")
    arguments = parser.parse_args()
    config, rows = common.config_of(arguments), {}
    with tempfile.TemporaryDirectory() as folder:
        scratch, data = Path(folder), config.load_data()
        tj.save_events(data.events, _files(scratch)[0])
        tj.save_injections(data.injections, _files(scratch)[1])
        if arguments.part != "functions":
            rows |= time_commands(arguments, scratch)
        if arguments.part != "commands":
            rows |= in_fresh_process(time_functions, config, scratch, arguments.skip)
    print(timing.hardware_line(timing.hardware()))
    print(pd.DataFrame(rows).T.add_suffix(" s").to_string(float_format="{:.2f}".format))
    common.save({"hardware": timing.hardware(), "seconds": rows}, arguments.json)


if __name__ == "__main__":
    common.run(main)
