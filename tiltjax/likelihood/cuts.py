"""Cuts, which set the likelihood to zero where its Monte Carlo estimate cannot be trusted."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tiltjax.data import Events
from tiltjax.errors import TiltjaxError, unknown_name
from tiltjax.likelihood.estimate import Estimate

CUTS = ("variance", "gwtc4", "gwtc3", "gwtc3-scaled")
# The LVK asked for 69 effective samples of 3194.
_SCALED_SHARE = 0.0216


@dataclass(frozen=True)
class Cut:
    """Either a ceiling on the variance, or floors under the N_eff of the injections and of each event."""

    name: str
    rule: str
    max_variance: float | None = None
    min_n_eff: tuple[float, ...] = ()
    limits: tuple[str, ...] = field(default=("variance",), compare=False)

    @property
    def kind(self) -> str:
        return "n_eff" if self.max_variance is None else "variance"

    def margins(self, estimate: Estimate) -> Any:
        """ln of the room left under each of `limits`, on the last axis: positive inside the cut. NumPy or JAX."""
        xp = estimate.event_n_eff.__array_namespace__()
        if self.max_variance is not None:
            return np.log(self.max_variance) - xp.log(xp.clip(xp.asarray(estimate.variance), 1e-30, 1e30))[..., None]
        n_eff = xp.concat([xp.asarray(estimate.injection_n_eff)[..., None], estimate.event_n_eff], axis=-1)
        return xp.log(xp.clip(n_eff, 1e-30, 1e30)) - np.log(self.min_n_eff)

    def passes(self, estimate: Estimate) -> Any:
        return (self.margins(estimate).min(axis=-1) > 0) & (estimate.log_likelihood > -np.inf)


def make_cut(name: str, events: Events, max_variance: float | None = None) -> Cut:
    """The named cut for these events."""
    if name not in CUTS:
        raise unknown_name("cut", name, CUTS)
    if max_variance is not None and name != "variance":
        raise TiltjaxError(f'max_variance belongs to cuts="variance"; the cut {name!r} has limits of its own.')
    if name in ("variance", "gwtc4"):
        ceiling = float({"variance": 4.0, "gwtc4": 1.0}[name] if max_variance is None else max_variance)
        if not 0 < ceiling < np.inf:
            raise TiltjaxError(f"max_variance is {ceiling}: it must be positive and finite.")
        return Cut(name, f"Var(ln L) < {ceiling:g}", ceiling)
    count, scaled = len(events), name == "gwtc3-scaled"
    floors = [_SCALED_SHARE * event.independent_samples if scaled else float(count) for event in events.values()]
    each = f"{_SCALED_SHARE} of its samples" if scaled else str(count)
    limits = tuple(f"N_eff of {owner}" for owner in ("the injections", *events))
    return Cut(
        name,
        f"N_eff > {4 * count} for the injections and > {each} for each event",
        None,
        (4.0 * count, *floors),
        limits,
    )
