"""How hard a posterior presses against its Monte Carlo cut."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

CLOSE_RATIO = 1.25
SHAPING_SHARE = 0.05


@dataclass(frozen=True)
class CutEffect:
    """`by_limit` is the share of draws that lie within a factor `CLOSE_RATIO` of each limit, largest first."""

    cut: str
    by_limit: dict[str, float]

    @property
    def close_share(self) -> float:
        return sum(self.by_limit.values())

    @property
    def shapes_result(self) -> bool:
        return self.close_share >= SHAPING_SHARE

    def __str__(self) -> str:
        close = f"{self.close_share:.0%} of the draws lie within {CLOSE_RATIO - 1:.0%} of a limit"
        if not self.shapes_result:
            return f"The cut {self.cut} hardly touches this result: {close}."
        limits = "; ".join(f"{name}: {share:.0%}" for name, share in list(self.by_limit.items())[:3] if share >= 0.005)
        return (
            f"The cut {self.cut} shapes this result: {close} ({limits}). The posterior continues beyond the cut, "
            "where there are too few samples or injections to follow it."
        )


def cut_effect(sample_stats: xr.Dataset, attrs: Mapping[str, Any]) -> CutEffect | None:
    """None if the run kept no distances to a cut."""
    if "cut_margin" not in sample_stats or "nearest_limit" not in sample_stats or not attrs.get("limits"):
        return None
    close = sample_stats["cut_margin"].values < np.log(CLOSE_RATIO)
    counts = np.bincount(sample_stats["nearest_limit"].values[close].astype(int), minlength=len(attrs["limits"]))
    order = np.argsort(-counts, kind="stable")
    by_limit = {attrs["limits"][index]: float(counts[index] / close.size) for index in order if counts[index]}
    rule = f" ({attrs['cut_rule']})" if attrs.get("cut_rule") else ""
    return CutEffect(f'"{attrs.get("cuts", "")}"{rule}', by_limit)
