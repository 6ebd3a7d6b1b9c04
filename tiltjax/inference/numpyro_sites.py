"""A NumPyro site for each parameter, in coordinates that put NumPyro's default start inside the cut.

NumPyro starts uniformly between -2 and 2 in each unconstrained coordinate, and a model has no other say in that. So
these coordinates are centred on a point of the posterior, and scaled to make that box small.
"""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from numpyro.distributions import ImproperUniform, biject_to, constraints, transforms

from tiltjax.borrowed_settings import borrowed_settings
from tiltjax.inference.explore.exploration import explore
from tiltjax.inference.run.context import Context
from tiltjax.likelihood.hierarchical import Likelihood
from tiltjax.models import Model
from tiltjax.models.constraints import Between, Simplex

_CANDIDATES = 32
_SCALE = 0.02  # of the posterior's width


class _Support(constraints.Constraint):
    """A parameter's range, with the `shift` that centres and scales its unconstrained coordinate."""

    def __init__(self, bounds: constraints.Constraint, shift: transforms.AffineTransform) -> None:
        self.bounds, self.shift = bounds, shift

    def __call__(self, value: Any) -> Any:
        return self.bounds(value)

    def feasible_like(self, prototype: Any) -> Any:
        return self.bounds.feasible_like(prototype)

    def tree_flatten(self) -> tuple[Any, Any]:
        return (self.bounds, self.shift), (("bounds", "shift"), {})


@biject_to.register(_Support)
def _onto_support(support: _Support) -> transforms.Transform:
    return transforms.ComposeTransform([support.shift, biject_to(support.bounds)])


class _Site(ImproperUniform):
    """Flat, since the joint prior is one factor. To sample it gives `draw`, its part of one draw of that prior."""

    pytree_data_fields = ("support", "draw")

    def __init__(self, support: _Support, draw: Array | None) -> None:
        self.draw = draw
        super().__init__(support, (), np.shape(support.shift.loc))

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        if sample_shape or self.draw is None:
            raise NotImplementedError  # NumPyro's other ways to start then fall back to its default
        return self.draw


_SHIFTS: WeakKeyDictionary[Likelihood, dict[str, transforms.AffineTransform]] = WeakKeyDictionary()


def sample_parameters(likelihood: Likelihood) -> dict[str, Array]:
    """The parameters as sample sites. The caller adds their prior as a factor."""
    if likelihood not in _SHIFTS:
        # NumPyro may be tracing, and another thread is outside that trace.
        with ThreadPoolExecutor(1) as untraced:
            _SHIFTS[likelihood] = untraced.submit(_find_shifts, likelihood).result()
    model, key = likelihood.model, numpyro.prng_key()
    draws = {} if key is None else model.prior.from_normal(jax.random.normal(key, (model.prior.size,)))
    params: dict[str, Array] = {}
    for name, shift in _SHIFTS[likelihood].items():
        params[name] = numpyro.sample(name, _Site(_Support(_bounds(model, name, params), shift), draws.get(name)))
    return params


@borrowed_settings()
def _find_shifts(likelihood: Likelihood) -> dict[str, transforms.AffineTransform]:
    """Explore as `tj.sample` does. Of some particles, the centre is the one deepest inside the cut."""
    context, model = Context(likelihood), likelihood.model
    positions = context.random("candidates").permutation(explore(context).flat)[:_CANDIDATES]
    deepest, draws = (
        likelihood.cut.margins(context.estimate(positions)).min(-1).argmax(),
        model.prior.params_at(positions),
    )
    hubs = [rule.hub for rule in model.constraints if isinstance(rule, Between)]
    shifts: dict[str, transforms.AffineTransform] = {}
    for name in sorted(draws, key=lambda name: name not in hubs):
        with jax.enable_x64():
            bounds = _bounds(model, name, {earlier: draws[earlier] for earlier in shifts})
            free = np.asarray(biject_to(bounds).inv(draws[name]))
        shifts[name] = transforms.AffineTransform(free[deepest], _SCALE * free.std(axis=0))
    return shifts


def _bounds(model: Model, name: str, earlier: Mapping[str, Any]) -> constraints.Constraint:
    """A parameter's range, given the `earlier` ones. Any constraint left as a wall would make trajectories diverge."""
    prior: Any = model.priors[name]
    low, high, known = prior.low, prior.high, {**model.fixed, **earlier}
    for rule in model.constraints:
        if isinstance(rule, Between) and name in rule.bounds and rule.hub in known:
            least, most = rule.bounds[name](jnp.asarray(known[rule.hub]))
            low, high = jnp.maximum(low, least), jnp.minimum(high, most)
        elif isinstance(rule, Simplex) and name in rule.names:
            high = jnp.minimum(high, 1 - sum(known.get(other, 0.0) for other in rule.names))
    if np.isinf(prior.low):
        return constraints.real if np.isinf(prior.high) else constraints.less_than(high)
    return constraints.greater_than(low) if np.isinf(prior.high) else constraints.interval(low, high)
