"""The draws of one run, with the record of how they were made."""

import math
import os
import platform
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from tiltjax import __version__
from tiltjax.errors import TiltjaxError
from tiltjax.results import storage
from tiltjax.results.model_record import differences, record_of, restored_preset
from tiltjax.results.settings import upgraded
from tiltjax.results.summary import Summary, summarise

if TYPE_CHECKING:
    from tiltjax.models import Model

RESULT_FILE = "result.nc"
_AXES = ("chain", "draw")


class Result:
    """Equally weighted posterior draws.

    `posterior` and `sample_stats` are xarray Datasets over (chain, draw), followed by the axes of an array
    parameter. `attrs` is a plain dict, saved with them. `log_likelihood` has each event's ln L with its share of
    the selection term, over (chain, draw, event); it is None in a result of tiltjax 0.1.0.
    """

    def __init__(
        self,
        posterior: Mapping[Any, Any],
        sample_stats: Mapping[Any, Any],
        attrs: Mapping[str, Any],
        model: "Model | None" = None,
        log_likelihood: xr.Dataset | None = None,
    ) -> None:
        self.log_likelihood = log_likelihood
        self.posterior = _dataset(posterior)
        self.sample_stats = _dataset(sample_stats)
        self.attrs: dict[str, Any] = {
            "format_version": storage.format_version(self.posterior),
            "versions": _versions(),
            "log_evidence": math.nan,
            "log_evidence_error": math.nan,
            **attrs,
        }
        if model is not None:
            self.attrs |= record_of(model) | {"model": attrs.get("model", model.name)}
        self._model = model

    def __repr__(self) -> str:
        return f"<Result of {self.name}: {self.size} draws{'' if self.converged else ', NOT converged'}>"

    @property
    def name(self) -> str:
        return str(self.attrs.get("model", "model"))

    @property
    def model(self) -> "Model":
        """The fitted model. A loaded result restores a preset by itself, and needs `with_model` for any other."""
        if self._model is None:
            self._model = restored_preset(self.attrs)
        if self._model is None:
            raise TiltjaxError(
                f"The result of {self.name!r} does not hold its model, because a result never holds code. Pass it: "
                "tj.load_result(path, model=model), or `tiltjax report --config CONFIG`."
            )
        return self._model

    @property
    def size(self) -> int:
        """The number of draws in all chains."""
        return math.prod((self.posterior or self.sample_stats).sizes.get(axis, 0) for axis in _AXES)

    @property
    def log_evidence(self) -> float:
        """ln Z over the whole prior, with the cut region counting as zero. NaN if the run has none."""
        return float(self.attrs["log_evidence"])

    @property
    def log_evidence_error(self) -> float:
        return float(self.attrs["log_evidence_error"])

    @property
    def converged(self) -> bool:
        return bool(self.attrs.get("converged", False))

    @property
    def groups(self) -> dict[str, xr.Dataset]:
        """The datasets by the names that they have in the file."""
        groups = {"posterior": self.posterior, "sample_stats": self.sample_stats, "log_likelihood": self.log_likelihood}
        return {name: group for name, group in groups.items() if group is not None}

    def draws(self, count: int | None = None) -> dict[str, np.ndarray]:
        """The posterior with one axis of draws, chain after chain; with `count`, evenly thinned to at most so many."""
        return {
            str(name): array.values.reshape(-1, *array.shape[2:])[self.rows(count)]
            for name, array in self.posterior.items()
        }

    def rows(self, count: int | None = None) -> np.ndarray:
        """The flat indices of the draws that `draws(count)` returns."""
        return evenly_spaced(self.size, self.size if count is None else count)

    def with_attrs(self, **attrs: Any) -> "Result":
        """A copy with more attributes."""
        return Result(self.posterior, self.sample_stats, self.attrs | attrs, self._model, self.log_likelihood)

    def with_model(self, model: "Model") -> "Result":
        """A copy that knows its model, which must be the one that was fitted."""
        if found := differences(model, self.attrs):
            raise TiltjaxError(f"{model.name!r} is not the model of this result. It differs in {', '.join(found)}.")
        return Result(self.posterior, self.sample_stats, self.attrs, model, self.log_likelihood)

    def summary(self) -> Summary:
        """Medians, 90% intervals, diagnostics and warnings. Print it, or read its `table`."""
        return summarise(self.posterior, self.sample_stats, self.attrs)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the result so that ArviZ can read it too. The file appears whole or not at all."""
        storage.write(path, self.groups, self.attrs, overwrite)


def load_result(path: str | os.PathLike[str], model: "Model | None" = None) -> Result:
    """Read a result file, or the one in a run's folder. Pass `model` if it was not a preset."""
    groups, attrs = storage.read(Path(path) / RESULT_FILE if Path(path).is_dir() else path)
    result = Result(groups["posterior"], groups["sample_stats"], upgraded(attrs), None, groups.get("log_likelihood"))
    return result if model is None else result.with_model(model)


def by_event(values: np.ndarray, events: Sequence[str]) -> xr.Dataset:
    """ArviZ's group `log_likelihood`, from values over (chain, draw, event)."""
    coords = {"chain": np.arange(values.shape[0]), "draw": np.arange(values.shape[1]), "event": list(events)}
    return xr.Dataset({"events": (tuple(coords), values)}, coords)


def evenly_spaced(size: int, count: int) -> np.ndarray:
    """At most `count` indices, spread over `size` rows."""
    count = min(count, size)
    return np.arange(count) * size // max(count, 1)


def _dataset(arrays: Mapping[Any, Any]) -> xr.Dataset:
    chains = {name: np.atleast_2d(np.asarray(values)) for name, values in arrays.items()}
    if len(shapes := {values.shape[:2] for values in chains.values()}) > 1:
        raise TiltjaxError(f"All arrays of a result need one shape (chain, draw), but they have {sorted(shapes)}.")
    # ArviZ's names for further axes.
    axes = {name: (*_AXES, *(f"{name}_dim_{k}" for k in range(values.ndim - 2))) for name, values in chains.items()}
    coords = {
        axis: np.arange(size) for name in chains for axis, size in zip(axes[name], chains[name].shape, strict=True)
    }
    return xr.Dataset({name: (axes[name], values) for name, values in chains.items()}, coords)


@cache
def _versions() -> dict[str, str]:
    found = {"tiltjax": __version__, "python": platform.python_version()}
    for package in ("jax", "numpy", "blackjax", "jaxns", "numpyro"):
        try:
            found[package] = version(package)
        except PackageNotFoundError:
            continue
    return found
