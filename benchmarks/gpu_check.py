"""Check tiltjax on one GPU: its values against the CPU's, and its speed alone and beside GWPopulation.

Each step runs in a fresh process. The figures are saved after each, with the card's name.
"""

import argparse
import os
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import against_gwpopulation
import common
import contenders
import jax
import numpy as np
from cold_run import cold_run, run_line
from workers import in_fresh_process

import tiltjax as tj
from tiltjax.bench import timing
from tiltjax.bench.calls import likelihood_call, typical_points
from tiltjax.cli.config import Config

PRESETS = ("lvk-default", "extended", "beta-by-q")
POINTS = 16
# In ln L; as a share of the variance; and as a share of each point's largest slope, per width of the prior.
TOLERANCES = {"log_likelihood": 0.005, "variance": 0.01, "gradient": 0.01}
REHEARSAL = {"events": 8, "samples": 300, "found_injections": 4000}


def values(arguments: argparse.Namespace) -> dict[str, Any]:
    errors = in_fresh_process(_errors, common.config_of(arguments), PRESETS[: 1 if arguments.rehearse else None])
    for name, found in errors.items():
        print(f"{name}: " + ", ".join(f"{key} off by {error:.1e}" for key, error in found.items()))
    return errors | {"failed": not all(found[key] < TOLERANCES[key] for found in errors.values() for key in found)}


def _errors(config: Config, presets: tuple[str, ...]) -> dict[str, dict[str, float]]:
    data, errors = config.load_data(), {}
    for name in presets:
        model = tj.preset(name)
        widths = np.array([draws.std() for draws in model.prior.sample(1000).values()])
        tested = tj.Likelihood(model, data.events, data.injections, schedule="gpu")
        with jax.default_device(jax.devices("cpu")[0]):
            exact = _evaluate(tested.with_settings(device="cpu", schedule="cpu", precision="float64"))
        value, variance, gradient = (np.abs(a - b) for a, b in zip(_evaluate(tested), exact, strict=True))
        scale = np.abs(exact[2] * widths).max(axis=1, keepdims=True)
        worst = (value.max(), (variance / exact[1]).max(), (gradient * widths / scale).max())
        errors[name] = dict(zip(TOLERANCES, map(float, worst), strict=True))
    return errors


def _evaluate(likelihood: tj.Likelihood) -> tuple[np.ndarray, ...]:
    call = likelihood_call(likelihood, "gradient", POINTS)
    with jax.enable_x64():
        value, gradient = jax.device_get(call.executable(*call.arguments))
    return value, likelihood.evaluate(typical_points(likelihood.model, POINTS)).variance, gradient


def speed(arguments: argparse.Namespace) -> dict[str, Any]:
    keywords = {"batches": [2], "precisions": ()} if arguments.rehearse else {"batches": [1, 256]}
    found = in_fresh_process(_speed, common.config_of(arguments), keywords)
    print(found)
    found.save(arguments.out)
    return found.to_dict()


def _speed(config: Config, keywords: dict[str, Any]) -> Any:
    data = config.load_data()
    likelihood = tj.Likelihood(tj.preset(contenders.MODEL), data.events, data.injections, schedule="gpu")
    return tj.benchmark(likelihood, factors=False, progress=False, **keywords)


def gwpopulation(arguments: argparse.Namespace) -> dict[str, Any]:
    options = (
        ["--batches", "2", "--grid", "200", "100", "--rounds", "1"]
        if arguments.rehearse
        else ["--batches", "128", "--rounds", "3"]
    )
    chosen = against_gwpopulation.parser().parse_args([*options, "--duration", "0.2", "--schedule", "gpu"])
    figures = against_gwpopulation.compare(common.config_of(arguments), chosen)
    against_gwpopulation.show(figures)
    return figures


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    config = common.config_of(arguments)
    if arguments.rehearse:
        config.sampler = config.sampler.model_copy(update={"chains": 2, "min_ess": 20, "max_rhat": 1.3})
    figures = cold_run(config, schedule="gpu")
    print(run_line(figures))
    return figures | {"failed": not figures["converged"]}


def table(arguments: argparse.Namespace) -> dict[str, Any]:
    """Vitale et al.'s Table 1. A rehearsal only checks that its models build."""
    if arguments.rehearse:
        command = ["submit", "vitale2022", "--dry-run", "--gpus=1"]
    else:
        command = ["compare", "vitale2022", "--device=gpu"]
    seconds, status = common.timed_command(
        *command, *common.data_options(arguments), f"--out={arguments.out / 'table'}"
    )
    print(f"tiltjax {' '.join(command)}: {seconds:.1f} s, exit status {status}")
    return {"command": command, "seconds": seconds, "failed": status != 0}


STEPS: dict[str, Callable[[argparse.Namespace], dict[str, Any]]] = {
    step.__name__: step for step in (values, speed, gwpopulation, run, table)
}


def _hardware_and_cards() -> tuple[dict[str, Any], int]:
    return timing.hardware(), jax.device_count()


def _write_mock(folder: Path) -> None:
    mock = tj.simulate(tj.preset(contenders.MODEL), **REHEARSAL)
    tj.save_events(mock.events, folder / "events.h5")
    tj.save_injections(mock.injections, folder / "injections.h5")


def main() -> None:
    parser = common.parser(__doc__, with_json=False)
    parser.prog = "scripts/gpu_check"
    parser.add_argument("--out", type=Path, default=Path("results/gpu_check"), help="a new folder")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--rehearse", action="store_true", help="on the CPU, with the GPU's schedule and a small mock")
    arguments = parser.parse_args()
    if arguments.out.exists():
        raise tj.TiltjaxError(f"{arguments.out} already exists. Choose another --out.")
    if arguments.rehearse:
        os.environ["JAX_PLATFORMS"] = "cpu"
    # This process must leave the card to the steps.
    jax.config.update("jax_platforms", "cpu")
    machine, cards = in_fresh_process(_hardware_and_cards)
    if arguments.rehearse:
        in_fresh_process(_write_mock, arguments.out)
        arguments.events, arguments.injections = arguments.out / "events.h5", arguments.out / "injections.h5"
        arguments.config = "quickstart"
    elif machine["backend"] != "gpu":
        raise tj.TiltjaxError(
            "JAX finds no GPU here. Install tiltjax[cuda12] or tiltjax[cuda13] on a node that has one, or pass "
            "--rehearse to try the steps on the CPU."
        )
    elif cards > 1:
        raise tj.TiltjaxError(f"JAX finds {cards} GPUs. Choose one, as with CUDA_VISIBLE_DEVICES=0.")
    common.config_of(arguments).load_data()

    print(("A REHEARSAL, not a GPU: " if arguments.rehearse else "") + timing.hardware_line(machine))
    figures, failed = {"hardware": machine, "rehearsal": arguments.rehearse}, []
    for name in arguments.steps:
        print(f"\n== {name}", flush=True)
        start = time.perf_counter()
        try:
            figures[name] = STEPS[name](arguments)
        except Exception as error:  # the other steps' figures are still worth having
            traceback.print_exc()
            figures[name] = {"failed": True, "error": repr(error)}
        figures[name]["step_seconds"] = time.perf_counter() - start
        failed += [name] if figures[name].get("failed") else []
        common.save(figures, arguments.out / "gpu_check.json", overwrite=True)
    print(f"\nWrote {arguments.out / 'gpu_check.json'}")
    sys.exit(f"FAILED: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    common.run(main)
