"""Neither a rerun, a full disk nor a signal at a bad moment costs finished work."""

import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import tiltjax as tj
from tests.cli import tiny
from tests.inference import toys
from tests.inference.test_resume import COMMAND, same
from tiltjax.inference.run.checkpoint import Checkpoint
from tiltjax.report import single

ROOT = Path(__file__).parents[2]


def sampler(tmp_path, tables=tiny.MODEL, **settings):
    lines = "".join(f"{key} = {value}\n" for key, value in settings.items())
    return tiny.write_project(tmp_path, f"{tiny.DATA}[sampler]\n{lines}{tables}")


@pytest.fixture
def quick_report(monkeypatch):
    monkeypatch.setattr(single, "write_report", lambda result, path, likelihood: (path.write_text("page"), [])[1])


@pytest.fixture
def steps(monkeypatch):
    """The keys of the steps that are computed, and not found in a checkpoint."""
    keys, put = [], Checkpoint.put
    monkeypatch.setattr(
        Checkpoint, "put", lambda checkpoint, key, arrays: (keys.append(key), put(checkpoint, key, arrays))
    )
    return keys


def test_a_run_stopped_in_its_report_keeps_its_result_whatever_the_rerun_asks(tmp_path, monkeypatch, quick_report):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    out = tmp_path / "out"
    with monkeypatch.context() as patched:
        patched.setattr(single, "write_report", interrupt)
        assert tiny.invoke("run", sampler(tmp_path), "--out", out).exit_code == 130
    before = (out / "result.nc").read_bytes()
    assert "differs in: seed" in tiny.refusal_of("run", sampler(tmp_path, seed=1), "--out", out)
    tiny.output_of("run", sampler(tmp_path, max_draws=20), "--out", out)
    assert (out / "result.nc").read_bytes() == before
    assert (out / "report.html").exists() and not (out / "checkpoint.npz").exists()


def test_an_unconverged_run_carries_on_with_more_draws(tmp_path, quick_report, steps):
    out = tmp_path / "out"
    assert tiny.invoke("run", sampler(tmp_path, max_draws=30), "--out", out).exit_code == 3
    assert tiny.invoke("run", sampler(tmp_path, max_draws=20), "--out", out).exit_code == 3
    assert tj.load_result(out).posterior.sizes["draw"] == 30
    tiny.output_of("run", sampler(tmp_path), "--out", out)
    assert len(steps) == len(set(steps)) and not (out / "checkpoint.npz").exists()
    tiny.output_of("run", sampler(tmp_path), "--out", tmp_path / "whole")
    assert same(tj.load_result(out), tj.load_result(tmp_path / "whole"))


def test_overwrite_replaces_an_unconverged_run_with_another(tmp_path, quick_report):
    assert tiny.invoke("run", sampler(tmp_path, max_draws=20), "--out", tmp_path / "out").exit_code == 3
    tiny.output_of("run", sampler(tmp_path, seed=1), "--out", tmp_path / "out", "--overwrite")
    assert tj.load_result(tmp_path / "out").attrs["seed"] == 1


@pytest.mark.thorough
def test_an_unconverged_comparison_carries_on_with_more_draws(tmp_path, steps):
    out = tmp_path / "out"
    assert tiny.invoke("compare", sampler(tmp_path, tiny.MODELS, max_draws=20), "--out", out).exit_code == 3
    others = sampler(tmp_path, tiny.MODELS.replace('name = "', 'name = "other '))
    assert "already exists" in tiny.refusal_of("compare", others, "--out", out)
    steps.clear()
    tiny.output_of("compare", sampler(tmp_path, tiny.MODELS), "--out", out)
    assert "chains/2" in steps and "chains/0" not in steps
    assert not list(out.glob("**/checkpoint.npz")) and "already exists" in tiny.refusal_of(
        "compare", tmp_path / "config.toml", "--out", out
    )


def no_space(*arguments, **keywords):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("seconds", ["0", "1000"])
def test_a_checkpoint_that_does_not_fit_costs_no_result(tmp_path, monkeypatch, seconds):
    likelihood = toys.toy("cut").likelihood
    monkeypatch.setenv("TILTJAX_CHECKPOINT_SECONDS", seconds)
    monkeypatch.setattr(np, "savez", no_space)
    with pytest.warns(UserWarning, match="the disk is full.*The run goes on"):
        result = tj.sample(likelihood, progress=False, checkpoint=tmp_path)
    assert same(result, tj.sample(likelihood, progress=False))


def test_a_checkpoint_makes_way_for_the_result(tmp_path, monkeypatch, quick_report):
    out, fsync = tmp_path / "out", os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: no_space() if (out / "checkpoint.npz").exists() else fsync(file))
    tiny.output_of("run", sampler(tmp_path, min_ess=1500), "--out", out)
    assert tj.load_result(out).converged


def test_a_damaged_compilation_cache_mends_itself(tmp_path):
    environment = {key: value for key, value in os.environ.items() if key != "JAX_COMPILATION_CACHE_DIR"}
    environment |= {"TILTJAX_CACHE": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}

    def simulate():
        command = [*COMMAND, "simulate", sampler(tmp_path), "--out", tmp_path / "mock", "--overwrite", "--events", "1"]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stderr

    simulate()
    for entry in (tmp_path / "compiled").glob("*-cache"):
        entry.write_bytes(b"cut short")
        entry.with_name(entry.name.replace("-cache", "-atime")).unlink()
    assert "cache" not in simulate()
    entries = list((tmp_path / "compiled").glob("*-cache"))
    assert entries and all(entry.read_bytes() != b"cut short" for entry in entries)


SWALLOWS = """
import os, signal, time

class Stop:
    def __del__(self):
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(0.01)
"""


def test_a_signal_that_lands_in_a_destructor_stops_a_command_that_is_starting(tmp_path):
    config = sampler(tmp_path)
    (tmp_path / "model.py").write_text(f"{SWALLOWS}\nStop()\n{tiny.CODE}")
    finished = subprocess.run([*COMMAND, "run", config, "--out", tmp_path / "out"], capture_output=True, text=True)
    assert finished.returncode == 75 and "Stopped by SIGTERM" in finished.stderr


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_signal_that_lands_in_a_destructor_stops_a_run_and_a_second_spares_the_saving(tmp_path, monkeypatch):
    names, put, savez = {}, Checkpoint.put, np.savez
    exec(SWALLOWS, names)

    def put_and_stop(checkpoint, key, arrays):
        put(checkpoint, key, arrays)
        names["Stop"]()
        time.sleep(5)
        raise AssertionError("The run went on.")

    def save_and_stop(*arguments, **keywords):
        os.kill(os.getpid(), signal.SIGTERM)
        savez(*arguments, **keywords)

    monkeypatch.setattr(Checkpoint, "put", put_and_stop)
    monkeypatch.setattr(np, "savez", save_and_stop)
    with pytest.raises(KeyboardInterrupt, match="SIGTERM"):
        tj.sample(toys.toy("cut").likelihood, progress=False, checkpoint=tmp_path)
    assert any(key.startswith("exploring 0/anchors") for key in np.load(tmp_path / "checkpoint.npz"))


def test_a_stopped_script_does_not_wait_for_a_compilation(tmp_path):
    script = f"""
import os, signal, threading, time
import tiltjax as tj
from tests.inference import toys
from tiltjax.inference.samplers.nuts.sampler import Nuts

def compile_for_ever(self, context, settings):
    while not context.checkpoint:
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGTERM)
    threading.Event().wait()

Nuts.prepare = compile_for_ever
tj.sample(toys.toy("cut").likelihood, checkpoint={str(tmp_path)!r})
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT, timeout=120).returncode == 75
    assert (tmp_path / "checkpoint.npz").exists()
