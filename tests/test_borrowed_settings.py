"""A script gets the compilation cache, and keeps its own settings."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import os, sys, warnings
from pathlib import Path
import jax, numpy as np, threadpoolctl
from tiltjax.borrowed_settings import borrowed_settings

def settings():
    return dict(jax.config.values), warnings.showwarning, threadpoolctl.threadpool_info()

def entries():
    return len(list(Path(os.environ["TILTJAX_CACHE"]).glob("compiled/*-cache")))

before = settings()
with borrowed_settings():
    with borrowed_settings():
        assert {each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"} == {1}
    jax.jit(lambda x: x + 1)(np.ones(3))
inside = entries()
jax.jit(lambda x: x * 2)(np.ones(3))
assert settings() == before and entries() == inside
print(inside)
"""


@pytest.mark.parametrize("own_cache", [False, True])
def test_only_our_work_is_cached_and_the_user_s_cache_comes_first(tmp_path, own_cache):
    environment = {key: value for key, value in os.environ.items() if key != "JAX_COMPILATION_CACHE_DIR"}
    environment |= {"TILTJAX_CACHE": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    environment |= {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "own")} if own_cache else {}
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True)
    assert done.stdout == ("0\n" if own_cache else "1\n"), done.stderr
