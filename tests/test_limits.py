"""Sizes beyond any use, and files of another format, are refused before any work."""

import sys

import numpy as np
import pytest
import xarray as xr

import tiltjax as tj
from tests.cli import tiny
from tests.inference import toys

pytestmark = pytest.mark.usefixtures("no_work")


@pytest.fixture
def no_work(monkeypatch):
    """Without its guard, a call would run until the memory is full."""

    def fail(*arguments, **keywords):
        raise AssertionError("The work began.")

    toys.toy("cut")
    monkeypatch.setattr("tiltjax.inference.sampling.explore", fail)
    monkeypatch.setattr(sys.modules[tj.simulate.__module__], "simulate_injections", fail)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"chains": 10**9}, "chains is 1,000,000,000, above .* 4,096"),
        ({"min_ess": 10**9, "max_draws": 10**9}, "min_ess is 1,000,000,000, above"),
        ({"min_ess": 10**6, "method": "nested"}, "min_ess is 1,000,000, above"),
        ({"min_ess": 30_000, "chains": 4}, "out of reach: 4 chains of max_draws = 5,000 hold 20,000"),
    ],
)
def test_sampler_settings(settings, message):
    with pytest.raises(tj.TiltjaxError, match=message):
        tj.sample(toys.toy("cut").likelihood, **settings)


@pytest.mark.parametrize(
    "sizes", [{"events": 10**9}, {"samples": 10**9}, {"found_injections": 10**9}, {"events": 10**4, "samples": 10**5}]
)
def test_sizes_of_a_mock(sizes):
    with pytest.raises(tj.TiltjaxError, match=f"{' times '.join(sizes)} is 1,000,000,000, above"):
        tj.simulate(tj.preset("isotropic"), **sizes)


def test_a_command_refuses_its_settings_before_it_reads_the_data(tmp_path):
    config = tiny.write_project(tmp_path, f"{tiny.DATA}{tiny.MODEL}[sampler]\nchains = 1000000000\n")
    (tmp_path / "events.h5").unlink()
    assert "chains is 1,000,000,000" in tiny.refusal_of("run", config, "--out", tmp_path / "out")


@pytest.mark.parametrize("load", [tj.load_result, tj.load_events, tj.load_injections])
def test_netcdf_3_is_named(load, tmp_path):
    xr.Dataset({"alpha": ("draw", np.arange(3.0))}).to_netcdf(tmp_path / "old.nc", engine="scipy")
    with pytest.raises(tj.TiltjaxError, match=r"old\.nc.* is NetCDF 3"):
        load(tmp_path / "old.nc")
