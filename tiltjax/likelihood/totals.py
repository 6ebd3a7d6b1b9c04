"""From sums of weights to ln L, its variance and every N_eff: the one set of formulas behind all of them."""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltjax.kernel.placement import Placement
from tiltjax.kernel.sums import Sums
from tiltjax.kernel.tiles import pack, unpack
from tiltjax.likelihood.estimate import Estimate
from tiltjax.likelihood.population import Population

# Below this sum of weights, their squares underflow float32.
FLOAT32_FLOOR = 1e-16


class Totals(eqx.Module):
    """How the sums of independent runs of samples add up for their owners: the events, and then the injections."""

    owner_of_run: Array
    run_constants: Array  # each run's scale relative to its owner's, and 1 / its number of draws
    owner_log_scale: Array
    in_float32: bool = eqx.field(static=True)

    @classmethod
    def build(
        cls, owners: np.ndarray, log_scales: np.ndarray, inverse_draws: np.ndarray, dtype: np.dtype, on: Placement
    ) -> "Totals":
        """The arrays have an entry for each run, in the order of their owners."""
        owner_log_scale = np.maximum.reduceat(log_scales, np.unique(owners, return_index=True)[1])
        constants = np.stack([np.exp(log_scales - owner_log_scale[owners]), inverse_draws])
        arrays = (on.put(pack(array)) for array in (owners.astype(np.int32), constants, owner_log_scale))
        return cls(*arrays, dtype == np.float32)  # type: ignore[call-arg, arg-type]

    @property
    def log_scales(self) -> np.ndarray:
        """For each owner, ln(mean weight) minus ln of its scaled sum."""
        return np.asarray(self.owner_log_scale).view(np.float64)[:, 0]

    @property
    def run_scales(self) -> np.ndarray:
        return np.asarray(self.run_constants).view(np.float64)[0, :, 0]

    def estimate(self, sums: Sums, population: Population) -> Estimate:
        (scale, inverse_draws), log_scale = unpack(self.run_constants), unpack(self.owner_log_scale)
        count = len(log_scale) - 1
        # Far in the tails w^2 underflows float32 before w does. One sample then carries the sum.
        w_squared = jnp.where(sums.w < FLOAT32_FLOOR, sums.w**2, sums.w_squared) if self.in_float32 else sums.w_squared
        total, square, mean_square = scale * sums.w, scale**2 * w_squared, (scale * sums.w) ** 2 * inverse_draws
        if len(scale) > count + 1:
            per_run = jnp.stack([total, square, mean_square], axis=1)
            total, square, mean_square = jax.ops.segment_sum(
                per_run, self.owner_of_run, count + 1, indices_are_sorted=True
            ).T
        empty = (jnp.abs(total) < 1e-150) | population.is_undefined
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
        return jax.tree.map(partial(jnp.where, population.is_nan, jnp.nan), estimate)
