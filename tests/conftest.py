import os
import shutil
import tempfile
from pathlib import Path

import pytest


def pytest_configure(config):
    """One fresh compilation cache for all workers and subprocesses, and nothing written in the user's own cache."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.mkdtemp(prefix="tiltjax-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
        os.environ["TILTJAX_CACHE"] = folder
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", f"{folder}/compiled")
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")


def pytest_collection_modifyitems(items):
    """The longest test goes first, so that no worker idles at the end."""
    items.sort(key=lambda item: item.name != "test_the_python_examples_run")


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("TILTJAX_DATA"):
        pytest.skip("set TILTJAX_DATA to the folder of real GWTC-3 data")
    return Path(os.environ["TILTJAX_DATA"])
