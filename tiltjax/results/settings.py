"""The likelihood's settings as a result records them."""

import math
from collections.abc import Mapping
from typing import Any

# Of the stand-in for zero-spin runs, and then for zero-spin injections.
WIDTH_SETTINGS = ("zero_spin_width", "zero_spin_aligned_width", "zero_spin_width_injections")


def unused_settings(route: str | None) -> tuple[str, ...]:
    """The settings that make no difference to a run whose zero spin is "exact" or "estimated", or that has none."""
    return {None: WIDTH_SETTINGS, "exact": WIDTH_SETTINGS[:2], "estimated": ()}[route]


def recorded_route(attrs: Mapping[str, Any]) -> str | None:
    return attrs.get("zero_spin", {}).get("route")


def upgraded(attrs: dict[str, Any]) -> dict[str, Any]:
    """tiltjax 0.1.0 knew only the plain sum over injections, and a zero-spin kernel with no narrow width."""
    if "likelihood_settings" not in attrs or "selection" in attrs["likelihood_settings"]:
        return attrs
    implied, unused = {"selection": "raw", "zero_spin_aligned_width": math.inf}, unused_settings(recorded_route(attrs))
    new = {"likelihood_settings": attrs["likelihood_settings"] | implied}
    if "identity" in attrs:
        new["identity"] = {key: value for key, value in (attrs["identity"] | implied).items() if key not in unused}
    return attrs | new
