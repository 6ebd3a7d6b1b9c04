"""One event's last few samples hold back a hard edge, so that a first subsample is zero over all of the posterior."""

from functools import cache

import numpy as np
import pytest

import tiltjax as tj
from tests.inference import toys
from tiltjax import models
from tiltjax.inference.evidence.prior_share import prior_share
from tiltjax.inference.run.context import Context

pytestmark = pytest.mark.thorough
EDGES = np.linspace(-1, 0.8, 36001)[1::2]


@cache
def problem():
    """The likelihood, and its log at `EDGES` by counting the samples above each."""
    random = np.random.default_rng(0)

    def table(tilts):
        columns = {key: random.uniform(0, 1, len(tilts)) for key in ("mass_ratio", "redshift", "a_1", "a_2")}
        columns |= {"mass_1": random.uniform(5, 95, len(tilts)), "cos_tilt_2": random.uniform(-1, 1, len(tilts))}
        return columns | {"cos_tilt_1": tilts.clip(-0.999, 0.999), "prior": np.full(len(tilts), toys.PRIOR)}

    def log_mean(table, draws):
        above = len(table["prior"]) - np.searchsorted(np.sort(table["cos_tilt_1"]), EDGES)
        with np.errstate(divide="ignore"):
            return np.log(above / draws / (1 - EDGES) * toys.REST / toys.PRIOR)

    events = [table(random.normal(*normal, 2000)) for normal in [(-0.4, 0.25), *[(0.75, 0.15)] * 89]]
    found = table(random.uniform(-1, 1, 40_000))
    log_likelihood = sum(log_mean(event, 2000) for event in events) - len(events) * log_mean(found, 50_000)
    model = toys.population(models.flat("a_1"), models.cut_flat_tilt().with_priors(cos_tilt_min=(-1, 0.8)))
    injections = tj.load_injections(found | {"total_generated": 50_000, "analysis_time": 1}, allow_mismatch="support")
    named = {f"event{index}": event for index, event in enumerate(events)}
    return tj.Likelihood(model, named, injections, selection="raw"), log_likelihood


def test_the_posterior_and_evidence_are_those_of_the_full_data():
    likelihood, log_likelihood = problem()
    result, weights = tj.sample(likelihood, method="importance", progress=False), np.exp(log_likelihood)
    mean = np.average(EDGES, weights=weights)
    width = np.sqrt(np.average((EDGES - mean) ** 2, weights=weights))
    assert result.converged
    assert result.draws()["cos_tilt_min"].mean() == pytest.approx(mean, abs=0.2 * width)
    assert result.log_evidence == pytest.approx(np.log(weights.mean()), abs=4 * result.log_evidence_error)


def test_the_prior_share_counts_points_that_only_the_subsample_rules_out():
    likelihood, log_likelihood = problem()
    shares = [prior_share(Context(likelihood, seed), 0.02)[0] for seed in range(4)]
    error = np.linalg.norm([share.error for share in shares]) / len(shares)
    expected = np.log(np.isfinite(log_likelihood).mean())
    assert np.mean([share.log_value for share in shares]) == pytest.approx(expected, abs=3 * error)
