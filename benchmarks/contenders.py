"""The likelihood of `lvk-default` in each library, behind one interface for timing."""

import logging
import time
from collections.abc import Callable, Iterable
from importlib.metadata import version
from typing import Any

import jax
import numpy as np
import pandas as pd

import tiltjax as tj
from tiltjax.bench import timing
from tiltjax.bench.calls import Call, as_rows, likelihood_call, size, typical_points
from tiltjax.cli.config import Config, Data
from tiltjax.kernel.schedule import plan_schedule

MODEL = "lvk-default"
OWN_JIT, SMOOTHED = "a user's own gradient", "smoothed gradient"
GRID = (1000, 500)  # GWPopulation's default


class Contender:
    """Compiles calls by kind and batch size, and times them."""

    def __init__(self, size: dict[str, int], make_call: Callable[[str, int], Call], start: float) -> None:
        self._size, self._make_call, self._calls = size, make_call, {}
        self._build_seconds = time.perf_counter() - start

    def compile(self, kinds: Iterable[str], batches: Iterable[int]) -> list[tuple[str, int]]:
        """The kinds and batch sizes that fit in memory."""
        for kind in kinds:
            for batch in batches:
                try:
                    self._calls[kind, batch] = self._make_call(kind, batch)
                except jax.errors.JaxRuntimeError as error:
                    if "RESOURCE_EXHAUSTED" not in str(error):
                        raise
                    break
        return list(self._calls)

    def seconds_per_point(self, kind: str, batch: int, streams: int, duration: float) -> float:
        return self._calls[kind, batch].seconds_per_point(duration, streams)

    def log_likelihoods(self, rows: np.ndarray) -> np.ndarray:
        call = self._calls["value", 1]
        *data, example = call.arguments
        with jax.enable_x64(example.dtype == np.float64):
            return np.array([call.executable(*data, row.astype(example.dtype)) for row in rows], float)

    def figures(self) -> dict[str, Any]:
        return {
            "size": self._size,
            "hardware": timing.hardware(),
            "build_seconds": self._build_seconds,
            "compile_seconds": {
                kind: call.compile_seconds for (kind, batch), call in self._calls.items() if batch == 1
            },
            "peak_memory_gb": timing.peak_memory(),
        }


def tiltjax_on(data: Data, **settings: Any) -> Contender:
    """With the plain sum over injections, which is what GWPopulation computes, but for the kind `SMOOTHED`."""
    start = time.perf_counter()
    likelihood = tj.Likelihood(tj.preset(MODEL), data.events, data.injections, **settings | {"selection": "raw"})
    counts = size(data.events, data.injections)

    def make_call(kind: str, batch: int) -> Call:
        if kind == SMOOTHED:
            return likelihood_call(likelihood.with_settings(selection="smoothed"), "gradient", batch)
        if kind != OWN_JIT:
            return likelihood_call(likelihood, kind, batch)
        points = {name: values.astype(np.float32) for name, values in typical_points(likelihood.model, batch).items()}
        if batch > 1:
            return Call.compile(jax.vmap(jax.value_and_grad(likelihood)), (points,), batch)
        return Call.compile(jax.value_and_grad(likelihood), ({name: values[0] for name, values in points.items()},))

    return Contender(counts, make_call, start)


def tiltjax(config: Config, schedule: str | None = None) -> Contender:
    return tiltjax_on(config.load_data(), schedule=schedule, **config.likelihood.keywords())


def gwpopulation(config: Config, grid: tuple[int, int] = GRID) -> Contender:
    """At its fastest: jitted with tiltjax's options, in float32, with logs precomputed, and without the variance."""
    import gwpopulation
    from gwpopulation.hyperpe import HyperparameterLikelihood, Model
    from gwpopulation.models import mass, redshift, spin
    from gwpopulation.vt import ResamplingVT

    data, model = config.load_data(), tj.preset(MODEL)
    rows = as_rows(model, typical_points(model, 1024)).astype(np.float32)
    logging.getLogger("bilby").setLevel(logging.ERROR)
    gwpopulation.set_backend("jax", enable_x64=False)

    def population() -> Model:
        spins = [spin.iid_spin_magnitude_beta, spin.iid_spin_orientation_gaussian_isotropic]
        masses = mass.SinglePeakSmoothedMassDistribution(normalization_shape=grid)
        return Model([masses, *spins, redshift.PowerLawRedshift()], cache=False)

    def table(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        logs = {f"ln_{name}": np.log(columns[name]) for name in ("prior", "mass_1", "mass_ratio")}
        return {name: values for name, values in columns.items() if name != "prior"} | logs

    start = time.perf_counter()
    found = table(data.injections.columns) | {"total_generated": float(data.injections.total_generated)}
    selection = ResamplingVT(population(), found, len(data.events), enforce_convergence=False)
    likelihood = HyperparameterLikelihood(
        [pd.DataFrame(table(event.columns)) for event in data.events.values()],
        population(),
        selection_function=selection,
        conversion_function=gwpopulation.conversions.convert_to_beta_parameters,
        require_equal_samples=len({len(event) for event in data.events.values()}) == 1,
    )

    def log_likelihood(row: jax.Array) -> jax.Array:
        params = dict(zip(model.parameters, row, strict=True))
        params |= {"sigma_chi": params["var_chi"], "amax": 1.0, "mu_spin": 1.0}
        return likelihood.ln_likelihood_and_variance(params)[0]

    # The mass model caches an interpolant on its first call, which must not be a traced one.
    for owner, samples in ((likelihood.hyper_prior, likelihood.data), (selection.model, selection.data)):
        owner.models[0].p_q(samples, beta=1.0, mmin=5.0, delta_m=5.0)

    options = plan_schedule(0, "float32", None, None, None).compiler_options

    def make_call(kind: str, batch: int) -> Call:
        function = {"value": log_likelihood, "gradient": jax.value_and_grad(log_likelihood)}[kind]
        if batch > 1:
            return Call.compile(jax.vmap(function), (rows[:batch],), batch, **options)
        return Call.compile(function, (rows[0],), **options)

    return Contender(size(data.events, data.injections), make_call, start)


def gwpopulation_name() -> str:
    return f"GWPopulation {version('gwpopulation')}"
