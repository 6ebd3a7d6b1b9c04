"""A user's folder with a very small catalog, and a model that compiles quickly."""

import h5py
import numpy as np
from typer.testing import CliRunner

from tiltjax.cli.app import app

NAMES = ("GW150914_095045", "GW151226_033853", "GW170104_101158", "GW170608_020116")
DATA = '[events]\npath = "events.h5"\n[injections]\npath = "injections.h5"\n'
CODE = """
import tiltjax as tj

def masses(mass_1, mass_ratio, redshift):
    return 1 / 90 + 0 * mass_1

def leaning(cos_tilt_1, lean):
    return (1 + lean * cos_tilt_1) / 2

rest = tj.model(masses, support={"mass_1": (5, 95), "redshift": (0, 1)})
for column in ("a_1", "a_2", "cos_tilt_2"):
    rest *= tj.models.flat(column)
population = rest * tj.model(leaning, {"lean": (-1, 1)})
"""
MODEL = '[model]\nuse = "model.py:population"\n'
MODELS = """
[[models]]
name = "either way"
use = "model.py:population"

[[models]]
name = "it's $up"
use = "model.py:population"
priors = { lean = [0, 1] }
"""


def table(seed, size=300):
    random = np.random.default_rng(seed)
    columns = {"mass_1": random.uniform(5, 95, size)}
    columns |= {name: random.uniform(0, 1, size) for name in ("mass_ratio", "redshift", "a_1", "a_2")}
    columns |= {name: random.uniform(-1, 1, size) for name in ("cos_tilt_1", "cos_tilt_2")}
    return columns | {"prior": np.full(size, 1 / 360)}


def write_project(folder, config=DATA + MODEL):
    """Returns the path of the config."""
    folder.mkdir(parents=True, exist_ok=True)
    with h5py.File(folder / "events.h5", "w") as file:
        for seed, name in enumerate(NAMES):
            file.create_group(name).update(table(seed))
    with h5py.File(folder / "injections.h5", "w") as file:
        file.update(table(9, 2000) | {"total_generated": 10_000, "analysis_time": 1.0})
    (folder / "model.py").write_text(CODE)
    (folder / "config.toml").write_text(config)
    return folder / "config.toml"


def invoke(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def output_of(*arguments):
    result = invoke(*arguments)
    assert result.exit_code == 0, result.output
    return result.stdout


def refusal_of(*arguments):
    """The one message of a command that must fail. A traceback would be an exception here."""
    result = invoke(*arguments)
    assert result.exit_code == 1, result.output
    assert sum(line.startswith("Error: ") for line in result.stderr.splitlines()) == 1, result.stderr
    return result.stderr
