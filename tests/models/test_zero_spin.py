"""Populations with holes that do not spin, with zero-spin runs and with their stand-in."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import i0, ndtri

import tiltjax as tj
from tests.models.mocks import all_but_spins, mock, without_zero_spin_runs
from tiltjax.columns import ZERO_SPIN_COLUMNS
from tiltjax.data import Event
from tiltjax.likelihood.stand_in import Widths, stand_in
from tiltjax.models import flat, secondary
from tiltjax.simulate import typical_params

SHARES = {"lambda_0": 0.3, "lambda_1": 0.2}


@cache
def population():
    hole = tj.model(lambda a_1: 2 * a_1, name="rising") * flat("cos_tilt_1")
    only_secondary = tj.zero_spin("primary") * secondary(hole)
    return all_but_spins() * tj.mixture(tj.both_holes(hole), lambda_0=tj.zero_spin(), lambda_1=only_secondary)


def terms_by_run(source, draws_of, width):
    """For each independent run, what each of its draws adds to the mean weight, missed injections included."""

    def padded(run, spins):
        x = {name: values.astype(float) for name, values in run.columns.items()}
        terms = x["redshift"] * np.exp(-x["redshift"]) / (x["mass_1"] * np.log(500)) / x["prior"] * spins(x)
        terms *= (x["mass_1"] > 1) & (x["mass_1"] < 500)
        count = round(draws_of(run))
        return np.pad(terms, (0, count - len(terms))) * np.exp(getattr(run, "log_evidence_ratio", 0)) / count

    def kernel(a):
        return stats.truncnorm.pdf(a, 0, 1 / width, scale=width) / 2

    if width is None:
        return [padded(source, lambda x: 0.25)]
    if not source.zero_spin:
        return [
            padded(
                source,
                lambda x: 0.5 * x["a_1"] * x["a_2"] + kernel(x["a_1"]) * (0.3 * kernel(x["a_2"]) + 0.2 * x["a_2"]),
            )
        ]
    return [
        padded(source, lambda x: 0.5 * x["a_1"] * x["a_2"]),
        padded(source.zero_spin["both"], lambda x: 0.3),
        padded(source.zero_spin["primary"], lambda x: 0.2 * x["a_2"]),
    ]


@pytest.mark.parametrize("route", ["exact", "exact events", "estimated", "no spins in the selection"])
def test_likelihood_and_variance_include_every_component(route):
    events = without_zero_spin_runs(mock().events) if route == "estimated" else mock().events
    injections = mock().injections if route == "exact" else replace(mock().injections, zero_spin={})
    with_spins = route != "no spins in the selection"
    settings = {"zero_spin_width": 0.15, "zero_spin_width_injections": 0.25, "selection_spins": with_spins}
    settings["zero_spin_aligned_width"] = np.inf
    found = tj.Likelihood(population(), events, injections, **settings).estimate(SHARES)

    owners = [terms_by_run(event, lambda run: len(run.columns["prior"]), 0.15) for event in events.values()]
    owners.append(terms_by_run(injections, lambda run: run.total_generated, 0.25 if with_spins else None))
    powers, rng = np.append(np.ones(len(events)), -len(events)), np.random.default_rng(0)
    expected = powers @ np.log([sum(run.sum() for run in runs) for runs in owners])
    assert float(found.log_likelihood) == pytest.approx(expected, abs=1e-4)
    resampled = [sum(rng.choice(run, (1500, run.size)).sum(1) for run in runs) for runs in owners]
    variances = np.var(np.log(resampled), axis=1) * powers**2
    np.testing.assert_allclose(np.append(found.event_variance, found.selection_variance), variances, rtol=0.15)


def precessing_event(in_plane, spread, rng, chi_eff=0.03):
    """Samples of a likelihood that is normal in chi_eff and in the primary's in-plane spin vector, and its Z0 / Z.

    That differs in form from the mock detector's and from the stand-in's fit. The samples' prior favours high spins.
    """
    size = 1_000_000
    x = {"mass_1": rng.uniform(20, 30, size), "mass_ratio": rng.uniform(0.2, 0.5, size), "redshift": rng.random(size)}
    x |= {f"a_{hole}": rng.random(size) for hole in (1, 2)} | {
        f"cos_tilt_{h}": rng.uniform(-1, 1, size) for h in (1, 2)
    }

    def likelihood(x):
        own = x["a_1"] * np.sqrt(1 - x["cos_tilt_1"] ** 2)
        effective = (x["a_1"] * x["cos_tilt_1"] + x["mass_ratio"] * x["a_2"] * x["cos_tilt_2"]) / (1 + x["mass_ratio"])
        return np.exp(-0.5 * (own / spread) ** 2 - 0.5 * ((effective - chi_eff) / 0.08) ** 2) * i0(
            own * in_plane / spread**2
        )

    x["prior"] = (1 + 2 * x["a_1"]) / 8
    posterior = likelihood(x) * x["prior"]
    rows = np.flatnonzero(rng.random(size) < posterior / posterior.max())[:20_000]
    at_zero = {
        sector: likelihood(x | {name: 0 * x[name] for name in ZERO_SPIN_COLUMNS[sector]}).mean() / posterior.mean()
        for sector in ZERO_SPIN_COLUMNS
    }
    return Event({name: values[rows] for name, values in x.items()}), at_zero


@pytest.mark.parametrize(("in_plane", "spread"), [(0.0, 0.1), (0.15, 0.12), (0.4, 0.3)])
def test_the_stand_in_gives_the_likelihood_at_zero_whatever_its_width(in_plane, spread):
    event, at_zero = precessing_event(in_plane, spread, np.random.default_rng(0))
    for sector, exact in at_zero.items():
        for widths in (Widths(0.12, 0.02, 1), Widths(0.25, 0.02, 1), Widths(0.25, 0.01, 1)):
            other_hole = 1 if sector == "both" else 0.5
            found = np.mean(stand_in(event, sector, widths) * other_hole / event.columns["prior"]) * 4
            assert found == pytest.approx(exact, rel=0.12), (sector, widths)


def test_an_event_far_from_zero_spin_is_extrapolated_and_shows_its_noise():
    event, at_zero = precessing_event(0.3, 0.3, np.random.default_rng(0), chi_eff=0.45)
    assert at_zero["both"] < 1e-4
    for aligned in (0.01, 0.02, 0.04):
        weights = 4 * stand_in(event, "both", Widths(0.2, aligned, 1)) / event.columns["prior"]
        assert np.log(weights.mean()) == pytest.approx(np.log(at_zero["both"]), abs=1.5)
        assert np.sum(weights**2) / weights.sum() ** 2 > 0.3


def medians(likelihood, points, names):
    estimate = likelihood.evaluate(points)
    log_weights = np.where(likelihood.cut.passes(estimate), estimate.log_likelihood, -np.inf)
    weights = np.exp(log_weights - log_weights.max())
    orders = {name: np.argsort(points[name]) for name in names}
    below = {name: (weights[order].cumsum() - weights[order] / 2) / weights.sum() for name, order in orders.items()}
    return {name: np.interp(0.5, below[name], points[name][order]) for name, order in orders.items()}


CATALOGS = {
    "none without spin": ("extended", {"lambda_0": 0.0}, {}, 1.0),
    "ordinary": ("extended", {"lambda_0": 0.4}, {}, 1.0),
    "loud and unequal": ("extended", {"lambda_0": 0.4}, {"beta": -2.0}, 0.4),
    "one hole": ("single-spin", {"lambda_1": 0.3, "lambda_2": 0.3}, {"lambda_0": 0.0}, 1.0),
    "one hole, loud and unequal": (
        "single-spin",
        {"lambda_1": 0.3, "lambda_2": 0.3},
        {"lambda_0": 0.0, "beta": -2},
        0.4,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CATALOGS)
def test_the_stand_in_gives_what_zero_spin_runs_give(name):
    """Ten catalogs of 69 events, with the shares without spin and the magnitudes free. -rP prints the figures."""
    preset, shares, others, noise = CATALOGS[name]
    truth = typical_params(tj.preset(preset)) | shares | others
    model = tj.preset(preset).fix(**{key: truth[key] for key in truth.keys() - {*shares, "mu_chi", "var_chi"}})
    points = model.prior.params_at(ndtri(stats.qmc.Sobol(model.prior.size, seed=0).random(2048)))
    found, pooled = {}, 0
    for seed in range(10):
        made = tj.simulate(model, truth, events=69, samples=4000, found_injections=40_000, noise=noise, seed=seed)
        exact = tj.Likelihood(model, made.events, replace(made.injections, zero_spin={}))
        estimated = exact.with_settings(events=without_zero_spin_runs(made.events))
        if not exact.cut.passes(exact.evaluate(points)).any():
            continue
        plain = estimated.with_settings(zero_spin_width=0.1, zero_spin_aligned_width=np.inf)
        for route, likelihood in {"exact": exact, "stand-in": estimated, "kernel alone": plain}.items():
            found[route, seed] = medians(likelihood, points, shares)
        at_truth = exact.evaluate(truth).log_likelihood
        pooled += exact.evaluate(truth | {key: np.linspace(0, 1 / len(shares), 101) for key in shares}).log_likelihood
        pooled -= at_truth
    table = pd.DataFrame(found).T
    shifts = table.sub(table.loc["exact"], level=1).groupby(level=0)
    print(name, table.loc["exact"].mean().round(2).to_dict(), shifts.agg(["mean", "sem", "std"]).round(3), sep="\n")
    assert len(table.loc["exact"]) >= 9 and table.notna().all(axis=None) and pooled.max() < 4.5
    assert (shifts.mean().loc["stand-in"].abs() < 0.02).all()


@pytest.mark.slow
@pytest.mark.parametrize("selection", ["smoothed", "raw"])
def test_the_zero_spin_share_of_gwtc3_does_not_depend_on_the_widths(real_data, selection):
    files = real_data / "gwtc3_events.h5", real_data / "o1o2o3_injections.h5"
    likelihood, found = tj.Likelihood(tj.preset("extended"), *files, selection=selection), {}
    result = tj.sample(likelihood, method="importance", min_ess=2000, progress=False)
    points, own = result.draws(), result.sample_stats["log_likelihood"].values.ravel()
    for widths in ((0.2, 0.02), (0.12, 0.02), (0.25, 0.02), (0.2, 0.01)):
        changed = likelihood.with_settings(zero_spin_width=widths[0], zero_spin_aligned_width=widths[1])
        weights = np.exp(changed.evaluate(points).log_likelihood - own)
        found[widths] = np.quantile(points["lambda_0"], [0.5, 0.05, 0.95], weights=weights, method="inverted_cdf")
    print(pd.DataFrame(found, index=["median", "5%", "95%"]).T.round(3))
    assert abs(found[0.12, 0.02][0] - found[0.25, 0.02][0]) < 0.04
    assert abs(found[0.2, 0.02][0] - found[0.2, 0.01][0]) < 0.04
