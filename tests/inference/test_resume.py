"""Stopped runs go on to the draws of one that was never stopped."""

import fnmatch
import itertools
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import tiltjax as tj
from tests.cli import tiny
from tests.inference import toys
from tiltjax.inference.run.checkpoint import Checkpoint
from tiltjax.inference.samplers.nuts.transitions import run_round
from tiltjax.kernel.parallel import batched

COMMAND = [sys.executable, "-c", "from tiltjax.cli.app import main; main()"]
LONG = "[sampler]\nmin_ess = 6000\n"


def same(first, second):
    return first.posterior.equals(second.posterior) and first.log_evidence == second.log_evidence


def start(*arguments, seconds="0"):
    environment = os.environ | {"TILTJAX_CHECKPOINT_SECONDS": seconds}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], env=environment, stderr=subprocess.PIPE, text=True)


def test_a_run_stopped_again_and_again_repeats_no_step_and_no_compilation(tmp_path, monkeypatch):
    likelihood = toys.toy("cut").likelihood
    compiled_rounds = batched(run_round, likelihood.schedule, False)
    whole, compiled = tj.sample(likelihood, progress=False), compiled_rounds._cache_size()
    keys, put = [], Checkpoint.put

    def put_and_stop(checkpoint, key, arrays):
        put(checkpoint, key, arrays)
        keys.append(key)
        if len(keys) % 5 == 0:
            os.kill(os.getpid(), signal.SIGTERM if len(keys) % 2 else signal.SIGUSR1)

    monkeypatch.setattr(Checkpoint, "put", put_and_stop)
    for stops in itertools.count():  # noqa: B007
        try:
            resumed = tj.sample(likelihood, progress=False, checkpoint=tmp_path)
            break
        except KeyboardInterrupt:
            continue
    assert stops > 5
    assert len(set(keys)) == len(keys)
    assert same(resumed, whole)
    assert compiled_rounds._cache_size() == compiled


def test_a_checkpoint_of_another_run_or_a_damaged_one_is_refused(tmp_path):
    likelihood = toys.toy("cut").likelihood
    tj.sample(likelihood, progress=False, checkpoint=tmp_path)
    events = dict(likelihood.events)
    events["event0"] = {key: values[::-1] for key, values in toys.tables("cut")[0][0].items()}
    for other, seed, what in (
        (likelihood, 1, "seed"),
        (likelihood.with_settings(max_variance=1.0), 0, "max_variance"),
        (likelihood.with_settings(events=events), 0, "data"),
        (toys.toy("hard_edge").likelihood, 0, "model"),
    ):
        with pytest.raises(tj.TiltjaxError, match=f"differs in: .*{what}"):
            tj.sample(other, seed, checkpoint=tmp_path)
    np.savez(
        tmp_path / "older",
        **{key: array for key, array in np.load(tmp_path / "checkpoint.npz").items() if key != "format"},
    )
    (tmp_path / "older.npz").replace(tmp_path / "checkpoint.npz")
    with pytest.raises(tj.TiltjaxError, match="another version of tiltjax"):
        tj.sample(likelihood, checkpoint=tmp_path)
    (tmp_path / "checkpoint.npz").write_bytes((tmp_path / "checkpoint.npz").read_bytes()[:-500])
    with pytest.raises(tj.TiltjaxError, match="damaged"):
        tj.sample(likelihood, checkpoint=tmp_path)


def test_a_run_resumes_with_more_draws_but_not_with_other_values_of_the_likelihood(tmp_path):
    likelihood, path = toys.toy("cut").likelihood, tmp_path / "checkpoint.npz"
    assert not tj.sample(likelihood, np.int64(1), max_draws=20, progress=False, checkpoint=tmp_path).converged
    assert tj.sample(likelihood, 1, progress=False, checkpoint=tmp_path).converged
    arrays = dict(np.load(path))
    (key,) = fnmatch.filter(arrays, "exploring 0/anchors *:log_likelihood")
    arrays[key] += 0.1
    np.savez(path, **arrays)
    with pytest.raises(tj.TiltjaxError, match="has changed since its checkpoint"):
        tj.sample(likelihood, 1, progress=False, checkpoint=tmp_path)


def test_the_command_keeps_its_folder_saves_on_a_signal_and_resumes(tmp_path):
    config, out = tiny.write_project(tmp_path, tiny.DATA + tiny.MODEL + LONG), tmp_path / "out"
    process = start("run", config, "--out", out, seconds="1000")
    next(line for line in process.stderr if "sampling" in line)
    process.send_signal(signal.SIGSTOP)
    assert "Another run is writing" in tiny.refusal_of("run", config, "--out", out)
    process.send_signal(signal.SIGTERM)
    process.send_signal(signal.SIGCONT)
    assert "The same command resumes" in process.communicate()[1]
    assert process.returncode == 75

    (tmp_path / "model.py").write_text(tiny.CODE.replace("1 + lean", "1 - lean"))
    assert "model values" in tiny.refusal_of("run", config, "--out", out)
    (tmp_path / "model.py").write_text(tiny.CODE)
    resumed = tiny.invoke("run", config, "--out", out)
    assert "resuming" in resumed.stderr
    assert tj.load_result(out).converged
    assert (out / "report.html").exists()
    assert not (out / "checkpoint.npz").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "tables", "kills"),
    [
        ("run", tiny.MODEL + LONG, 10),
        ("run", tiny.MODEL + '[sampler]\nmethod = "nested"\nmin_ess = 6000\n', 3),
        ("compare", LONG + tiny.MODELS, 4),
    ],
    ids=["nuts", "nested", "comparison"],
)
def test_killed_at_random_moments(tmp_path, command, tables, kills):
    """Every step is followed by a save here, so many kills land in the middle of one."""
    config, random = tiny.write_project(tmp_path, tiny.DATA + tables), np.random.default_rng(0)
    tiny.output_of(command, config, "--out", tmp_path / "whole")
    out, killed = tmp_path / "out", 0

    def saves():
        return {(path, path.stat().st_mtime_ns) for path in out.glob("**/checkpoint.npz") if path.exists()}

    for attempt in range(kills):
        process = start(command, config, "--out", out)
        for _ in range(random.integers(1, 4 if attempt < 5 else 30)):
            before = saves()
            while saves() == before and process.poll() is None:
                time.sleep(0.002)
        if attempt % 2:
            while not list(out.glob("**/.partial-*")) and process.poll() is None:
                pass
        process.kill()
        process.communicate()
        killed += process.returncode == -signal.SIGKILL
    assert killed == kills
    tiny.output_of(command, config, "--out", out)
    assert not list(out.glob("**/.partial-*"))
    results = sorted(path.relative_to(out) for path in out.glob("**/result.nc"))
    assert len(results) == (2 if command == "compare" else 1)
    assert all(same(tj.load_result(out / path), tj.load_result(tmp_path / "whole" / path)) for path in results)
    if command == "compare":
        pd.testing.assert_frame_equal(*(pd.read_csv(folder / "comparison.csv") for folder in (out, tmp_path / "whole")))
