"""The likelihood of a subsample, on the device."""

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


class Subsample(eqx.Module):
    """It has the methods of an `Estimator` that samplers need, at a cost set by the number of events alone."""

    traced: TracedModel
    kernel: Kernel
    weights: list[Array]
    fit_weights: Array
    noise_weights: Array
    usual_noise: Array
    totals: Totals
    shape: Shape = eqx.field(static=True)

    @classmethod
    def build(cls, estimator: Estimator, rows: Rows) -> "Subsample":
        shape, program = Shape(*map(int, rows.shape)), estimator.traced.program
        schedule = subsample_schedule(estimator)
        layout, put = Layout.plan([shape.rows], schedule.block_rows), schedule.placement.put
        indices = np.resize(rows.indices, layout.shape)
        columns = [put(column) for column in _gathered(estimator.kernels, indices, schedule)]
        weights = [
            put(pack(np.pad(each, (0, indices.size - len(each))).astype(program.dtype).reshape(layout.shape)))
            for each in (rows.weights, rows.square_weights, rows.gain_weights)
        ]
        owners, log_scales = np.arange(shape.events + 1), estimator.totals.log_scales
        totals = Totals.build(owners, log_scales, np.append(rows.inverse_draws, 0), program.dtype, schedule.placement)
        tiles = layout.arranged()
        kernel = Kernel(columns, put(tiles.groups), put(tiles.slots(layout.sizes)), program, layout, schedule)
        narrow = (each.astype(program.dtype) for each in (rows.fit_weights[:FIT_ERRORS], rows.noise_weights))
        others = (put(pack(each)) for each in (*narrow, np.atleast_1d(rows.usual_noise)))
        return cls(estimator.traced, kernel, weights, *others, totals, shape)  # type: ignore[call-arg, arg-type]

    @property
    def schedule(self) -> Schedule:
        return self.kernel.schedule

    def estimate(self, params: Mapping[str, Array]) -> Estimate:
        return self.estimate_for(self.traced.population(params))

    def estimate_for(self, population: Population) -> Estimate:
        return self._from_values(self.kernel.values(population.constants), population)

    def evaluate(self, points: Mapping[str, np.ndarray]) -> Estimate:
        """`estimate` for each row of the parameters, as NumPy arrays."""
        return self.traced.map(Subsample.estimate_for, self, points, self.schedule, self.schedule.cheap_batch)

    def values(self, points: Mapping[str, np.ndarray]) -> np.ndarray:
        """w, over (point, row)."""
        return np.asarray(self.traced.map(_values, self.kernel, points, self.schedule))[:, : self.shape.rows]

    def differentiable(self, function: Callable[[Any, Estimate], Array], data: Any, params: Any, smooth: Any) -> Any:
        """The scalar `function(data, estimate)`, with the gradient that it would have if hard edges were ramps.

        If `smooth` holds, they are ramps in its value too.
        """
        population = self.traced.population(params)
        inputs = (self, data, population._replace(constants=([], [])))
        return self.kernel.statistics(partial(_scalar, function), inputs, population.constants, jnp.asarray(smooth))[0][
            0
        ]

    def _from_values(self, values: Array, population: Population) -> Estimate:
        weights, square_weights, gain_weights = map(unpack, self.weights)
        terms = [values * weights, values * values * square_weights, values * gain_weights]
        by_tile = jnp.stack(joint_sums([term.reshape(-1, TILE) for term in terms], self.schedule.on_cpu))
        events, (total, square, _), spins = (part.sum(-1, jnp.float64) for part in self.shape.split(by_tile, TILE))
        _, injection_values, spin_values = self.shape.split(values.ravel())
        # Where the subsample is far noisier than at any anchor, its upward flukes would trap a sampler.
        noise = jnp.sum(unpack(self.noise_weights) * injection_values**2) / jnp.maximum(total, 1e-15) ** 2
        excess = jnp.maximum(noise - unpack(self.usual_noise)[0], 0.0)
        gain = 1 + _NOISE_PENALTY * self.shape.events * excess
        if self.shape.spin_rows:
            inverse = 1 / jnp.maximum(spins[0], 1e-30)
            by_fit = jnp.sum(unpack(self.fit_weights) * spin_values, axis=1).astype(jnp.float64)
            square += (spins[1] + jnp.sum(by_fit**2)) * (inverse * total) ** 2
            gain *= jnp.maximum(1 + spins[2] * inverse, LEAST_GAIN)
        total, square = total * gain, square * gain**2
        sums = Sums(jnp.append(events[0], total), jnp.append(events[1], square))
        return self.totals.estimate(sums, population)


def subsample_schedule(estimator: Estimator) -> Schedule:
    """However large the data, every device can hold a whole subsample."""
    schedule = estimator.kernel.schedule
    return replace(schedule, placement=Placement(schedule.placement.devices))


def _scalar(function: Callable[[Any, Estimate], Array], values: Array, inputs: Any) -> tuple[list[Array], None]:
    subsample, data, population = inputs
    return [function(data, subsample._from_values(values, population))], None


def _values(kernel: Kernel, population: Population) -> Array:
    return kernel.values(population.constants).ravel()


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
