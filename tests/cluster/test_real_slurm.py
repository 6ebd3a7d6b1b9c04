"""A comparison through a real Slurm: `scripts/with_slurm pytest -m slow tests/cluster`."""

import os
import subprocess
import time

import pandas as pd
import pytest

import tiltjax as tj
from tests.cli import tiny

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif("TILTJAX_TEST_SLURM" not in os.environ, reason="needs the Slurm of scripts/with_slurm"),
]


def job_field(job, name):
    words = subprocess.check_output(["scontrol", "show", "job", job], text=True).split()
    return next(word.partition("=")[2] for word in words if word.startswith(f"{name}="))


def wait_for(condition):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_fits_are_requeued_once_and_resume_and_then_are_compared(tmp_path, monkeypatch):
    monkeypatch.setenv("TILTJAX_CHECKPOINT_SECONDS", "0")
    # Compiling gives the test its time to interrupt.
    monkeypatch.setenv("JAX_ENABLE_COMPILATION_CACHE", "false")
    out = tmp_path / 'my run\'s "best" $HOME #1'
    config = tiny.write_project(tmp_path / "in put", tiny.DATA + tiny.MODELS)
    queued = tiny.output_of("submit", config, "--out", out, "--cpus", 2)
    first, second, comparison = (line.split()[1].rstrip(":") for line in queued.splitlines()[:3])

    def interrupt_once_started(job, count, command):
        wait_for(lambda: len(list(out.glob("*/checkpoint.npz"))) >= count or job_field(job, "JobState") == "FAILED")
        subprocess.run(command, check=True)

    # The first is pre-empted by a more urgent job, and the second gets the notice that precedes its time limit.
    interrupt_once_started(first, 1, ["sbatch", "--partition=urgent", "--exclusive", "-o/dev/null", "--wrap=true"])
    wait_for(lambda: job_field(first, "Restarts") != "0")
    subprocess.run(["scontrol", "hold", first], check=True)
    interrupt_once_started(second, 2, ["scancel", "--signal=USR2", second])
    subprocess.run(["scontrol", "release", first], check=True)
    wait_for(lambda: job_field(comparison, "JobState") in ("COMPLETED", "FAILED", "CANCELLED"))

    logs = {job: (out / f"slurm/{job}_0_log.out").read_text() for job in (first, second)}
    print(*logs.values(), sep="\n")
    assert [job_field(job, "JobState") for job in (first, second, comparison)] == ["COMPLETED"] * 3
    assert [job_field(job, "Restarts") for job in (first, second, comparison)] == ["1", "1", "0"]
    assert all("resuming" in log.lower() and "\r" not in log for log in logs.values())
    assert set(pd.read_csv(out / "comparison.csv")["model"]) == {"either way", "it's $up"}
    assert [tj.load_result(path).converged for path in out.glob("*/result.nc")] == [True, True]
