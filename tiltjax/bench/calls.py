"""The compiled calls that are worth timing, and the points at which to time them."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np
from jax import Array

from tiltjax.bench.timing import seconds_per_call
from tiltjax.data import Events, Injections
from tiltjax.kernel.schedule import Schedule
from tiltjax.likelihood.estimator import Estimator
from tiltjax.likelihood.hierarchical import Likelihood
from tiltjax.likelihood.subsample.choice import placeholder
from tiltjax.likelihood.subsample.surrogate import SoftCut, Surrogate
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
    def compile(
        cls, function: Callable[..., Any], arguments: tuple[Any, ...], batch: int = 1, **options: Any
    ) -> "Call":
        """The time includes tracing. `options` are the compiler's."""
        start, arguments = time.perf_counter(), jax.device_put(arguments)
        executable = jax.jit(function, compiler_options=options).lower(*arguments).compile()
        jax.block_until_ready(executable(*arguments))
        return cls(executable, arguments, batch, time.perf_counter() - start)

    def seconds_per_point(self, duration: float, streams: int = 1) -> float:
        return seconds_per_call(partial(self.executable, *self.arguments), duration, streams) / self.batch

    @property
    def scratch_bytes(self) -> int:
        """The working memory of one call, beside the data."""
        return getattr(self.executable.memory_analysis(), "temp_size_in_bytes", 0)


def problem(likelihood: Likelihood) -> dict[str, Any]:
    """What a figure was measured on."""
    return {
        "model": likelihood.model.name,
        "cuts": likelihood.cut.name,
        **size(likelihood.events, likelihood.injections),
    }


def size(events: Events, injections: Injections) -> dict[str, int]:
    return {"events": len(events), "samples": sum(map(len, events.values())), "injections": len(injections)}


def size_line(size: Mapping[str, Any]) -> str:
    return "{events:,} events with {samples:,} samples and {injections:,} injections".format(**size)


def typical_points(model: Model, count: int, seed: int = 0) -> dict[str, np.ndarray]:
    """Points close to the model's typical parameters, where a sampler spends its time."""
    centre = _typical_position(model)
    return model.prior.params_at(centre + _SCATTER * np.random.default_rng(seed).normal(size=(count, len(centre))))


def likelihood_call(likelihood: Likelihood, kind: str, batch: int = 1) -> Call:
    """One of `KINDS`: ln L; ln L with its gradient; or a step of NUTS, which needs only a subsample."""
    estimator, cut = likelihood.estimator, likelihood.cut
    target = Surrogate(placeholder(estimator), SoftCut.of(cut)) if kind == "sampler gradient" else likelihood
    return _call(type(target).__call__, target, likelihood.model, kind != "value", likelihood.schedule, batch)


def factor_call(likelihood: Likelihood, part: Model, batch: int = 1) -> Call:
    """The gradient of ln L on the same data, if `part` were all of the model."""
    estimator = Estimator.build(part, likelihood.sample_sets(part), likelihood.precision, False, likelihood.schedule)

    def log_likelihood(estimator: Estimator, params: Mapping[str, Array]) -> Array:
        return estimator.estimate(params).log_likelihood

    return _call(log_likelihood, estimator, likelihood.model, True, likelihood.schedule, batch)


def as_rows(model: Model, points: Mapping[str, Any]) -> np.ndarray:
    return model.prior.join({name: np.asarray(points[name]) for name in model.parameters})


def _call(
    function: Callable[..., Array], target: Any, model: Model, gradient: bool, schedule: Schedule, batch: int
) -> Call:
    def value(target: Any, row: Array) -> Array:
        return function(target, model.prior.split(row))

    at_point = jax.value_and_grad(value, argnums=1) if gradient else value

    def at_points(target: Any, rows: Array) -> Any:
        return schedule.over_points(partial(at_point, target))(rows)

    rows = as_rows(model, typical_points(model, batch))
    with jax.enable_x64():
        if batch == 1:
            return Call.compile(at_point, (target, rows[0]), **schedule.compiler_options)
        return Call.compile(at_points, (target, rows), batch, **schedule.compiler_options)


@lru_cache(maxsize=8)
def _typical_position(model: Model) -> np.ndarray:
    with jax.enable_x64():
        position = np.asarray(jax.jit(model.prior.to_normal)(typical_params(model)))
    # Typical values may break a constraint of the user's.
    return np.where(np.abs(position) < 5, position, 0.0)
