"""From the kernel's sums to ln L, its variance and every N_eff: the one code path behind all of them."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltjax.kernel.program import Constants, Program
from tiltjax.kernel.schedule import Schedule
from tiltjax.kernel.sums import Kernel, Sums
from tiltjax.kernel.tiles import WEIGHT, pack, unpack
from tiltjax.likelihood.estimate import Estimate
from tiltjax.likelihood.sample_sets import SampleSet
from tiltjax.likelihood.selection.integral import SpinIntegral
from tiltjax.models import Model
from tiltjax.models.domain import is_undefined
from tiltjax.models.factors import LACKING

# Below this sum of weights, their squares underflow float32.
FLOAT32_FLOOR = 1e-16


class Estimator(eqx.Module):
    """All that a compiled function needs to know of a model and its data. Its methods need x64 on."""

    model: Model = eqx.field(static=True)
    kernel: Kernel
    spin_integral: SpinIntegral | None  # with smoothed selection
    owner_of_run: Array
    run_constants: Array  # each run's scale relative to its owner's, and 1 / its number of draws
    owner_log_scale: Array

    @classmethod
    def build(
        cls, model: Model, runs: Sequence[SampleSet], precision: str, plain: bool, schedule: Schedule
    ) -> "Estimator":
        """With `plain`, the model's own order of operations is kept."""
        program = _program(model.frozen(), tuple(runs[0].rows), precision, plain)
        kernel = Kernel.build(program, [run.rows for run in runs if not run.quadrature], schedule)
        quadrature = runs[-1].quadrature
        spin_integral = SpinIntegral.build(program, runs[-1].rows, quadrature, schedule) if quadrature else None
        runs = runs[:-1] if quadrature and quadrature.is_average else runs
        owners = np.array([run.owner for run in runs], np.int32)
        log_scales = np.array([run.log_scale for run in runs])
        owner_log_scale = np.maximum.reduceat(log_scales, np.unique(owners, return_index=True)[1])
        # One sample says nothing of its scatter. It gets the largest relative variance that any number can show, 1.
        inverse_draws = [1 / run.draws if run.draws > 1 else 0.0 for run in runs]
        constants = np.stack([np.exp(log_scales - owner_log_scale[owners]), inverse_draws])
        arrays = (schedule.placement.put(pack(array)) for array in (owners, constants, owner_log_scale))
        return cls(model.frozen(), kernel, spin_integral, *arrays)

    @property
    def log_scales(self) -> np.ndarray:
        """For each event and then the injections, ln(mean weight) minus ln of the kernel's sum."""
        return np.asarray(self.owner_log_scale).view(np.float64)[:, 0]

    def estimate(self, params: Mapping[str, Array], variance_gradient: bool = False) -> Estimate:
        constants = self.kernel.program.constants(params)
        sums = self.kernel.sums(constants, variance_gradient)
        return self._combine(self._completed(sums, constants, variance_gradient), params)

    def exact_and_smooth(self, params: Mapping[str, Array]) -> tuple[Estimate, Estimate]:
        """The exact estimate, and one with ramps for hard edges that has gradients throughout."""
        constants = self.kernel.program.constants(params)
        exact, smooth = self.kernel.exact_and_smooth_sums(constants)
        exact = self._completed(exact, jax.lax.stop_gradient(constants), False)
        return self._combine(exact, params), self._combine(self._completed(smooth, constants, True, True), params)

    def _completed(self, sums: Sums, constants: Constants, variance_gradient: bool, smooth: bool = False) -> Sums:
        return self.spin_integral.completed(sums, constants, variance_gradient, smooth) if self.spin_integral else sums

    def _combine(self, sums: Sums, params: Mapping[str, Array]) -> Estimate:
        (scale, inverse_draws), log_scale = unpack(self.run_constants), unpack(self.owner_log_scale)
        count = len(log_scale) - 1
        # Far in the tails w^2 underflows float32 before w does. One sample then carries the sum.
        w_squared = (
            jnp.where(sums.w < FLOAT32_FLOOR, sums.w**2, sums.w_squared)
            if self.kernel.program.dtype == np.float32
            else sums.w_squared
        )
        per_run = jnp.stack([scale * sums.w, scale**2 * w_squared, (scale * sums.w) ** 2 * inverse_draws], axis=1)
        total, square, mean_square = jax.ops.segment_sum(
            per_run, self.owner_of_run, count + 1, indices_are_sorted=True
        ).T
        empty = (jnp.abs(total) < 1e-150) | is_undefined(self.model, params)
        total = jnp.where(empty, 1.0, total)
        log_mean = jnp.where(empty, -jnp.inf, jnp.log(total) + log_scale)
        variance = jnp.where(empty, 1.0, jnp.maximum((square - mean_square) / total**2, 1e-30))
        n_eff = jnp.where(empty, 0.0, total**2 / jnp.where(empty, 1.0, square))
        log_likelihood = jnp.sum(jnp.where(empty, 0.0, log_mean) * np.append(np.ones(count), -count))
        selection_variance = count**2 * variance[-1]
        estimate = Estimate(
            log_likelihood=log_likelihood + jnp.where(empty.any(), -jnp.inf, 0.0),
            variance=variance[:-1].sum() + selection_variance + jnp.where(empty.any(), jnp.inf, 0.0),
            event_log_likelihood=log_mean[:-1],
            event_variance=jnp.where(empty, jnp.inf, variance)[:-1],
            event_n_eff=n_eff[:-1],
            efficiency=jnp.exp(log_mean[-1]),
            injection_n_eff=jnp.where(empty[-1], 0.0, 1 / variance[-1]),
            selection_variance=selection_variance,
        )
        # A comparison with NaN is false, so an edge would hide it.
        return jax.tree.map(partial(jnp.where, jnp.isnan(sum(map(jnp.sum, params.values()))), jnp.nan), estimate)


def sample_weight(model: Model, row: Mapping[str, Array], params: Mapping[str, Array]) -> Array:
    """The weight of one row of a `SampleSet`."""
    shares = {sector: row[sector] for sector in LACKING if sector in row}
    return row[WEIGHT] * model.density_across_sectors(
        {name: row[name] for name in row if name not in (*shares, WEIGHT)}, params, shares
    )


@lru_cache(maxsize=64)
def _program(frozen: Model, columns: tuple[str, ...], precision: str, plain: bool) -> Program:
    """Cached, so that one model on many catalogs of one shape compiles once."""
    return Program(partial(sample_weight, frozen), columns, frozen.prior.shapes, precision, plain)
