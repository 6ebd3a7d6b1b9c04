"""How work is ordered on one kind of device. Either schedule gives the same numbers on any device."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax

from tiltjax.errors import TiltjaxError, unknown_name
from tiltjax.kernel.placement import Placement, find_devices, free_bytes, local_device
from tiltjax.xla_flags import VECTOR_BITS

_CACHED_ROWS = 16384
_CPU_BATCH, _GPU_BATCH = 64, 256
# Allowances: a row's stored columns, and its temporaries at one point if the compiler fuses poorly.
_STORED_BYTES = 96
_WORKING_BYTES = 64


@dataclass(frozen=True)
class Schedule:
    name: str
    block_rows: int  # rows in one fused pass
    batch: int  # points in one call, on one device
    placement: Placement

    @property
    def on_cpu(self) -> bool:
        return self.name == "cpu"

    @property
    def compiler_options(self) -> dict[str, Any]:
        """For an outermost jit."""
        if self.placement.devices[0].platform != "cpu":
            return {}
        # The width is for scripts that ran JAX before they imported us. On one core, XLA takes our loop over blocks for
        # a small one, and compiles it as a single function in which look-ups are six times slower.
        return {"xla_cpu_prefer_vector_width": VECTOR_BITS, "xla_disable_hlo_passes": "small-while-loop-hoisting"}

    @property
    def stream_options(self) -> dict[str, Any]:
        """For calls that run on every core at once, where splitting each of them over the cores only costs time."""
        if not (options := self.compiler_options):
            return {}
        passes = f"{options['xla_disable_hlo_passes']},cpu-parallel-task-assigner"
        return options | {"xla_disable_hlo_passes": passes, "xla_cpu_experimental_ynn_fusion_type": ""}

    def on_one_device(self) -> "Schedule":
        """The same schedule on the first device of this process."""
        return replace(self, placement=Placement((local_device(self.placement.devices),)))

    def over_points(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Map over a leading axis: in turn on a CPU, to stay in cache, and at once on a GPU, to fill it."""
        return partial(jax.lax.map, function) if self.on_cpu else jax.vmap(function)


def plan_schedule(rows: int, precision: str, device: str | None, name: str | None, memory_gb: float | None) -> Schedule:
    """Give half of each device's memory to the data and half to the work on them."""
    devices = find_devices(device)
    name = name or ("cpu" if devices[0].platform == "cpu" else "gpu")
    if name not in ("cpu", "gpu"):
        raise unknown_name("schedule", name, ("cpu", "gpu"))
    half = (free_bytes(devices) if memory_gb is None else memory_gb * 1e9) / 2
    widening = 2 if precision == "float64" else 1
    stored = rows * _STORED_BYTES * widening
    if not stored <= half * len(devices):
        raise TiltjaxError(
            f"{rows:,} samples and injections need {2 * stored / 1e9:.3g} GB, and {len(devices)} device(s) offer "
            f"{2 * half / 1e9:.3g} GB each. Raise memory_gb, use more devices, or cap the samples with max_samples."
        )
    batch, most_rows = (_CPU_BATCH, _CACHED_ROWS) if name == "cpu" else (_GPU_BATCH, 2**24)
    points_at_once = 1 if name == "cpu" else batch
    block_rows = int(min(most_rows, half / (_WORKING_BYTES * widening * points_at_once)))
    return Schedule(name, block_rows, batch, Placement(devices, split_data=stored > half))
