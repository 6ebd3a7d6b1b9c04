"""The noise and the bias of smoothed selection, over many injection sets. Run with -rP to see the figures."""

import re
import subprocess
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import tiltjax as tj
from tests.selection.campaigns import campaign
from tiltjax.cluster.plan import Task
from tiltjax.data.pairing import CHECKS
from tiltjax.likelihood.mc_covariance import covariance, mean_shares, shares_at
from tiltjax.simulate import simulate_injections, typical_params

pytestmark = pytest.mark.slow

EVENTS, FOUND, SETS, PARTS = 69, 40_000, 100, 8
SELECTIONS = ("raw", "smoothed")
SPINS = {
    "narrow": {"mu_chi": 0.3, "var_chi": 0.005, "xi_spin": 1.0, "sigma_spin": 0.5},
    "very narrow": {"mu_chi": 0.3, "var_chi": 0.001, "xi_spin": 1.0, "sigma_spin": 0.2},
    "slow": {"mu_chi": 0.05, "var_chi": 0.001},
    "fast, aligned": {"mu_chi": 0.8, "var_chi": 0.01, "xi_spin": 1.0, "sigma_spin": 0.5},
    "zero": {"lambda_0": 1.0},
    "half zero": {"lambda_0": 0.5},
}


def selection_term(likelihood, points):
    estimate = likelihood.evaluate(points)
    return -len(likelihood.events) * np.log(estimate.efficiency), estimate.selection_variance


def spread_of_differences(values):
    """From ln L over (injection set, point): the variance of a point's distance from the mean of all points."""
    return (values - values.mean(axis=1, keepdims=True)).var(axis=0, ddof=1).mean()


def predicted_spread(likelihood, points):
    mean = mean_shares(likelihood, points)
    changes = ({key: each[key] - mean[key] for key in each if key[0] is None} for each in shares_at(likelihood, points))
    return np.mean([covariance(likelihood, change, change) for change in changes])


@pytest.mark.parametrize("name", ["tong-default", "gaussian", "extended"])
def test_smoothing_takes_most_noise_out_of_gwtc3(real_data, name):
    whole = tj.Likelihood(tj.preset(name), real_data / "gwtc3_events.h5", real_data / "o1o2o3_injections.h5")
    points = tj.sample(whole, method="importance", progress=False).draws(60)
    injections, spreads = whole.injections, {selection: [] for selection in SELECTIONS}
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(len(injections))[: len(injections) // PARTS * PARTS]
        tables = [
            {key: column[rows] for key, column in injections.columns.items()} for rows in order.reshape(PARTS, -1)
        ]
        changes = {"total_generated": injections.total_generated / PARTS, "allow_mismatch": frozenset(CHECKS)}
        for selection in SELECTIONS:
            parts = (replace(injections, columns=table, **changes) for table in tables)
            likelihoods = [whole.with_settings(injections=part, selection=selection) for part in parts]
            assert {likelihood.selection for likelihood in likelihoods} == {selection}
            values = np.array([selection_term(likelihood, points)[0] for likelihood in likelihoods])
            spreads[selection].append(spread_of_differences(values) / PARTS)
    raw, smoothed = (np.mean(spreads[selection]) for selection in SELECTIONS)
    both = [whole.with_settings(selection=selection) for selection in SELECTIONS]
    print(f"measured on parts: raw {raw:.3f}, smoothed {smoothed:.3f}, ratio {raw / smoothed:.1f}")
    print("predicted for the whole:", [round(predicted_spread(each, points), 3) for each in both])
    print("median term in Var(ln L):", [np.median(selection_term(each, points)[1]).round(2) for each in both])
    assert raw / smoothed > 5


@cache
def mock_problem():
    """A catalog, the likelihood of 5 million plain injections, and its posterior's draws followed by the `SPINS`."""
    model = tj.preset("extended")
    truth = typical_params(model) | {"lambda_0": 0.2}
    many = simulate_injections(5_000_000, seed=1000, zero_spin=["both"])
    events = tj.simulate(model, truth, events=EVENTS, samples=1000, injections=many).events
    reference = tj.Likelihood(model, events, many, selection="raw")
    cheaper = reference.with_settings(injections=campaign(200_000, 1001), selection="smoothed")
    draws = tj.sample(cheaper, method="importance", progress=False).draws(400)
    points = {name: np.append(draws[name], [(truth | each)[name] for each in SPINS.values()]) for name in truth}
    return reference, points, selection_term(reference, points)


@cache
def over_mock_sets(draws, selection):
    reference, points, _ = mock_problem()
    found = []
    for seed in range(SETS):
        likelihood = reference.with_settings(injections=campaign(FOUND, seed, draws), selection=selection)
        assert likelihood.selection == selection
        found.append(selection_term(likelihood, points))
    return np.moveaxis(found, 1, 0)


def by_population(values):
    return pd.Series([values[: -len(SPINS)].mean(), *values[-len(SPINS) :]], ["posterior", *SPINS])


@pytest.mark.parametrize("draws", ["uniform", "O4"])
def test_the_variance_is_as_reported_and_there_is_no_bias(draws):
    (values, reported), (exact, exact_variance) = over_mock_sets(draws, "smoothed"), mock_problem()[2]
    pulls = (values - exact) / np.sqrt(reported + exact_variance)
    measured = values.var(axis=0, ddof=1)
    table = pd.DataFrame(
        {
            "reported": by_population(reported.mean(axis=0)),
            "measured": by_population(measured),
            "of the reference": by_population(exact_variance),
            "bias": by_population(values.mean(axis=0) - exact),
            "its error": by_population(np.sqrt(measured / SETS + exact_variance)),
            "rms pull": np.sqrt(by_population((pulls**2).mean(axis=0))),
        }
    )
    print(table.round(3).to_string())
    # A variance from 100 sets is itself uncertain by 14%.
    assert table["measured"]["posterior"] / table["reported"]["posterior"] == pytest.approx(1, abs=0.3)
    assert (np.abs(np.log(table["measured"] / table["reported"])) < 0.45).all()
    assert (table["bias"].abs() < np.sqrt(table["reported"] + table["of the reference"])).all()
    # Far beyond the cut, each set's stated error is itself too noisy for its pull to be normal.
    assert (table["rms pull"][table["reported"] < 4] < 1.3).all()


def test_the_correction_of_heinzel_and_vitale_does_not_help():
    """By the distance of each set's posterior, and of their mean, from that of 5 million injections."""
    (values, variance), exact = over_mock_sets("uniform", "smoothed"), mock_problem()[2][0]
    bits = {}
    for name, share in (("as it is", 0.0), ("corrected", (EVENTS + 1) / (2 * EVENTS))):
        weights = softmax((values - share * variance - exact)[:, : -len(SPINS)], axis=1)
        each, of_mean = (-np.log2(w * weights.shape[1]).mean() for w in (weights, weights.mean(axis=0)))
        bits[name] = {"bits lost": each, "by bias alone": of_mean}
    print(pd.DataFrame(bits).round(4))
    assert bits["corrected"]["bits lost"] > bits["as it is"]["bits lost"] - 0.005


@pytest.mark.parametrize("max_variance", [4, 8])
def test_gaussian_wide_has_no_false_mode(real_data, max_variance):
    """The plain sum's flukes favour narrow, anti-aligned spins. A run of their own finds what they hold."""
    files, model = (real_data / "gwtc3_events.h5", real_data / "o1o2o3_injections.h5"), tj.preset("gaussian-wide")
    likelihood = tj.Likelihood(model, *files, max_variance=max_variance)
    whole = tj.sample(likelihood, progress=False)
    anti_aligned = likelihood.with_settings(model=model.with_priors(mu_spin=(-5, -1)))
    part = tj.sample(anti_aligned, method="importance", progress=False)
    share, means = 0.4 * np.exp(part.log_evidence - whole.log_evidence), whole.draws()["mu_spin"]
    print(
        f"mu_spin {np.quantile(means, [0.5, 0.05, 0.95]).round(2)}; below -1 {np.mean(means < -1):.3f} or {share:.3f}"
    )
    assert whole.converged and part.converged and not whole.summary().warnings
    assert np.median(means) > 1 and share < 0.1


def test_the_quickstart_prints_no_warning(tmp_path):
    done = subprocess.run(Task(("run", "quickstart")).command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert not re.search("^!|[Ww]arning|not smoothed", done.stdout + done.stderr, re.MULTILINE)
