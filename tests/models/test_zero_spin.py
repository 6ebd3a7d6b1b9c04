"""Populations with holes that do not spin, by the exact route and by the kernel."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import ndtri

import tiltjax as tj
from tests.models.mocks import all_but_spins, mock, without_zero_spin_runs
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


def quantiles_of_lambda_0(likelihood, points):
    estimate = likelihood.evaluate(points)
    log_weights = np.where(likelihood.cut.passes(estimate), estimate.log_likelihood, -np.inf)
    weights = np.exp(log_weights - log_weights.max())
    return np.quantile(points["lambda_0"], [0.05, 0.5, 0.95], weights=weights, method="inverted_cdf")


@pytest.mark.slow
@pytest.mark.parametrize("lambda_0", [0.0, 0.4])
def test_the_exact_route_recovers_the_truth_and_the_kernel_overshoots(lambda_0):
    """Ten catalogs of 69 events, with lambda_0 and the magnitudes free. Run with -s to see the figures."""
    truth = typical_params(tj.preset("extended")) | {"lambda_0": lambda_0}
    fixed = {name: value for name, value in truth.items() if name not in ("lambda_0", "mu_chi", "var_chi")}
    model = tj.preset("extended").fix(**fixed)
    points = model.prior.params_at(ndtri(stats.qmc.Sobol(3, seed=0).random(4096)))
    grid = truth | {"lambda_0": np.linspace(0, 1, 201)}
    found, pooled = {}, 0
    for seed in range(10):
        made = tj.simulate(model, truth, events=69, samples=2000, found_injections=40_000, seed=seed)
        exact = tj.Likelihood(model, made.events, made.injections)
        stripped = {"events": without_zero_spin_runs(made.events), "injections": replace(made.injections, zero_spin={})}
        routes = {"exact": exact, "kernel for the selection": exact.with_settings(injections=stripped["injections"])}
        routes |= {f"width {width}": exact.with_settings(**stripped, zero_spin_width=width) for width in (0.05, 0.1)}
        for route, likelihood in routes.items():
            found[route, seed] = quantiles_of_lambda_0(likelihood, points)
        pooled += exact.evaluate(grid).log_likelihood

    table = pd.DataFrame(found, index=["5%", "median", "95%"]).T
    shifts = table["median"].unstack(0).sub(table["median"]["exact"], axis=0)
    print(table.groupby(level=0).mean().assign(shift=shifts.mean(), error=shifts.sem()).round(3))
    covered = ((table["5%"]["exact"] < lambda_0) | (lambda_0 == 0)) & (lambda_0 < table["95%"]["exact"])
    near_best = grid["lambda_0"][pooled > pooled.max() - 2]
    print(f"covered {covered.sum()}; pooled {grid['lambda_0'][pooled.argmax()]}, 2 sigma {near_best[[0, -1]]}")
    assert covered.sum() >= 7 and np.ptp(near_best) < 0.25
    assert pooled[round(200 * lambda_0)] > pooled.max() - 4.5
    assert shifts["width 0.1"].mean() > shifts["width 0.05"].mean()
