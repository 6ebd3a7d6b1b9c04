"""The likelihood of a subsample, on the device."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltjax.kernel.arithmetic import joint_sums
from tiltjax.kernel.parallel import Stage
from tiltjax.kernel.placement import Placement
from tiltjax.kernel.schedule import Schedule
from tiltjax.kernel.sums import Kernel, Sums
from tiltjax.kernel.tiles import Layout, pack, unpack
from tiltjax.likelihood.estimate import Estimate
from tiltjax.likelihood.estimator import Estimator
from tiltjax.likelihood.population import Population, TracedModel
from tiltjax.likelihood.totals import Totals

TILE = 32  # every part has a multiple of this many rows
LEAST_GAIN = 0.01
# What ln L loses for each unit of excess variance. Half would offset random rows; ours are spread evenly.
_NOISE_PENALTY = 0.1
_MOST_VALUES = 2**25  # in one call
FIT_ERRORS = 8  # the directions in which the spin fit's error is kept


class Shape(NamedTuple):
    """A subsample has rows for each event in turn, then for the injections, then for what smoothing adds."""

    events: int
    event_rows: int
    injection_rows: int
    spin_rows: int

    @property
    def rows(self) -> int:
        return self.events * self.event_rows + self.injection_rows + self.spin_rows

    def split(self, values: Any, tile: int = 1) -> tuple[Any, Any, Any]:
        """The three parts of the last axis, which has an entry for each `tile` rows. The events get an axis each."""
        first, second, third = np.cumsum([self.events * self.event_rows, self.injection_rows, self.spin_rows]) // tile
        events = values[..., :first].reshape(*values.shape[:-1], self.events, -1)
        return events, values[..., first:second], values[..., second:third]


class Rows(NamedTuple):
    """A subsample as NumPy arrays. `indices` run through the rows of the estimator's kernels, end to end.

    Attributes
    ----------
    weights, square_weights
        How many times each row counts in its owner's sum of w, and in that of w^2.
    gain_weights, fit_weights
        The spin rows' sums by these, over their sum by `weights`, are the mean gain less 1, and the fit's errors.
    noise_weights, usual_noise
        The injections' sum of w^2 by the first is the variance from subsampling. The second bounds it at the anchors.
    inverse_draws
        For each event, 1 / its number of independent samples.
    """

    shape: Any
    indices: np.ndarray
    weights: np.ndarray
    square_weights: np.ndarray
    gain_weights: np.ndarray
    fit_weights: np.ndarray
    noise_weights: np.ndarray
    usual_noise: np.ndarray
    inverse_draws: np.ndarray


class Weighting(eqx.Module):
    """How a subsample's values of w make an estimate. It knows no model, so all share its compiled program."""

    weights: list[Array]
    fit_weights: Array
    usual_noise: Array
    totals: Totals
    shape: Shape = eqx.field(static=True)
    on_cpu: bool = eqx.field(static=True)

    @classmethod
    def build(cls, estimator: Estimator, rows: Rows, size: int, schedule: Schedule) -> "Weighting":
        """For `size` values, of which the last are padding."""
        shape, dtype = Shape(*map(int, rows.shape)), estimator.traced.program.dtype
        by_row = (rows.weights, rows.square_weights, rows.gain_weights, rows.noise_weights)
        narrow = [
            each.astype(dtype)
            for each in (*(np.pad(own, (0, size - len(own))) for own in by_row), rows.fit_weights[:FIT_ERRORS])
        ]
        *weights, fit_weights, usual_noise = (
            schedule.placement.put(pack(each)) for each in (*narrow, np.atleast_1d(rows.usual_noise))
        )
        owners, log_scales = np.arange(shape.events + 1), estimator.totals.log_scales
        totals = Totals.build(owners, log_scales, np.append(rows.inverse_draws, 0), dtype, schedule.placement)
        return cls(weights, fit_weights, usual_noise, totals, shape, schedule.on_cpu)

    def estimate(self, point: tuple[Array, Population]) -> Estimate:
        """From the values, and the population that gave them."""
        values, population = jax.lax.optimization_barrier(point[0]).ravel(), point[1]
        weights, square_weights, gain_weights, noise_weights = map(unpack, self.weights)
        terms = [values * weights, values**2 * square_weights, values * gain_weights, values**2 * noise_weights]
        by_tile = joint_sums([term.reshape(-1, TILE) for term in terms], self.on_cpu)
        # Without this, XLA fuses the slopes of the slices below into the loop over rows, and cannot vectorise that.
        by_tile, values = jax.lax.optimization_barrier((by_tile, values))
        parts = self.shape.split(jnp.stack(by_tile), TILE)
        events, (total, square, _, noise), spins = (part.sum(-1, jnp.float64) for part in parts)
        # Where the subsample is far noisier than at any anchor, its upward flukes would trap a sampler.
        noise /= jnp.maximum(total, 1e-15) ** 2
        excess = jnp.maximum(noise - unpack(self.usual_noise)[0], 0.0)
        gain = 1 + _NOISE_PENALTY * self.shape.events * excess
        if self.shape.spin_rows:
            inverse = 1 / jnp.maximum(spins[0], 1e-30)
            by_fit = jnp.matmul(unpack(self.fit_weights), self.shape.split(values)[2], precision="highest").astype(
                jnp.float64
            )
            square += (spins[1] + jnp.sum(by_fit**2)) * (inverse * total) ** 2
            gain *= jnp.maximum(1 + spins[2] * inverse, LEAST_GAIN)
        total, square = total * gain, square * gain**2
        sums = Sums(jnp.append(events[0], total), jnp.append(events[1], square))
        return self.totals.estimate(sums, population)


class Subsample(eqx.Module):
    """It has the methods of an `Estimator` that samplers need, at a cost set by the number of events alone."""

    traced: TracedModel
    kernel: Kernel
    weighting: Weighting

    @classmethod
    def build(cls, estimator: Estimator, rows: Rows) -> "Subsample":
        schedule = subsample_schedule(estimator)
        layout, put = Layout.plan([len(rows.indices)], schedule.block_rows), schedule.placement.put
        indices, tiles = np.resize(rows.indices, layout.shape), layout.arranged()
        columns = [put(column) for column in _gathered(estimator.kernels, indices, schedule)]
        order = put(tiles.groups), put(tiles.slots(layout.sizes))
        kernel = Kernel(columns, *order, estimator.traced.program, layout, schedule)
        return cls(estimator.traced, kernel, Weighting.build(estimator, rows, indices.size, schedule))

    @property
    def schedule(self) -> Schedule:
        return self.kernel.schedule

    @property
    def shape(self) -> Shape:
        return self.weighting.shape

    def evaluate(self, points: Mapping[str, np.ndarray]) -> Estimate:
        """The estimate for each row of the parameters, as NumPy arrays."""
        return self._map(points, Stage(Weighting.estimate, self.weighting, at_once=True))

    def values(self, points: Mapping[str, np.ndarray]) -> np.ndarray:
        """w, over (point, row)."""
        return self._map(points)[0][:, : self.shape.rows]

    def _map(self, points: Mapping[str, np.ndarray], *later: Stage) -> Any:
        batch = min(self.schedule.batch, math.ceil(_MOST_VALUES / self.shape.rows))
        return self.traced.map(points, self.schedule, Stage(_values, self.kernel), *later, batch=batch)

    def differentiable(self, function: Callable[[Any, Estimate], Array], data: Any, params: Any, smooth: Any) -> Any:
        """The scalar `function(data, estimate)`, with the gradient that it would have if hard edges were ramps.

        If `smooth` holds, they are ramps in its value too.
        """
        population = self.traced.population(params)
        inputs = (self.weighting, data, population._replace(constants=([], [])))
        scalars, _ = self.kernel.statistics(
            partial(_scalar, function), inputs, population.constants, jnp.asarray(smooth)
        )
        return scalars[0]


def subsample_schedule(estimator: Estimator) -> Schedule:
    """However large the data, every device can hold a whole subsample."""
    schedule = estimator.kernel.schedule
    return replace(schedule, placement=Placement(schedule.placement.devices))


def _scalar(function: Callable[[Any, Estimate], Array], values: Array, inputs: Any) -> tuple[list[Array], None]:
    weighting, data, population = inputs
    return [function(data, weighting.estimate((values, population)))], None


def _values(kernel: Kernel, population: Population) -> tuple[Array, Population]:
    return kernel.values(population.constants).ravel(), population._replace(constants=([], []))


def _gathered(kernels: Sequence[Kernel], indices: np.ndarray, schedule: Schedule) -> list[np.ndarray]:
    """Each column at some rows, from kernels that lie end to end."""
    found = [np.empty(indices.shape + column.shape[3:], column.dtype) for column in kernels[0].columns]
    for kernel in kernels:
        slots = np.asarray(kernel.slots)
        here = (indices >= 0) & (indices < len(slots))
        taken = _take(schedule.placement)(kernel.columns, slots.take(indices, mode="clip"))
        for target, column in zip(found, taken, strict=True):
            target[here] = np.asarray(column)[here]
        indices = indices - len(slots)
    return found


@cache
def _take(placement: Placement) -> Any:
    def take(columns: list[Array], slots: Array) -> list[Array]:
        return [jax.lax.collapse(column, 0, 3)[slots] for column in columns]

    return jax.jit(take, out_shardings=placement.everywhere)
