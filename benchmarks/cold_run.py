"""A whole run in a fresh process, with nothing compiled before it."""

import time
from typing import Any

import numpy as np
from workers import in_fresh_process

import tiltjax as tj
from tiltjax.bench import timing
from tiltjax.bench.calls import problem
from tiltjax.cli.config import Config


def cold_run(config: Config, truth: dict[str, float] | None = None, **settings: Any) -> dict[str, Any]:
    """Its `seconds` run from starting Python to having the posterior and evidence. `settings` are the likelihood's."""
    start = time.perf_counter()
    figures = in_fresh_process(_run, config, truth or {}, settings)
    return figures | {"seconds": time.perf_counter() - start}


def _run(config: Config, truth: dict[str, float], settings: dict[str, Any]) -> dict[str, Any]:
    data = config.load_data()
    likelihood = tj.Likelihood(
        config.build_model(), data.events, data.injections, **config.likelihood.keywords() | settings
    )
    result = tj.sample(likelihood, **config.sampler.keywords())
    draws = result.draws()
    return {
        "problem": problem(likelihood),
        "hardware": timing.hardware(),
        "converged": bool(result.converged),
        "log_evidence": float(result.attrs["log_evidence"]),
        "log_evidence_error": float(result.attrs["log_evidence_error"]),
        "quantiles_of_truth": {name: float(np.mean(draws[name] < value)) for name, value in truth.items()},
        "peak_memory_gb": timing.peak_memory(),
    }


def run_line(run: dict[str, Any]) -> str:
    line = "{seconds:.1f} s, ln Z = {log_evidence:.2f} +- {log_evidence_error:.2f}".format(**run)
    verdict = "converged" if run["converged"] else "NOT CONVERGED"
    return f"{line}, {verdict}, peak memory {timing.memory_line(run['peak_memory_gb'])}"
