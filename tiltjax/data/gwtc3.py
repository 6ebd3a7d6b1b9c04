"""The Zenodo files that make up GWTC-3, and turning them into prepared files."""

import shutil
import tarfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from tiltjax.data.cache import catalog_path
from tiltjax.data.catalog import Events, Injections
from tiltjax.data.event_lists import EVENT_LISTS
from tiltjax.data.events import load_events
from tiltjax.data.injections import load_injections
from tiltjax.data.names import EVENT_NAME, long_name
from tiltjax.data.prepared import save_events, save_injections
from tiltjax.data.zenodo import RemoteFile, Zenodo
from tiltjax.errors import TiltjaxError
from tiltjax.files import atomic_path

# Version records, whose files never change.
_INJECTIONS = (5636816, "o1+o2+o3_bbhpop_real+semianalytic-LIGO-T2100377-v2.hdf5")
_ANALYSIS = (11254021, "analyses_PowerLawPeak.tar.gz")
_ANALYSIS_INPUTS = "o1o2o3_mass_c_iid_mag_iid_tilt_powerlaw_redshift_samples.hdf5"
_EVENT_RECORDS = (6513631, 8177023)
_EVENT_SUFFIX = "_PEDataRelease_mixed_nocosmo.h5"


def remote_files(zenodo: Zenodo, full: bool) -> list[RemoteFile]:
    """The injections, then either the LVK's population analysis or, if `full`, each event's release file."""
    injections = _named_file(zenodo, *_INJECTIONS)
    if not full:
        return [injections, _named_file(zenodo, *_ANALYSIS)]
    listed = [file for record in _EVENT_RECORDS for file in zenodo.files(record) if file.name.endswith(_EVENT_SUFFIX)]
    by_event = {long_name(match[0]): file for file in listed if (match := EVENT_NAME.search(file.name))}
    if missing := [name for name in EVENT_LISTS["gwtc3"] if name not in by_event]:
        raise TiltjaxError(f"The Zenodo records {_EVENT_RECORDS} list no file for {', '.join(missing)}.")
    return [injections, *(by_event[name] for name in EVENT_LISTS["gwtc3"])]


def prepare(downloads: Sequence[Path], max_samples: int) -> tuple[Events, Injections]:
    """Put prepared files in the cache, from local copies of `remote_files`."""
    injections = load_injections(downloads[0])
    sources = [_extracted_inputs(path) if path.name == _ANALYSIS[1] else path for path in downloads[1:]]
    events = load_events(sources, include="gwtc3", max_samples=max_samples)
    save_events(events, catalog_path("gwtc3", "events"), overwrite=True)
    save_injections(injections, catalog_path("gwtc3", "injections"), overwrite=True)
    return events, injections


def _named_file(zenodo: Zenodo, record: int, name: str) -> RemoteFile:
    for file in zenodo.files(record):
        if file.name == name:
            return file
    raise TiltjaxError(f"The Zenodo record {record} lists no file {name}.")


def _extracted_inputs(archive: Path) -> Path:
    path = archive.with_name(_ANALYSIS_INPUTS)
    try:
        with tarfile.open(archive, "r|gz") as tar:
            for member in tar:
                if member.name.endswith(f"PowerLawPeak/{_ANALYSIS_INPUTS}") and (content := tar.extractfile(member)):
                    with atomic_path(path, overwrite=True) as temporary, temporary.open("wb") as file:
                        shutil.copyfileobj(content, file)
                    return path
    except (tarfile.TarError, zlib.error) as error:
        raise TiltjaxError(f"{archive} cannot be unpacked: {error}.") from None
    raise TiltjaxError(f"{archive} does not hold {_ANALYSIS_INPUTS}.")
