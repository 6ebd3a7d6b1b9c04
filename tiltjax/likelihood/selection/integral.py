"""The integral of a population's spins against the fitted gain, with its variance."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltjax.kernel.arithmetic import joint_sums
from tiltjax.kernel.program import Constants, Program
from tiltjax.kernel.schedule import Schedule
from tiltjax.kernel.sums import Kernel, Sums
from tiltjax.kernel.tiles import pack, unpack
from tiltjax.likelihood.selection.quadrature import ROW, Quadrature

_LEAST_SUM = 1e-30
_JACKKNIFE = 0.999  # under 1, to stay finite where one injection has all the weight


class Terms(NamedTuple):
    """The integral, and independent parts of its relative error: from each injection's points, and from the fit."""

    integral: Array
    by_injection: Array
    by_fit: Array
    is_empty: Array
    detected: list[Array]  # the weight of each point among detections


class SpinIntegral(eqx.Module):
    """A `Quadrature` on the device. It completes the last group of the main kernel, or adds one. It needs x64 on."""

    kernel: Kernel
    gains: list[Array]
    errors: Array  # after a first row of ones
    is_average: bool = eqx.field(static=True)

    @classmethod
    def build(
        cls, program: Program, rows: Mapping[str, np.ndarray], quadrature: Quadrature, schedule: Schedule
    ) -> "SpinIntegral":
        flat = quadrature.errors.reshape(len(quadrature.errors), -1)
        arrays = (np.vstack([np.ones(flat.shape[1]), flat]), *quadrature.gains)
        errors, *gains = (schedule.placement.put(pack(array.astype(program.dtype))) for array in arrays)
        return cls(Kernel.build(program, [rows], schedule), gains, errors, quadrature.is_average)

    def on_host(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The gain of each row of the kernel; the rows at which the fit's errors are known; and those errors."""
        dtype, size = self.kernel.program.dtype, len(self.gains[0])
        gains = np.concatenate([np.asarray(each).view(dtype).ravel() for each in self.gains])
        errors = np.asarray(self.errors).view(dtype).reshape(len(self.errors), -1)[1:]
        rows = size * np.arange(len(self.gains))[:, None] + np.arange(errors.shape[1] // len(self.gains))
        return gains, rows.ravel(), errors

    def completed(self, sums: Sums, constants: Constants, variance_gradient: bool, smooth: bool = False) -> Sums:
        """Sums whose last group has the smoothed efficiency, and a sum of squares that gives its whole variance."""
        function = partial(_integral_and_variance, self.is_average, self.kernel.schedule.on_cpu, variance_gradient)
        moving, fixed = self.kernel.statistics(function, (self.gains, self.errors), constants, smooth)
        integral, variance = moving + fixed
        w, w_squared = (sums.w[-1], sums.w_squared[-1]) if self.is_average else (1.0, 0.0)
        last = Sums(w * integral, (w_squared + w**2 * variance) * integral**2)
        return jax.tree.map(lambda each, new: jnp.append(each[:-1] if self.is_average else each, new), sums, last)

    def terms(self, values: Array) -> Terms:
        """From the kernel's `values`."""
        return _terms(self.is_average, self.kernel.schedule.on_cpu, values, self.gains, self.errors)


def _totals(terms: list[Array], on_cpu: bool) -> list[Array]:
    """Only short sums are taken in the terms' own precision."""
    return [part.sum(dtype=jnp.float64) for part in joint_sums([term.reshape(-1, ROW) for term in terms], on_cpu)]


@partial(jax.jit, static_argnums=(0, 1))
def _terms(is_average: bool, on_cpu: bool, values: Array, gains: Sequence[Array], errors: Array) -> Terms:
    def inverse(total: Array) -> Array:
        return (1 / jnp.maximum(total, _LEAST_SUM)).astype(values.dtype)

    gains, errors = jax.tree.map(unpack, (gains, errors))
    # One flat array for each point, since XLA does not vectorise work on a reshaped slice.
    size = len(gains[0])
    weights = [values.ravel()[start : start + size] for start in range(0, size * len(gains), size)]
    detected = [w * gain for w, gain in zip(weights, gains, strict=True)]
    plain_total, total = _totals([reduce(add, weights), reduce(add, detected)], on_cpu)
    by_injection = reduce(add, detected) * inverse(total)
    if is_average:
        # The change without that injection. To first order, a few heavy points would hide their own noise.
        shares = reduce(add, weights) * inverse(plain_total)
        by_injection = (by_injection - shares) / (1 - _JACKKNIFE * shares)
    few = jnp.concatenate([each[: errors.shape[1] // len(gains)] for each in detected])
    sums = jnp.sum(errors * few, axis=1)
    is_empty = sums[0] < _LEAST_SUM
    average = jnp.where(is_empty, 1.0, total / jnp.where(is_empty, 1.0, plain_total))
    by_fit = sums[1:] * inverse(sums[0].astype(jnp.float64))
    return Terms(average if is_average else total, by_injection, by_fit, is_empty, detected)


def _integral_and_variance(
    is_average: bool, on_cpu: bool, variance_gradient: bool, values: Array, data: tuple[list[Array], Array]
) -> tuple[list[Array], list[Array]]:
    terms = _terms(is_average, on_cpu, values, *data)
    variance = (jnp.sum(terms.by_injection**2) + jnp.sum(terms.by_fit**2)).astype(jnp.float64)
    # Where no point lies in the population, nothing is known of its gain.
    variance = jnp.where(terms.is_empty, 1.0, variance)
    return ([terms.integral, variance], []) if variance_gradient else ([terms.integral], [variance])
