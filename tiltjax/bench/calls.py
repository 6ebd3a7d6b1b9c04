"""The compiled calls that are worth timing, and the points at which to time them."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from tiltjax.bench.timing import seconds_per_call
from tiltjax.inference.likelihood import Likelihood
from tiltjax.inference.parallel import cores
from tiltjax.inference.posterior import GuidedPosterior
from tiltjax.models import Model
from tiltjax.simulate import typical_params

KINDS = ("value", "gradient", "sampler gradient")
_SCATTER = 0.1


@dataclass(frozen=True)
class Call:
    """A compiled function with its arguments on the device. One call covers `batch` points."""

    executable: jax.stages.Compiled
    arguments: tuple[Any, ...]
    batch: int
    compile_seconds: float

    @classmethod
    def compile(cls, function: Callable[..., Any], arguments: tuple[Any, ...], batch: int = 1) -> "Call":
        """The time includes tracing."""
        start, arguments = time.perf_counter(), jax.device_put(arguments)
        executable = jax.jit(function).lower(*arguments).compile()
        jax.block_until_ready(executable(*arguments))
        return cls(executable, arguments, batch, time.perf_counter() - start)

    def seconds_per_point(self, duration: float, streams: int = 1) -> float:
        return seconds_per_call(partial(self.executable, *self.arguments), duration, streams) / self.batch

    @property
    def scratch_bytes(self) -> int:
        """The working memory of one call, beside the data."""
        return getattr(self.executable.memory_analysis(), "temp_size_in_bytes", 0)


def default_streams() -> int:
    """As in a run: one for each core, or one for a whole accelerator."""
    return cores() if jax.default_backend() == "cpu" else 1


def typical_points(model: Model, count: int, seed: int = 0) -> dict[str, np.ndarray]:
    """Points close to the model's typical parameters, where a sampler spends its time."""
    centre = _positions(model, typical_params(model))
    return model.prior.params_at(centre + _SCATTER * np.random.default_rng(seed).normal(size=(count, len(centre))))


def likelihood_call(likelihood: Likelihood, kind: str, batch: int = 1) -> Call:
    """One of `KINDS`: ln L; ln L with its gradient; or a step of NUTS, which adds smoothed edges and the cut's walls."""
    model = likelihood.model
    points = typical_points(model, batch)

    def log_likelihood(likelihood: Likelihood, row: Array) -> Array:
        return likelihood(dict(zip(model.parameters, row, strict=True)))

    if kind == "sampler gradient":
        target, function, rows = GuidedPosterior.of(likelihood), GuidedPosterior.__call__, _positions(model, points)
    else:
        target, function, rows = likelihood, log_likelihood, as_rows(model, points)  # type: ignore[assignment]
    at_point = function if kind == "value" else jax.value_and_grad(function, argnums=1)

    def at_points(target: Any, rows: Array) -> Any:
        return likelihood.schedule.over_points(partial(at_point, target))(rows)

    with jax.enable_x64():
        return (
            Call.compile(at_points, (target, rows), batch) if batch > 1 else Call.compile(at_point, (target, rows[0]))
        )


def as_rows(model: Model, points: Mapping[str, Any]) -> np.ndarray:
    return np.stack([points[name] for name in model.parameters], axis=-1)


def _positions(model: Model, params: Mapping[str, Any]) -> np.ndarray:
    with jax.enable_x64():
        positions = np.asarray(jax.jit(model.prior.to_normal)(dict(params)))
    # Typical values may break a constraint of the user's.
    return np.where(np.abs(positions) < 5, positions, 0.0)
