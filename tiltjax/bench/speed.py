"""What `tj.benchmark` found, as text, JSON and a figure."""

import json
import os
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from tiltjax.bench.calls import size_line
from tiltjax.bench.timing import hardware_line, memory_line
from tiltjax.files import atomic_path, refuse_existing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

from tiltjax.bench import FILES


@dataclass(frozen=True, eq=False, repr=False)
class Speed:
    """In `timings` and `factors`, `seconds` is the time per point with every stream at work."""

    problem: dict[str, Any]
    hardware: dict[str, Any]
    timings: pd.DataFrame
    factors: pd.DataFrame
    memory_gb: dict[str, Any]
    projection: dict[str, float]

    def __repr__(self) -> str:
        lines = [self._title(), hardware_line(self.hardware), "", _as_text(self.timings), ""]
        if len(self.factors):
            lines += ["The gradient of each factor alone, with a pass over the data of its own:"]
            lines += [_as_text(self.factors), ""]
        peak = memory_line(self.memory_gb["peak"])
        lines += [f"Memory: {self.memory_gb['data']:.3g} GB of data; a peak of {peak}, compiling included."]
        lines += [
            "Projected run: {seconds:.0f} s, if it takes {gradients:,} gradients and {values:,} values; "
            "a hard posterior takes more.".format(**self.projection)
        ]
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        return {
            name: value.to_dict("records") if isinstance(value, pd.DataFrame) else value
            for name, value in vars(self).items()
        }

    def plot(self) -> "Figure":
        """Time per point by batch size, beside the time of each factor."""
        from matplotlib.figure import Figure

        with_factors = len(self.factors) > 0
        figure = Figure(figsize=(11 if with_factors else 6, 4.5), layout="constrained")
        by_batch, *by_factor = figure.subplots(1, 1 + with_factors, squeeze=False)[0]
        figure.suptitle(f"{self._title()}\n{hardware_line(self.hardware)}", fontsize="medium", parse_math=False)
        colours = {kind: f"C{index}" for index, kind in enumerate(self.timings["kind"].unique())}
        for (kind, precision), rows in self.timings.groupby(["kind", "precision"], sort=False):
            style = "o-" if precision == "float32" else "s--"
            by_batch.semilogx(
                rows["batch"], 1e3 * rows["seconds"], style, c=colours[kind], label=f"{kind}, {precision}"
            )
        batches = self.timings["batch"].unique()
        by_batch.set_xticks(batches, map(str, batches))
        by_batch.set_xticks([], minor=True)
        by_batch.set(xlabel="points per call", ylabel="ms per point", ylim=(0, None))
        figure.legend(loc="outside lower center", ncols=3, fontsize="small", frameon=False)
        for axes in by_factor:
            labels = [textwrap.fill(textwrap.shorten(name, 90), 32) for name in self.factors["factor"]]
            axes.barh(range(len(labels)), 1e3 * self.factors["seconds"], color=colours["gradient"])
            axes.set_yticks(range(len(labels)), labels, fontsize="small", parse_math=False)
            axes.set(xlabel="ms per gradient of the factor alone")
            axes.invert_yaxis()
        return figure

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> list[Path]:
        """Write bench.json and bench.png."""
        paths = figures, picture = [Path(folder) / name for name in FILES]
        refuse_existing(picture, overwrite)
        with atomic_path(figures, overwrite) as temporary:
            temporary.write_text(json.dumps(self.to_dict(), indent=2) + "\n")
        with atomic_path(picture, overwrite) as temporary:
            self.plot().savefig(temporary, dpi=120)
        return paths

    def _title(self) -> str:
        return f"{self.problem['model']} on {size_line(self.problem)}"


def _as_text(timings: pd.DataFrame) -> str:
    shown = timings.drop(columns=["seconds", "compile_seconds", "scratch_bytes"])
    shown["ms per point"] = (1e3 * timings["seconds"]).map("{:.3g}".format)
    shown["per second"] = (1 / timings["seconds"]).map("{:,.0f}".format)
    shown["compile s"] = timings["compile_seconds"].round(1)
    shown["scratch MB"] = (timings["scratch_bytes"] / 1e6).round(1)
    if "factor" in shown:
        shown["factor"] = [textwrap.shorten(name, 50) for name in shown["factor"]]
    return shown.to_string(index=False)
