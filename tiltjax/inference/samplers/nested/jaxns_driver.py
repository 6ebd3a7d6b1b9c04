"""All that touches jaxns. Every function here needs x64 on."""

import dataclasses
import logging.config
from collections.abc import Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_batching import custom_vmap, sequential_vmap
from jaxctx import get_parameter, wrap_random

from tiltjax.inference.explore.proposal import log_prior
from tiltjax.inference.samplers.nested.moves import Latent, Request, Space, height, point_above
from tiltjax.kernel.placement import local_device

# On import, jaxns would turn x64 on for good, choose a kind of random key, replace the root logger's handlers and
# open application.log.
with jax.enable_x64(), patch.object(logging.config, "dictConfig"):
    _partitionable = jax.config.jax_threefry_partitionable  # type: ignore[attr-defined]
    from jaxns.constrained_sampler import AbstractSampler
    from jaxns.core import NestedSampler
    from jaxns.depth_condition import DepthCondition
    from jaxns.model import Model
    from jaxns.samples import PhantomSamples
    from jaxns.state import State

    jax.config.update("jax_threefry_partitionable", _partitionable)

# Points are replaced until the live ones hold about this share of the evidence. They count towards it all the same.
_REMAINDER = 0.05
_MOST_POINTS = 2**18

Arrays = Mapping[str, np.ndarray]


class Summary(NamedTuple):
    """Of one run, or of several as one. `evaluations` counts those of the likelihood."""

    positions: np.ndarray
    log_weights: np.ndarray
    log_evidence: float
    error: float
    evaluations: int


def _log_likelihood(space: Space) -> Array:
    """jaxns's own `Prior` would keep points in a float32 unit cube. These are float64 and standard normal."""
    draw = wrap_random(jax.random.normal, "U")
    point = get_parameter("point", "U", (space.latent.size,), jnp.float64, init=draw)
    get_parameter("point", "log_prob", init=log_prior(point))
    return (sequential_vmap(height) if space.surrogate.subsample.schedule.on_cpu else height)(space, point)


_MODEL = Model(_log_likelihood)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Moves(AbstractSampler):
    """`point_above` in place of jaxns's own slices, which go through the unit cube."""

    def num_phantom(self) -> int:
        return 0

    def get_sample(self, key: Array, floor: Array, seed: Any, *, args: tuple[Space], **_: Any) -> tuple[Any, ...]:
        (point,) = jax.tree.leaves(seed.U0)
        point, level, evaluations = _scheduled_point_above(*args, Request(key, floor, point, seed.log_L0))
        no_phantoms = PhantomSamples(None, jnp.array(False), jnp.zeros(0))
        return jax.tree.map(lambda _: point, seed.U0), level, evaluations, no_phantoms

    def get_samples(self, request: Any, **inputs: Any) -> Any:
        """jaxns pads a batch with requests that it will discard. An infinite floor saves their evaluations."""
        floors = jnp.where(request.valid, request.log_L_constraints, jnp.inf)
        return super().get_samples(dataclasses.replace(request, log_L_constraints=floors), **inputs)


_scheduled_point_above = custom_vmap(point_above)


@_scheduled_point_above.def_vmap
def _over_requests(size: int, batched: Any, space: Space, requests: Request) -> tuple[Any, tuple[bool, ...]]:
    """Where jaxns maps over a batch, share it out among the devices, and follow their schedule."""
    schedule = space.surrogate.subsample.schedule
    moves = schedule.placement.over_points(lambda space, part: schedule.over_points(partial(point_above, space))(part))
    return moves(space, requests), (True, True, True)


class Runner:
    """Takes runs on by `lineages` live points at a time, `width` at once.

    Between those stages, a run is a mapping of NumPy arrays.
    """

    def __init__(self, space: Space, lineages: int, width: int) -> None:
        # Room for more points costs another compilation.
        self.lineages, self._capacity = lineages, max(4096, 32 * lineages)
        devices = space.surrogate.subsample.schedule.placement.devices
        self._device = local_device(devices)
        with jax.default_device(self._device):
            # jaxns mixes arrays that are tied to no device into its state, and each new mix would be compiled anew.
            self._args = (space if len(devices) > 1 else jax.device_put(jax.device_get(space)),)
        self._sampler = NestedSampler(
            _MODEL,
            root_allocation_degree=lineages,
            max_samples=_MOST_POINTS,
            replacement_width=width,
            sampler=_Moves(),
            depth_condition=DepthCondition(dlogZ=np.array(_REMAINDER)),
            delta_K=lineages,
            initial_capacity=self._capacity,
        )
        start = jax.eval_shape(lambda args: self._sampler.initialise(args=args), self._args)
        paths, self._structure = jax.tree.flatten_with_path(_bare(start))
        self._names = [jax.tree_util.keystr(path) for path, _ in paths]

    def start(self, key: np.ndarray) -> Arrays:
        with jax.default_device(self._device):
            return self._arrays(self._sampler.initialise(jnp.asarray(key), args=self._args))

    def advance(self, run: Arrays) -> Arrays:
        state = dataclasses.replace(self._state(run), args=self._args)
        stage = int(state.goal_loop_iter)
        with jax.default_device(self._device):
            return self._arrays(self._sampler.resume_until_goal(state, lambda state: int(state.goal_loop_iter) > stage))

    def live_points(self, run: Arrays) -> int:
        return self.lineages * int(self._state(run).goal_loop_iter)

    def is_full(self, run: Arrays) -> bool:
        return bool(self._state(run).termination_reason)

    def merged(self, runs: Sequence[Arrays]) -> Summary:
        """The runs as one. This compiles for every new number of points."""
        state = reduce(State.merge, map(self._state, runs))
        return self._summary(state.resize(self._capacity * (int(state.num_samples) // self._capacity + 1)))

    def summary(self, run: Arrays) -> Summary:
        return self._summary(self._state(run))

    def _summary(self, state: State) -> Summary:
        with jax.default_device(self._device):
            result = dataclasses.replace(state, args=self._args).to_result()
            positions = _positions(self._args[0].latent, *jax.tree.leaves(result.U_samples))
        size, evaluations = int(result.total_num_samples), int(result.total_num_likelihood_evaluations)
        positions, log_weights = np.asarray(positions)[:size], np.asarray(result.log_dp)[:size]
        return Summary(positions, log_weights, float(result.log_Z_mean), float(result.log_Z_uncert), evaluations)

    def _state(self, run: Arrays) -> State:
        return jax.tree.unflatten(self._structure, [run[name] for name in self._names])

    def _arrays(self, state: State) -> Arrays:
        return dict(zip(self._names, jax.device_get(jax.tree.leaves(_bare(state))), strict=True))


def _bare(state: State) -> State:
    """Without the data, or the plan that only a stage in progress needs."""
    return dataclasses.replace(state, args=(), scheduler_data=None)


_positions = jax.jit(jax.vmap(Latent.position, in_axes=(None, 0)))
