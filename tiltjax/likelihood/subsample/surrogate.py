"""What a sampler follows in place of the likelihood and its cut."""

from collections.abc import Mapping
from typing import Any

import equinox as eqx
import numpy as np
from jax import Array

from tiltjax.likelihood.cuts import Cut
from tiltjax.likelihood.estimate import Estimate
from tiltjax.likelihood.subsample.estimator import Subsample


class SoftCut(eqx.Module):
    """The likelihood to a `power`, 1 or 0, with a parabolic wall of some `stiffness` for the cut. NumPy or JAX."""

    cut: Cut = eqx.field(static=True)
    power: Any
    stiffness: Any

    @classmethod
    def of(cls, cut: Cut, power: float = 1) -> "SoftCut":
        """With no wall yet."""
        return cls(cut, np.array(power, float), np.array(0.0))

    def parts(self, estimate: Estimate) -> tuple[Any, Any]:
        """The likelihood's term, and the wall's at a stiffness of 1.

        Near the cut, that is half the square of the margin. It then steepens, as the flukes of ln L do out there.
        """
        xp = estimate.event_n_eff.__array_namespace__()
        is_zero, beyond = estimate.log_likelihood == -xp.inf, xp.minimum(self.cut.margins(estimate), 0.0)
        log_likelihood = self.power * xp.where(is_zero, 0.0, estimate.log_likelihood)
        return xp.where(is_zero, -xp.inf, log_likelihood), 2 * (xp.expm1(-beyond.clip(-20) / 2) ** 2).sum(-1)

    def log_likelihood(self, estimate: Estimate) -> Any:
        log_likelihood, wall = self.parts(estimate)
        return log_likelihood - self.stiffness * wall


class Surrogate(eqx.Module):
    """A subsample's likelihood under a soft cut. Draws made with it become exact once the full data reweight them."""

    subsample: Subsample
    soft_cut: SoftCut

    def __call__(self, params: Mapping[str, Array], smooth: Array | bool = False) -> Array:
        """Its gradient takes hard edges for ramps. If `smooth`, so does its value."""
        return self.subsample.differentiable(SoftCut.log_likelihood, self.soft_cut, params, smooth)
