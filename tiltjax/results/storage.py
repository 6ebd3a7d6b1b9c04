"""`result.nc`: netCDF in ArviZ's layout. It holds numbers and text, never code."""

import io
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from tiltjax.errors import TiltjaxError
from tiltjax.files import NETCDF3, atomic_path

FORMAT_VERSION = 2
_GROUPS = ("posterior", "sample_stats")
_JSON_KEYS = "json_attributes"


def format_version(posterior: xr.Dataset) -> int:
    """Version 2 added array parameters. A result without any stays readable by a tiltjax that knows version 1."""
    return 2 if len(posterior.sizes) > 2 else 1


def write(path: str | os.PathLike[str], groups: Mapping[str, xr.Dataset], attrs: Mapping, overwrite: bool) -> None:
    tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs=_encode(attrs)), **groups})
    # HDF5 verifies these checksums on reading, so that a damaged number is an error and not a result.
    encoding = {f"/{key}": {name: {"fletcher32": True} for name in group.data_vars} for key, group in groups.items()}
    # Made in memory, since HDF5 can crash on a full disk.
    content = io.BytesIO()
    tree.to_netcdf(content, engine="h5netcdf", encoding=encoding)
    with atomic_path(path, overwrite) as temporary:
        temporary.write_bytes(content.getvalue())


def read(path: str | os.PathLike[str]) -> tuple[dict[str, xr.Dataset], dict[str, Any]]:
    """The groups and the root attributes of a result file."""
    if not Path(path).is_file():
        raise TiltjaxError(f"There is no result at {path}. `tiltjax run` writes one.")
    try:
        with open(path, "rb") as file:
            if file.read(4) in NETCDF3:
                raise TiltjaxError(
                    f"{path} is NetCDF 3, and a tiltjax result is NetCDF 4. Use the file that tiltjax wrote."
                )
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="access") as tree:
            _check_layout(path, tree)
            names = [name for name in (*_GROUPS, "log_likelihood") if name in tree.children]
            return {name: tree[name].to_dataset().load() for name in names}, _decode(tree.attrs)
    except TiltjaxError:
        raise
    except PermissionError as error:
        raise TiltjaxError(f"Cannot read {path}: permission denied.") from error
    except (OSError, ValueError, KeyError, RuntimeError, TypeError, AttributeError) as error:
        raise TiltjaxError(f"{path} is damaged, or is not a result file ({error}). Copy it again or rerun.") from error


def _check_layout(path: str | os.PathLike[str], tree: xr.DataTree) -> None:
    version = tree.attrs.get("format_version")
    if version is not None and int(version) > FORMAT_VERSION:
        raise TiltjaxError(
            f"{path} has format version {version}, but this tiltjax reads up to {FORMAT_VERSION}. Upgrade tiltjax."
        )
    if version is None or any(name not in tree.children for name in _GROUPS):
        raise TiltjaxError(f"{path} is not a tiltjax result: it lacks format_version, posterior or sample_stats.")


def _encode(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """netCDF holds numbers and simple text; everything else becomes JSON."""

    def is_plain(value: Any) -> bool:
        if isinstance(value, str):
            return value.isprintable() and value != ""
        return isinstance(value, float) or (type(value) is int and abs(value) < 2**63)

    values = {key: value.item() if isinstance(value, np.generic) else value for key, value in attrs.items()}
    nested = {key: json.dumps(value, default=_as_builtin) for key, value in values.items() if not is_plain(value)}
    return {**values, **nested, _JSON_KEYS: json.dumps(list(nested))}


def _as_builtin(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _decode(stored: Mapping[Any, Any]) -> dict[str, Any]:
    attrs = {key: value.item() if isinstance(value, np.generic) else value for key, value in stored.items()}
    nested = json.loads(attrs.pop(_JSON_KEYS, "[]"))
    return attrs | {key: json.loads(attrs[key]) for key in nested}
