"""From the kernel's sums to ln L, its variance and every N_eff: the one code path behind all of them."""

import logging
from collections.abc import Mapping, Sequence
from functools import lru_cache

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltjax.columns import COLUMNS
from tiltjax.inference.estimate import Estimate
from tiltjax.inference.runs import Run
from tiltjax.kernel.program import Program
from tiltjax.kernel.schedule import Schedule
from tiltjax.kernel.sums import Kernel, Sums
from tiltjax.kernel.tiles import WEIGHT, pack, unpack
from tiltjax.kernel.verify import agrees_with_plain
from tiltjax.models import Model

logger = logging.getLogger(__name__)


class Estimator(eqx.Module):
    """All that a compiled function needs to know of a model and its data. Its methods need x64 on."""

    kernel: Kernel
    owner_of_run: Array
    run_constants: Array  # each run's scale relative to its owner's, and 1 / its number of draws
    owner_log_scale: Array

    @classmethod
    def build(cls, model: Model, runs: Sequence[Run], precision: str, schedule: Schedule) -> "Estimator":
        program = _trusted_program(model, runs, precision, schedule)
        owners = np.array([run.owner for run in runs], np.int32)
        log_scales = np.array([run.log_scale for run in runs])
        owner_log_scale = np.maximum.reduceat(log_scales, np.unique(owners, return_index=True)[1])
        constants = np.stack([np.exp(log_scales - owner_log_scale[owners]), [1 / run.draws for run in runs]])
        kernel = Kernel.build(program, [run.rows for run in runs], schedule)
        return cls(kernel, *(schedule.placement.put(pack(array)) for array in (owners, constants, owner_log_scale)))

    def estimate(self, params: Mapping[str, Array], variance_gradient: bool = False) -> Estimate:
        return self._combine(self.kernel.sums(params, variance_gradient))

    def exact_and_smooth(self, params: Mapping[str, Array]) -> tuple[Estimate, Estimate]:
        """The exact estimate, and one with ramps for hard edges that has gradients throughout."""
        exact, smooth = self.kernel.exact_and_smooth_sums(params)
        return self._combine(exact), self._combine(smooth)

    def _combine(self, sums: Sums) -> Estimate:
        (scale, inverse_draws), log_scale = unpack(self.run_constants), unpack(self.owner_log_scale)
        count = len(log_scale) - 1
        # Far in the tails w^2 underflows float32 before w does. One sample then carries the sum.
        w_squared = (
            jnp.where(sums.w < 1e-16, sums.w**2, sums.w_squared)
            if self.kernel.program.dtype == np.float32
            else sums.w_squared
        )
        per_run = jnp.stack([scale * sums.w, scale**2 * w_squared, (scale * sums.w) ** 2 * inverse_draws], axis=1)
        total, square, mean_square = jax.ops.segment_sum(
            per_run, self.owner_of_run, count + 1, indices_are_sorted=True
        ).T
        empty = jnp.abs(total) < 1e-150
        total = jnp.where(empty, 1.0, total)
        log_mean = jnp.where(empty, -jnp.inf, jnp.log(total) + log_scale)
        variance = jnp.where(empty, 1.0, jnp.maximum((square - mean_square) / total**2, 1e-30))
        n_eff = jnp.where(empty, 0.0, total**2 / jnp.where(empty, 1.0, square))
        log_likelihood = jnp.sum(jnp.where(empty, 0.0, log_mean) * np.append(np.ones(count), -count))
        selection_variance = count**2 * variance[-1]
        return Estimate(
            log_likelihood=log_likelihood + jnp.where(empty.any(), -jnp.inf, 0.0),
            variance=variance[:-1].sum() + selection_variance + jnp.where(empty.any(), jnp.inf, 0.0),
            event_log_likelihood=log_mean[:-1],
            event_variance=jnp.where(empty, jnp.inf, variance)[:-1],
            event_n_eff=n_eff[:-1],
            efficiency=jnp.exp(log_mean[-1]),
            injection_n_eff=jnp.where(empty[-1], 0.0, 1 / variance[-1]),
            selection_variance=selection_variance,
        )


@lru_cache(maxsize=64)
def _program(model: Model, sectors: tuple[str, ...], precision: str, plain: bool) -> Program:
    """Cached, so that one model on many catalogs of one shape compiles once."""

    def weight(sample: Mapping[str, Array], params: Mapping[str, Array]) -> Array:
        shares = {sector: sample[sector] for sector in sectors}
        return sample[WEIGHT] * model.density_across_sectors({name: sample[name] for name in COLUMNS}, params, shares)

    return Program(weight, (*COLUMNS, *sectors, WEIGHT), model.parameters, precision, plain)


def _trusted_program(model: Model, runs: Sequence[Run], precision: str, schedule: Schedule) -> Program:
    """The fast program where it gives the plain function's values, else the plain one in float64."""
    sectors = tuple(name for name in runs[0].rows if name not in (*COLUMNS, WEIGHT))
    fast = _program(model, sectors, precision, False)
    if model.stock_priors and all(factor.built_in for factor in model.factors):
        return fast
    random = np.random.default_rng(0)
    picks = [(run, random.integers(len(run.rows[WEIGHT]), size=max(1, 1500 // len(runs)))) for run in runs]
    picks.append((runs[-1], random.integers(len(runs[-1].rows[WEIGHT]), size=500)))
    rows = {name: np.concatenate([run.rows[name][index] for run, index in picks], dtype=float) for name in runs[0].rows}
    # Half the points are pushed towards the prior's corners.
    positions = random.standard_normal((128, len(model.parameters))) * np.repeat([[1.0], [2.0]], 64, axis=0)
    if agrees_with_plain(fast, rows, model.prior.params_at(positions), schedule.on_cpu):
        return fast
    logger.warning("Model %r loses precision on the fast path, so it runs as written, in float64.", model.name)
    return _program(model, sectors, "float64", True)
