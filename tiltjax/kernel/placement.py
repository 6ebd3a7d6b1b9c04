"""Which devices work, and whether they share out the data or the points."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from tiltjax.errors import TiltjaxError, unknown_name

_AXIS = "devices"


@dataclass(frozen=True)
class Placement:
    """With `split_data`, each device holds a part of the data and works on every point. Else each holds all of it."""

    devices: tuple[Any, ...]
    split_data: bool = False

    def __str__(self) -> str:
        kind = self.devices[0].device_kind
        if len(self.devices) == 1:
            return kind
        return f"{len(self.devices)} x {kind}, sharing out the {'data' if self.split_data else 'chains and points'}"

    @property
    def data_shards(self) -> int:
        return len(self.devices) if self.split_data else 1

    @property
    def point_shards(self) -> int:
        return len(self.devices) // self.data_shards

    @property
    def _mesh(self) -> Mesh:
        return Mesh(np.array(self.devices), (_AXIS,))

    @property
    def everywhere(self) -> Any:
        """The sharding of an array that every device holds whole."""
        return NamedSharding(self._mesh, PartitionSpec())

    def put(self, array: np.ndarray, is_data: bool = False) -> Array:
        """Copy an array to the devices. Data may be split along their first axis."""
        if len(self.devices) == 1:
            return jax.device_put(array, self.devices[0])
        parts = PartitionSpec(_AXIS) if is_data and self.split_data else PartitionSpec()
        return jax.make_array_from_callback(array.shape, NamedSharding(self._mesh, parts), array.__getitem__)

    def over_data(self, function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        """`function(shared, data)` on each device's own data, with the results joined along their first axis."""
        return self._shared_out(function) if self.data_shards > 1 else function

    def over_points(self, function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        """`function(shared, points)` with a part of the points on each device, and the results joined."""
        return self._shared_out(function) if self.point_shards > 1 else function

    def _shared_out(self, function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        def on_one_device(shared: Any, part: Any) -> Any:
            return jax.lax.all_gather(function(shared, part), _AXIS, tiled=True)

        whole = PartitionSpec()
        return jax.shard_map(
            on_one_device, mesh=self._mesh, in_specs=(whole, PartitionSpec(_AXIS)), out_specs=whole, check_vma=False
        )


def find_devices(kind: str | None) -> tuple[Any, ...]:
    """All devices of this kind, "cpu" or "gpu", in all processes. By default, GPUs if there are any."""
    if kind not in (None, "cpu", "gpu"):
        raise unknown_name("device", str(kind), ("cpu", "gpu"))
    try:
        return tuple(jax.devices(kind))
    except RuntimeError as error:
        raise TiltjaxError(
            f"JAX finds no {(kind or 'device').upper()} here. For a GPU, install tiltjax[cuda12] or tiltjax[cuda13] "
            'and run on a node that has one; or choose device "cpu".'
        ) from error


def local_device(devices: tuple[Any, ...]) -> Any:
    """The first of these devices that belongs to this process."""
    return next(device for device in devices if device.process_index == jax.process_index())


def free_bytes(devices: tuple[Any, ...]) -> float:
    """The memory that JAX may use on one device. CPUs state no limit."""
    return float((local_device(devices).memory_stats() or {}).get("bytes_limit", np.inf))
