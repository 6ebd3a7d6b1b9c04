"""Time and peak memory of loading release-sized files: `python benchmarks/loading.py [--scratch DIR]`.

It writes 69 PESummary files of 200 MB, then an injection file of 1.4 GB, and deletes them afterwards. Each is loaded
in a fresh process, after the files have been dropped from the page cache where the system allows.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np

from tiltjax.cosmology import PLANCK15_LAL
from tiltjax.data import EVENT_LISTS

LOAD = """
import resource, sys, time
start = time.perf_counter()
from tiltjax import data
loaded = getattr(data, sys.argv[1])(sys.argv[2])
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
print(f"{sys.argv[1]}: {len(loaded)} in {time.perf_counter() - start:.1f} s, peak memory {peak:.2f} GB")
"""


def padded(columns: dict[str, np.ndarray], width: int) -> np.ndarray:
    """A compound array with as many fields as a release has."""
    names = [*columns, *(f"unused_{index}" for index in range(width - len(columns)))]
    rows = np.ones(len(next(iter(columns.values()))), [(name, float) for name in names])
    for name, values in columns.items():
        rows[name] = values
    return rows


def write_events(folder: Path, rng: np.random.Generator) -> Path:
    """The chosen label holds half of each file: 100,000 samples of 125 parameters."""
    size = 100_000
    columns = {name: rng.uniform(0.1, 0.9, size) for name in ("mass_ratio", "redshift", "a_1", "a_2")}
    columns |= {name: rng.uniform(-1, 1, size) for name in ("cos_tilt_1", "cos_tilt_2")}
    columns["luminosity_distance"] = PLANCK15_LAL.luminosity_distance(columns["redshift"])
    rows = padded(columns | {"mass_1_source": rng.uniform(10, 50, size)}, 125)
    for name in EVENT_LISTS["gwtc3"]:
        rows["mass_1_source"] += 0.1
        with h5py.File(folder / f"IGWN-GWTC3p0-v2-{name}_PEDataRelease_mixed_cosmo.h5", "w") as file:
            file["C01:Mixed/posterior_samples"] = rows
            file["C01:IMRPhenomXPHM/posterior_samples"] = rows[: size // 2]
            file["C01:SEOBNRv4PHM/posterior_samples"] = rows[size // 2 :]
    return folder / "*.h5"


def write_injections(folder: Path, rng: np.random.Generator) -> Path:
    """The shape of the O4a file: 1.5 million rows of 119 fields."""
    block, blocks = 150_000, 10
    spins = [f"spin{hole}_{part}" for hole in "12" for part in ("magnitude", "polar_angle")]
    factors = [f"lnpdraw_{name}" for name in ("mass1_source", "mass2_source_GIVEN_mass1_source", "z", *spins)]
    small = ["mass2_source", "z", "weights", *factors, *(f"spin{hole}{axis}" for hole in "12" for axis in "xyz")]
    columns = {name: rng.uniform(0.1, 0.5, block) for name in small}
    columns |= {f"{search}_far": rng.uniform(0, 4, block) for search in ("cwb-bbh", "gstlal", "mbta", "pycbc")}
    rows = padded(columns | {"mass1_source": np.full(block, 30.0), "time_geocenter": np.full(block, 1.38e9)}, 119)
    with h5py.File(folder / "injections.hdf", "w") as file:
        file.attrs.update(total_generated=4e8, total_analysis_time=2.4e7)
        events = file.create_dataset("events", (block * blocks,), rows.dtype)
        for start in range(0, len(events), block):
            events[start : start + block] = rows
    return folder / "injections.hdf"


def drop_from_page_cache(path: Path) -> None:
    if hasattr(os, "posix_fadvise"):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scratch", help="a folder with 14 GB free")
    scratch = parser.parse_args().scratch
    for loader, write in (("load_events", write_events), ("load_injections", write_injections)):
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            source = write(Path(folder), np.random.default_rng(0))
            files = list(Path(folder).iterdir())
            for path in files:
                drop_from_page_cache(path)
            print(f"{len(files)} file(s), {sum(path.stat().st_size for path in files) / 1e9:.1f} GB", flush=True)
            subprocess.run([sys.executable, "-c", LOAD, loader, str(source)], check=True)


if __name__ == "__main__":
    main()
