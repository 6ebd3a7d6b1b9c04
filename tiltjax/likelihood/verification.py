"""Does the kernel give each event's likelihood, and its slope, as the model's own functions do in float64?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltjax.kernel.schedule import Schedule
from tiltjax.kernel.tiles import WEIGHT
from tiltjax.likelihood.estimator import Estimator
from tiltjax.likelihood.population import sample_weight
from tiltjax.likelihood.sample_sets import SampleSet
from tiltjax.likelihood.totals import FLOAT32_FLOOR
from tiltjax.models import Model
from tiltjax.results.model_record import is_preset

Arrays = Mapping[str, Any]

POINTS = 64
_EVENT_ROWS, _INJECTION_ROWS = 64, 512
_VALUE_TOLERANCE, _SLOPE_TOLERANCE = 2e-3, 2e-2
# Where an event's likelihood is this far below its best, the point is hopeless, and float32 need not follow it.
_HOPELESS = np.exp(-25.0)
# Rounding can put a sample on the other side of a hard edge, and a corner of the prior can be singular.
_EXCUSED_POINTS = 2
# All but the last thousandth at each end of a prior. A posterior that lies beyond is checked at its own draws.
_FARTHEST = 3.1
_STEP = 1e-4


class Faults(NamedTuple):
    """Each is over (point, owner). The owners are the events, and then the injections."""

    values: np.ndarray
    slopes: np.ndarray

    @property
    def in_values(self) -> bool:
        return self.values.any(axis=1).sum() > _EXCUSED_POINTS

    @property
    def in_slopes(self) -> bool:
        return self.slopes.any(axis=1).sum() > _EXCUSED_POINTS


@dataclass(frozen=True, eq=False)
class Verifier:
    """The likelihood's own estimator on a random subsample of each run, beside the plain functions on the same rows."""

    estimator: Estimator
    runs: Sequence[SampleSet]
    with_slopes: bool

    @classmethod
    def build(
        cls, model: Model, runs: Sequence[SampleSet], precision: str, plain: bool, schedule: Schedule
    ) -> "Verifier":
        random = np.random.default_rng(0)
        few = [_subsample(run, _INJECTION_ROWS if run.owner == runs[-1].owner else _EVENT_ROWS, random) for run in runs]
        # The slopes take most of the compiling, and the test suite checks those of the presets.
        return cls(Estimator.build(model, few, precision, plain, schedule.on_one_device()), few, not is_preset(model))

    def over_prior(self) -> Faults:
        """At draws of the prior, half of which are pushed towards its corners."""
        size = self.estimator.model.prior.size
        spread = np.repeat([[1.0], [2.0]], POINTS // 2, axis=0)
        return self.at((spread * np.random.default_rng(0).standard_normal((POINTS, size))).clip(-_FARTHEST, _FARTHEST))

    def at(self, positions: np.ndarray, log_means: np.ndarray | None = None) -> Faults:
        """At `POINTS` positions where the prior is standard normal. `log_means` are the full data's, if known."""
        prior, log_scale = self.estimator.model.prior, self.estimator.totals.log_scales
        points = prior.params_at(positions)
        moved = prior.params_at(positions + _STEP * np.random.default_rng(0).standard_normal(positions.shape))
        directions = {name: (moved[name] - points[name]) / _STEP for name in points}
        rows = {name: np.concatenate([run.rows[name] for run in self.runs]) for name in self.runs[0].rows}
        with jax.enable_x64(), np.errstate(all="ignore"):
            (log_fast, weights), (log_slopes, slopes) = jax.device_get(
                _by_kernel_and_plainly(self.estimator, rows, points, directions if self.with_slopes else None)
            )
            fast, plain, plain_slopes = np.exp(log_fast - log_scale), self._by_owner(weights), self._by_owner(slopes)
            judged = np.isfinite(plain) & (plain >= 0)
            if log_means is None:
                best = np.where(judged, plain, 0.0).max(axis=0)
                level = best * _HOPELESS
            else:
                best = level = np.exp(log_means - log_scale)
            scale = np.maximum(plain, level) + 1e-140
            wrong = ~(np.abs(fast - plain) <= _VALUE_TOLERANCE * scale)
            if self.estimator.kernel.program.dtype == np.float32:
                wrong |= (best > 0) & (best < FLOAT32_FLOOR)
            allowance = _SLOPE_TOLERANCE * (scale + np.abs(plain_slopes))
            wrong_slopes = np.isfinite(plain_slopes) & ~(np.abs(fast * log_slopes - plain_slopes) <= allowance)
        return Faults(judged & wrong, judged & wrong_slopes)

    def _by_owner(self, weights: np.ndarray) -> np.ndarray:
        """From values over (point, row), each owner's mean over its scale."""
        sizes = [len(run.rows[WEIGHT]) for run in self.runs]
        owners = np.repeat([run.owner for run in self.runs], sizes)
        log_scales = np.repeat([run.log_scale for run in self.runs], sizes) - self.estimator.totals.log_scales[owners]
        scales = np.exp(log_scales)
        return np.add.reduceat(weights * scales, np.unique(owners, return_index=True)[1], axis=1)


def _subsample(run: SampleSet, count: int, random: np.random.Generator) -> SampleSet:
    """Always `count` rows, so that all catalogs with as many events share one compilation."""
    usable = np.flatnonzero(run.rows[WEIGHT])
    index = np.resize(random.choice(usable, min(count, len(usable)), replace=False), count)
    rows = {name: np.asarray(values[index], float) for name, values in run.rows.items()}
    return replace(run, rows=rows | {WEIGHT: rows[WEIGHT] * len(usable) / count}, quadrature=None)


# This runs twice for each likelihood, so compiling costs more than running.
@partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
def _by_kernel_and_plainly(estimator: Estimator, rows: Arrays, points: Arrays, directions: Arrays | None) -> Any:
    """Each owner's ln(mean weight) by the kernel, and each row's weight without it; and their slopes, or zeros."""

    def both(params: Any) -> tuple[Array, Array]:
        estimate = estimator.estimate(params)
        log_means = jnp.append(estimate.event_log_likelihood, jnp.log(estimate.efficiency + 1e-300))
        return log_means, jax.vmap(partial(sample_weight, estimator.model), (0, None))(rows, params)

    def with_slopes(_: None, at: Any) -> tuple[None, Any]:
        if directions is None:
            return None, (values := both(at[0]), jax.tree.map(jnp.zeros_like, values))
        return None, jax.jvp(both, at[:1], at[1:])

    return jax.lax.scan(with_slopes, None, (points, directions), POINTS)[1]
