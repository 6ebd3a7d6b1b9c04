"""Where `tiltjax fetch` keeps catalogs."""

from pathlib import Path

from tiltjax.errors import TiltjaxError, unknown_name
from tiltjax.files import cache_directory

CATALOGS = ("gwtc3",)


def catalog_path(catalog: str, content: str) -> Path:
    """Where a catalog's prepared "events" or "injections" belong."""
    if catalog not in CATALOGS:
        raise unknown_name("catalog", catalog, CATALOGS)
    return cache_directory() / catalog / f"{content}.h5"


def fetched(catalog: str, content: str) -> Path:
    """The prepared "events" or "injections" of a catalog that has been fetched."""
    path = catalog_path(catalog, content)
    if not path.is_file():
        raise TiltjaxError(
            f"The {content} of {catalog} are not in the cache ({path.parent}). Run `tiltjax fetch {catalog}`, "
            "or give your own files with --events PATH and --injections PATH."
        )
    return path
