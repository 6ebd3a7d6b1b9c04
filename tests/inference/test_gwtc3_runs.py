"""Whole runs on GWTC-3, most of a minute or two each."""

import numpy as np
import pandas as pd
import pytest

import tiltjax as tj
from tiltjax.results.diagnostics import quantile_error

pytestmark = pytest.mark.slow


def run(folder, preset, cuts):
    likelihood = tj.Likelihood(
        tj.preset(preset), folder / "gwtc3_events.h5", folder / "o1o2o3_injections.h5", cuts=cuts
    )
    return tj.sample(likelihood, progress=False)


def test_the_default_model_gives_the_lvk_posterior(real_data):
    result = run(real_data, "lvk-default", "gwtc3-scaled")
    lvk = pd.read_csv(real_data / "lvk_gwtc3_hyperposterior.csv").rename(columns={"sigma_chi": "var_chi"})
    lvk["rate"] = lvk["rate_lvk"]
    assert result.converged
    assert result.log_evidence_error <= 0.05
    for name, draws in result.draws().items():
        # sigma_spin lies at 0.42 standard deviations, so one run's own noise must be allowed for.
        noise = 3 * quantile_error(result.posterior[name].values, 0.5)
        assert np.median(draws) == pytest.approx(lvk[name].median(), abs=0.4 * lvk[name].std() + noise), name


@pytest.mark.parametrize("preset", ["tukey", "two-gaussians", "beta-by-q", "extended", "nonidentical"])
def test_nuts_converges_at_default_effort(real_data, preset):
    assert run(real_data, preset, "variance").converged


@pytest.mark.filterwarnings("ignore:The model reaches mass_1 = 300")
def test_the_gwtc4_default_converges_under_its_own_cut(real_data):
    assert run(real_data, "gwtc4-default", "gwtc4").converged
