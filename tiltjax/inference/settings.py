"""The sampler's settings, and their checks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from tiltjax.errors import TiltjaxError, unknown_name, whole_number
from tiltjax.inference.samplers import sampler_named
from tiltjax.inference.start import as_numbers, start_position
from tiltjax.kernel.parallel import cores
from tiltjax.kernel.schedule import Schedule
from tiltjax.likelihood.hierarchical import Likelihood

# These cannot change a posterior, so a config may keep them while it tries another method.
_EFFORT = ("chains", "max_rhat", "max_draws")


@dataclass(frozen=True)
class Settings:
    """See `tj.sample`. With `chains` at 0, `chains_on` chooses their number."""

    method: str = "nuts"
    chains: int = 0
    min_ess: int = 400
    max_rhat: float = 1.01
    max_draws: int = 5000
    max_tree_depth: int = 8
    target_acceptance: float = 0.7
    start: Mapping[str, Any] | None = None
    explore: bool = True

    def __post_init__(self) -> None:
        for name, least, most in (
            ("chains", 0, 4096),
            ("min_ess", 1, sampler_named(self.method).max_ess),
            ("max_draws", 1, math.inf),
            ("max_tree_depth", 1, 20),
        ):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), least, most))
        if not self.max_rhat > 1:
            raise TiltjaxError(f"max_rhat is {self.max_rhat}: it must be above 1.")
        if not (isinstance(self.target_acceptance, Real) and 0 < self.target_acceptance < 1):
            raise TiltjaxError(f"target_acceptance is {self.target_acceptance!r}: it must lie between 0 and 1.")
        if self.start is not None:
            object.__setattr__(self, "start", as_numbers(self.start))
        for name in unused_by(self.method):
            if name not in _EFFORT and getattr(self, name) != getattr(Settings, name):
                raise TiltjaxError(f'{name} does not apply to method = "{self.method}". Leave it out.')
        if not self.explore and self.start is None:
            raise TiltjaxError("Without the exploration, the chains need a `start` inside the cut. Give one.")

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> "Settings":
        """From a user's keywords, where None stands for the default."""
        known = [field.name for field in fields(cls)]
        for key in keywords:
            if key not in known:
                raise unknown_name("sampler setting", key, known)
        return cls(**{key: value for key, value in keywords.items() if value is not None})

    def check(self, likelihood: Likelihood) -> None:
        """Refuse, before any work, what cannot succeed on this likelihood."""
        chains = self.chains_on(likelihood.schedule)
        # A max_draws below the default is a deliberate short run, which ends soon enough by itself.
        if self.method == "nuts" and self.min_ess > chains * max(self.max_draws, Settings.max_draws):
            raise TiltjaxError(
                f"min_ess = {self.min_ess:,} is out of reach: {chains} chains of max_draws = {self.max_draws:,} hold "
                f"{chains * self.max_draws:,} draws. Lower min_ess, or raise max_draws or chains."
            )
        if self.start is not None:
            start_position(likelihood, self.start)

    def chains_on(self, schedule: Schedule) -> int:
        devices = len(schedule.placement.devices)
        streams = min(cores(), 8) if devices == 1 else devices
        return self.chains or (max(4, streams) if schedule.on_cpu else max(16, 4 * devices))

    def identity(self, schedule: Schedule) -> dict[str, Any]:
        """The settings that decide a run's steps. `max_draws` only ends them, so a run may resume with more.

        Those that 0.1.0 lacked are left out at their defaults, so that its runs keep their identities.
        """
        changed = {key: value for key, value in vars(self).items() if value != getattr(Settings, key)}
        changed.pop("max_draws", None)
        always = {key: getattr(self, key) for key in ("method", "min_ess", "max_rhat")}
        return changed | always | {"chains": self.chains_on(schedule)}

    @property
    def min_weighted_ess(self) -> int:
        """The effective sample size that weighted draws need, so that about `min_ess` remain after resampling."""
        return math.ceil(1.5 * self.min_ess)

    def is_met(self, ess: float, worst_rhat: float) -> bool:
        return ess >= self.min_ess and worst_rhat < self.max_rhat


def unused_by(method: str) -> list[str]:
    """The settings that do not apply to a method."""
    used = ("method", "min_ess", *sampler_named(method).options)
    return [field.name for field in fields(Settings) if field.name not in used]


def repeated_on(likelihood: Likelihood, stored: Mapping[str, Any]) -> dict[str, Any]:
    """A result's sampler settings, without those that a run on another likelihood would refuse."""
    dropped = unused_by(stored.get("method", Settings.method))
    if stored.get("start") is not None:
        try:
            start_position(likelihood, stored["start"])
        except TiltjaxError:
            dropped += ["start", "explore"]
    return {key: value for key, value in stored.items() if key not in dropped}
