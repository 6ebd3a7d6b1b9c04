"""A model at one value of its parameters, before it meets any data."""

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltjax.kernel.parallel import Stage, map_points
from tiltjax.kernel.program import Constants, Program
from tiltjax.kernel.schedule import Schedule
from tiltjax.kernel.tiles import WEIGHT
from tiltjax.models import Model
from tiltjax.models.domain import is_undefined
from tiltjax.models.factors import LACKING


class Population(NamedTuple):
    """All that depends on the parameters alone, such as normalisations."""

    constants: Constants
    is_undefined: Any
    is_nan: Any


class TracedModel(eqx.Module):
    """A model with the program that weighs a sample under it. Its methods need x64 on."""

    model: Model = eqx.field(static=True)
    program: Program = eqx.field(static=True)

    def population(self, params: Mapping[str, Array]) -> Population:
        is_nan = jnp.isnan(sum(map(jnp.sum, params.values())))
        return Population(self.program.constants(params), jnp.asarray(is_undefined(self.model, params)), is_nan)

    def map(self, points: Any, schedule: Schedule, *stages: Stage, batch: int | None = None) -> Any:
        """The population at each row of the parameters in `points`, passed through any `stages`, on every core.

        The populations take most of the compiling, so they are a program of their own that all uses share.
        """
        # A model without free parameters still needs an axis to map over.
        return map_points([Stage(TracedModel.population, self), *stages], points or {"": np.zeros(1)}, schedule, batch)


@lru_cache(maxsize=64)
def traced(frozen: Model, columns: tuple[str, ...], precision: str, plain: bool) -> TracedModel:
    """Cached, so that one model on many catalogs of one shape compiles once."""
    return TracedModel(frozen, Program(partial(sample_weight, frozen), columns, frozen.prior.shapes, precision, plain))


def sample_weight(model: Model, row: Mapping[str, Array], params: Mapping[str, Array]) -> Array:
    """The weight of one row of a `SampleSet`."""
    shares = {sector: row[sector] for sector in LACKING if sector in row}
    return row[WEIGHT] * model.density_across_sectors(
        {name: row[name] for name in row if name not in (*shares, WEIGHT)}, params, shares
    )
