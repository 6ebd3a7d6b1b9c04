"""Importance sampling and reweighting, where the proposal or the surrogate is poor."""

import equinox as eqx
import numpy as np
import pytest

import tiltjax as tj
from tests.inference import toys
from tests.inference.modes import modes
from tiltjax.inference import reweighting, sampling
from tiltjax.inference.explore.exploration import explore
from tiltjax.inference.explore.mixture_fit import fit_proposal
from tiltjax.inference.run.context import Context


def test_mass_that_the_proposal_overlooks_counts_as_an_error():
    toy = modes("small")
    context = Context(toy.likelihood)
    explored = explore(context)
    heavy = explored.flat[(explored.flat[:, 0] > 0) == (toy.centres[0, 0] > 0.5)]
    blind = fit_proposal(heavy, np.ones(len(heavy)))
    blind = blind._replace(log_shares=np.append(np.log(blind.shares), -np.inf))
    found, missed = (each.integrate(context, 0.1).integral for each in (explored, explored._replace(proposal=blind)))
    assert found.log_value == pytest.approx(toy.log_evidence, abs=4 * found.error)
    assert missed.log_value == pytest.approx(toy.log_evidence + np.log(toy.weights[0]), abs=0.05)
    assert missed.error > 0.1


def test_priority_sampling_is_unbiased():
    random = np.random.default_rng(0)
    sizes, values, sums = random.lognormal(size=200), random.uniform(size=200), []
    for _ in range(4000):
        priorities = reweighting.Priorities.of(np.log(sizes), random)
        sums.append(np.sum((sizes * values)[priorities.order[:40]] / priorities.chances(40)))
    assert np.mean(sums) == pytest.approx(sizes @ values, abs=4 * np.std(sums) / np.sqrt(len(sums)))


def test_a_subsample_that_fails_its_reweighting_is_replaced(monkeypatch):
    """The first subsample gets wild weights."""
    toy, scales = toys.toy("cut"), []

    def explore_badly(context, *arguments):
        explored = explore(context, *arguments)
        scales.append(explored.scale)
        if len(scales) > 1:
            return explored
        weights = explored.surrogate.subsample.weighting.weights
        noise = np.random.default_rng(0).lognormal(sigma=4, size=weights[0].shape).astype(np.float32)
        spoilt = eqx.tree_at(lambda each: each.subsample.weighting.weights[0], explored.surrogate, weights[0] * noise)
        return explored._replace(surrogate=spoilt)

    monkeypatch.setattr(sampling, "explore", explore_badly)
    monkeypatch.setattr(reweighting, "is_whole", lambda *_: len(scales) > 1)
    result = tj.sample(toy.likelihood, method="importance", progress=False)
    assert scales == [2, 4]
    assert result.converged
    assert result.log_evidence == pytest.approx(toy.log_evidence, abs=4 * result.log_evidence_error + 0.002)
