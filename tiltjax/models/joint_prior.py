"""The prior of a whole model, as a map from the unit cube."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtr, ndtri
from jax.typing import ArrayLike

from tiltjax.errors import TiltjaxError
from tiltjax.models.constraints import Constraint, Priors, Values
from tiltjax.models.priors import Prior


class JointPrior:
    """The normalised prior of the free parameters `names`. Vectors hold them in that order, on the last axis."""

    def __init__(self, priors: Priors, constraints: Sequence[Constraint]) -> None:
        self.names = tuple(name for name, prior in priors.items() if isinstance(prior, Prior))
        self._blocks = [block for constraint in constraints if (block := constraint.block(priors)) is not None]
        constrained = [name for block in self._blocks for name in block.names]
        if twice := {name for name in constrained if constrained.count(name) > 1}:
            raise TiltjaxError(f"{', '.join(sorted(twice))} cannot take part in two constraints. Rename one use.")
        self._independent = {
            name: prior for name, prior in priors.items() if isinstance(prior, Prior) and name not in constrained
        }

    def from_unit(self, unit: ArrayLike) -> dict[str, Array]:
        """Parameters that follow the prior when `unit` is uniform on the cube."""
        by_name = dict(zip(self.names, jnp.moveaxis(jnp.asarray(unit), -1, 0), strict=True))
        values = {name: prior.icdf(by_name[name]) for name, prior in self._independent.items()}
        for block in self._blocks:
            values |= block.from_unit(by_name)
        return {name: values[name] for name in self.names}

    def to_unit(self, params: Values) -> Array:
        """The inverse of `from_unit`."""
        unit = {name: prior.cdf(params[name]) for name, prior in self._independent.items()}
        for block in self._blocks:
            unit |= block.to_unit(params)
        return jnp.stack([unit[name] for name in self.names], axis=-1)

    def from_normal(self, position: ArrayLike) -> dict[str, Array]:
        """Parameters that follow the prior when `position` is standard normal. Samplers move in this space."""
        return self.from_unit(_open_interval(ndtr(jnp.asarray(position))))

    def to_normal(self, params: Values) -> Array:
        """The inverse of `from_normal`."""
        return ndtri(_open_interval(self.to_unit(params)))

    def log_prob(self, params: Values) -> Array:
        terms = [prior.log_prob(params[name]) for name, prior in self._independent.items()]
        return sum((*terms, *(block.log_prob(params) for block in self._blocks)), jnp.zeros(()))

    def sample(self, count: int, seed: int = 0) -> dict[str, np.ndarray]:
        """`count` float64 draws of each parameter."""
        return self.params_at(np.random.default_rng(seed).standard_normal((count, len(self.names))))

    def params_at(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        """`from_normal` in float64, for NumPy arrays of any length without compiling again."""
        rows = positions.reshape(-1, len(self.names)) if self.names else positions
        padded = np.concatenate([rows, np.zeros((-len(rows) % 1024, len(self.names)))])
        with jax.enable_x64():
            parts = [self._from_normal_compiled(padded[start : start + 1024]) for start in range(0, len(rows), 1024)]
        return {
            name: np.concatenate([part[name] for part in parts])[: len(rows)].reshape(positions.shape[:-1])
            for name in self.names
        }

    @cached_property
    def _from_normal_compiled(self) -> "jax.stages.Wrapped":
        return jax.jit(self.from_normal)


def _open_interval(unit: Array) -> Array:
    """Keep off the ends, where unbounded priors map to infinity."""
    margin = jnp.finfo(unit.dtype).eps
    return jnp.clip(unit, margin, 1 - margin)


Params = Mapping[str, ArrayLike]
