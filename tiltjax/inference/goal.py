"""The sampler's settings."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

from tiltjax.errors import TiltjaxError, unknown_name
from tiltjax.inference.parallel import cores
from tiltjax.kernel.schedule import Schedule

METHODS = ("nuts", "nested", "importance")


@dataclass(frozen=True)
class Goal:
    """See `tj.sample`. With `chains` at 0, `for_schedule` chooses their number."""

    method: str = "nuts"
    chains: int = 0
    min_ess: int = 400
    max_rhat: float = 1.01
    max_draws: int = 5000

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise unknown_name("method", self.method, METHODS)
        for name, least in (("chains", 0), ("min_ess", 1), ("max_draws", 1)):
            require_whole(name, getattr(self, name), least)
            object.__setattr__(self, name, int(getattr(self, name)))
        if not self.max_rhat > 1:
            raise TiltjaxError(f"max_rhat is {self.max_rhat}: it must be above 1.")

    def for_schedule(self, schedule: Schedule) -> "Goal":
        devices = schedule.placement.point_shards
        streams = min(cores(), 8) if devices == 1 else devices
        return replace(self, chains=self.chains or (max(4, streams) if schedule.on_cpu else max(16, 4 * devices)))

    def path(self, schedule: Schedule) -> dict[str, Any]:
        """The settings that decide a run's steps. `max_draws` only ends them, so a run may resume with more."""
        return {key: value for key, value in asdict(self.for_schedule(schedule)).items() if key != "max_draws"}

    @property
    def min_weighted_ess(self) -> int:
        """What weighted draws must be worth, so that about `min_ess` remain after resampling."""
        return math.ceil(1.5 * self.min_ess)

    def is_met(self, ess: float, worst_rhat: float) -> bool:
        return ess >= self.min_ess and worst_rhat < self.max_rhat


def require_whole(name: str, value: object, least: int) -> None:
    if not (hasattr(value, "__index__") and value.__index__() >= least):
        raise TiltjaxError(f"{name} is {value!r}: it must be a whole number, at least {least}.")
