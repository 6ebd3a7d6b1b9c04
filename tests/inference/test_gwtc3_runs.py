"""Whole runs on GWTC-3, most of a minute or two each."""

import numpy as np
import pandas as pd
import pytest

import tiltjax as tj

pytestmark = pytest.mark.slow


def run(folder, preset, cuts, **settings):
    likelihood = tj.Likelihood(
        tj.preset(preset), folder / "gwtc3_events.h5", folder / "o1o2o3_injections.h5", cuts=cuts, selection="raw"
    )
    return tj.sample(likelihood, progress=False, **settings)


def test_the_default_model_gives_the_lvk_posterior(real_data):
    """The run is long, so that its medians need no allowance for noise.

    The median of the broad `sigma_spin` is too noisy in the final release's 100 draws, so it is taken from 3,000 of an
    earlier release. The two releases disagree on `sigpp`.
    """
    result = run(real_data, "lvk-default", "gwtc3-scaled", min_ess=4000)
    final, earlier = (
        pd.read_csv(real_data / f"lvk_gwtc3_hyperposterior{suffix}.csv").rename(columns={"sigma_chi": "var_chi"})
        for suffix in ("", "_3000")
    )
    lvk = dict(final) | {"rate": final["rate_lvk"], "sigma_spin": earlier["sigma_spin"]}
    assert result.converged
    assert result.log_evidence_error <= 0.05
    shifts = {name: (np.median(draws) - lvk[name].median()) / lvk[name].std() for name, draws in result.draws().items()}
    print(", ".join(f"{name} {shift:+.2f}" for name, shift in shifts.items()))
    assert max(map(abs, shifts.values())) < 0.4


@pytest.mark.parametrize("preset", ["tukey", "two-gaussians", "beta-by-q", "extended", "nonidentical"])
def test_nuts_converges_at_default_effort(real_data, preset):
    assert run(real_data, preset, "variance").converged


@pytest.mark.filterwarnings("ignore:The model reaches mass_1 = 300")
def test_the_gwtc4_default_converges_under_its_own_cut(real_data):
    assert run(real_data, "gwtc4-default", "gwtc4").converged
