"""How much a zero-spin fraction owes to the width of the kernel that stands in for zero-spin runs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tiltjax.likelihood.estimate import Estimate
from tiltjax.likelihood.hierarchical import Likelihood
from tiltjax.models.factors import SPINNING
from tiltjax.weights import effective_size

_FEWEST_EFFECTIVE_DRAWS = 30


def route_of(likelihood: Likelihood) -> str | None:
    """Whether zero spin is "exact", from the events' own runs, or "estimated". None if every binary spins."""
    if not (sectors := set(likelihood.model.sectors) - {SPINNING}):
        return None
    return "exact" if all(sectors <= set(event.zero_spin) for event in likelihood.events.values()) else "estimated"


def width_record(
    likelihood: Likelihood, params: Mapping[str, np.ndarray], estimate: Estimate
) -> tuple[dict[str, Any], list[str]]:
    """Attributes and a message, from the draws reweighted to half and to twice the width. Empty without the kernel."""
    if (route := route_of(likelihood)) != "estimated":
        return ({"zero_spin": {"route": route}} if route else {}), []
    width = likelihood.settings["zero_spin_width"]
    names = [name for name in likelihood.model.zero_spin_weights if name in params]
    medians = {width: {name: float(np.median(params[name])) for name in names}}
    for other in (width / 2, min(2 * width, 1.0)) if names else ():
        # The cut stays where it was: reweighting could not restore what it removed.
        changed = likelihood.with_settings(zero_spin_width=other).evaluate(params).log_likelihood
        log_weights = (changed - estimate.log_likelihood).ravel()
        if effective_size(log_weights) >= _FEWEST_EFFECTIVE_DRAWS:
            options: dict[str, Any] = {"weights": np.exp(log_weights - log_weights.max()), "method": "inverted_cdf"}
            medians[other] = {name: float(np.quantile(params[name].ravel(), 0.5, **options)) for name in names}
    message = "There are no zero-spin runs, so the samples near zero spin stand in for them."
    if SPINNING not in likelihood.model.sectors:
        message += " For an event that clearly spins that is an extrapolation, so ln Z is uncertain by several units."
    for name in names:
        values = ", ".join(f"{medians[each][name]:.2f} at {each:g}" for each in sorted(medians))
        message += f" By the width of their kernel in spin magnitude, the median of {name} is {values}."
    if names and len(medians) < 3:
        message += " Half or twice the width moves the posterior too far to reweight: rerun with zero_spin_width."
    by_width = {f"{each:g}": medians[each] for each in sorted(medians)}
    return {"zero_spin": {"route": "estimated", "width": width, "medians_by_width": by_width}}, [message]
