"""Several devices and processes, all on this machine's CPU; and the GPU schedule, as far as a CPU can test it."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import tiltjax as tj
from tests.cli import tiny
from tests.inference import toys
from tests.inference.test_resume import COMMAND, LONG
from tiltjax.inference.explore.anchors import precompile
from tiltjax.inference.run.context import Context
from tiltjax.inference.samplers.nuts.sampler import Nuts
from tiltjax.inference.settings import Settings
from tiltjax.kernel import parallel

SCRIPT = [sys.executable, "-m", "tests.inference.on_devices"]


def launch(command, processes, devices):
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    if processes > 1:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        environment |= {"JAX_COORDINATOR_ADDRESS": address, "JAX_COORDINATOR_BIND_ADDRESS": address}
        environment |= {"TILTJAX_PROCESSES": str(processes)}
        command = [*command, "--distributed"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": Path(__file__).parents[2]}
    return [
        subprocess.Popen(list(map(str, command)), env=environment | {"TILTJAX_PROCESS": str(index)}, **options)
        for index in range(processes)
    ]


def outputs(processes, status=0):
    try:
        found = [process.communicate(timeout=600) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [status] * len(processes), found
    return [out for out, _ in found]


@pytest.mark.parametrize(("processes", "devices"), [(1, 4), (2, 1)])
@pytest.mark.parametrize(
    "sample", [pytest.param(False, marks=pytest.mark.thorough), pytest.param(True, marks=pytest.mark.slow)]
)
def test_many_devices_give_what_one_does(processes, devices, sample):
    toy, count = toys.toy("cut"), processes * devices
    value, gradient = jax.tree.map(float, jax.value_and_grad(toy.likelihood)(toy.means))
    for output in outputs(launch(SCRIPT + ["--sample"] * sample, processes, devices)):
        found = json.loads(output.splitlines()[-1])
        whole, split = (found[f"{count} x cpu, sharing out the {what}"] for what in ("chains and points", "data"))
        assert split["bytes"] < 1.4 * whole["bytes"] / count
        for entry in (whole, split):
            assert entry["value"] == pytest.approx(value, abs=1e-5)
            assert entry["gradient"] == pytest.approx(gradient, abs=1e-4)
            if sample:
                assert entry["converged"]
                assert entry["log_evidence"][0] == pytest.approx(toy.log_evidence, abs=4 * entry["log_evidence"][1])
                assert all(abs(entry["means"][name] - mean) < 0.2 * toy.sds[name] for name, mean in toy.means.items())


@pytest.mark.slow
def test_two_processes_save_on_sigterm_and_only_one_writes(tmp_path):
    command = [*COMMAND, "run", tiny.write_project(tmp_path, tiny.DATA + tiny.MODEL + LONG), "--out", tmp_path / "out"]
    processes = launch(command, 2, 1)
    next(line for line in processes[0].stderr if "sampling" in line)
    for process in processes:
        process.send_signal(signal.SIGTERM)
    outputs(processes, status=75)
    assert (tmp_path / "out" / "checkpoint.npz").exists()
    assert ["Wrote" in output for output in outputs(launch(command, 2, 1))] == [True, False]
    assert tj.load_result(tmp_path / "out").attrs["device"].startswith("2 x cpu")


@pytest.mark.slow
def test_vectorised_chains_sample_the_same_posterior():
    toy = toys.toy("hard_edge")
    result = tj.sample(toy.likelihood.with_settings(schedule="gpu"), progress=False)
    assert result.converged
    assert result.posterior.sizes["chain"] == 16
    assert result.log_evidence == pytest.approx(toy.log_evidence, abs=4 * result.log_evidence_error + 0.002)
    assert all(abs(result.draws()[name].mean() - mean) < 0.15 * toy.sds[name] for name, mean in toy.means.items())


def test_the_programs_lower_for_cuda_and_never_call_the_host(monkeypatch):
    random, modules = np.random.default_rng(0), {}
    events = {name: tiny.table(random.integers(99)) for name in tiny.NAMES}
    injections = tj.load_injections(
        tiny.table(0) | {"total_generated": 999, "analysis_time": 1}, allow_mismatch="support"
    )
    likelihood = tj.Likelihood(tj.preset("extended"), events, injections, schedule="gpu")

    batched = parallel.batched

    def lowering_for_cuda(function, *how):
        def lower(*arguments):
            traced = batched(function, *how).trace(*arguments)
            modules[function.__qualname__] = traced.lower(lowering_platforms=("cuda",)).as_text()
            return SimpleNamespace(compile=lambda: None, shapes=traced.out_info)

        def call(*arguments):
            return jax.tree.map(lambda each: np.ones(each.shape, each.dtype), lower(*arguments).shapes)

        call.lower = lower
        return call

    monkeypatch.setattr(parallel, "batched", lowering_for_cuda)
    precompile(likelihood)
    Nuts().prepare(Context(likelihood), Settings(chains=16))
    assert {"Estimator.estimate_for", "Weighting.estimate", "run_round"} <= modules.keys()
    assert all("callback" not in text and "lapack" not in text for text in modules.values())
