"""Modes keep their proportions. Run the slow tests with -s to see the figures.

They make 150 runs. Even with exact errors, one time in three some run lies beyond three of them.
"""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logsumexp

import tiltjax as tj
from tests.inference.modes import modes
from tiltjax import models
from tiltjax.inference.explore import exploration
from tiltjax.inference.explore.proposal import Proposal
from tiltjax.inference.explore.tempering import Cooling
from tiltjax.inference.explore.warp import no_warp
from tiltjax.models.densities import power_law

SEEDS = range(10)


def faults_of(result, weights, expected, log_evidence, its_error=0.0):
    error, offset = result.log_evidence_error, result.log_evidence - log_evidence
    print(f"{np.round(weights, 3)}, ln Z {offset:+.3f} +- {error:.3f}")
    checks = {
        "converged": result.converged,
        "weights": np.allclose(weights, expected, rtol=0, atol=0.1),
        "stated error": error <= 0.1,
        "ln Z": abs(offset) <= 3 * np.hypot(error, its_error),
    }
    return [f"seed {result.attrs['seed']}: {name}" for name, holds in checks.items() if not holds]


@pytest.mark.parametrize("method", ["importance", pytest.param("nuts", marks=pytest.mark.slow)])
def test_a_light_narrow_mode_keeps_its_weight(method):
    toy = modes("small")
    result = tj.sample(toy.likelihood, method=method, progress=False)
    assert result.attrs["method"] == method
    assert not faults_of(result, toy.weights_in(result), toy.weights, toy.log_evidence)


def test_populations_that_hold_different_modes_have_not_converged(monkeypatch):
    toy, start = modes("small"), Cooling.__init__
    centres = np.asarray(toy.likelihood.model.prior.to_normal({"x": toy.centres}), float)

    class Apart(Proposal):
        """Each population gets the draws of one mode."""

        def draw(self, random, count):
            return np.repeat(centres, count // 2, axis=0) + widths * random.standard_normal((count, 6))

    widths = np.where(np.arange(6) < 2, 0.05, 1.0)
    apart = Apart.of(np.ones(2), centres, np.stack([np.diag(widths**2)] * 2), no_warp(6))
    monkeypatch.setattr(
        Cooling, "__init__", lambda self, context, cut, _, *rest: start(self, context, cut, apart, *rest)
    )
    monkeypatch.setattr(exploration, "_ATTEMPTS", 1)
    result = tj.sample(toy.likelihood, method="importance", evidence=False, progress=False)
    assert not result.converged
    assert np.isnan(result.log_evidence)
    assert "they give one mode from 0% to" in result.attrs["messages"][0]
    assert "their values of ln Z differ" in result.attrs["messages"][0]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["nuts", "importance", "nested"])
@pytest.mark.parametrize("name", ["two", "three", "four", "one heavy, three light"])
def test_modes_in_many_dimensions(name, method):
    toy, faults = modes(name), []
    for seed in SEEDS:
        result = tj.sample(toy.likelihood, seed, method, progress=False)
        faults += faults_of(result, toy.weights_in(result), toy.weights, toy.log_evidence)
    assert not faults


def on_gwtc3(folder, model):
    events = tj.load_events(folder / "gwtc3_events.h5", max_samples=1000)
    return tj.Likelihood(model, events, folder / "o1o2o3_injections.h5", selection="raw")


def evidence_of_parts(folder, model, parts):
    """ln of each part's term in Z, from a fit with priors narrowed to it; and the error of their sum."""
    terms, errors = [], []
    for part in parts:
        result = tj.sample(on_gwtc3(folder, model.with_priors(part)), 99, min_ess=1000, progress=False)
        assert result.converged
        shares = [np.ptp(ends) / (model.priors[name].high - model.priors[name].low) for name, ends in part.items()]
        terms.append(result.log_evidence + np.log(shares).sum())
        errors.append(result.log_evidence_error)
    return np.array(terms), np.linalg.norm(np.exp(terms - logsumexp(terms)) * errors)


@pytest.mark.slow
def test_a_narrow_peak_at_ten_solar_masses_keeps_its_weight(real_data):
    model = tj.preset("lvk-default").with_priors(mpp=(5, 20), sigpp=(0.3, 10))
    narrow = [{"mpp": ends, "sigpp": (0.3, 2)} for ends in ((8, 12), (5, 8), (12, 20))]
    terms, error = evidence_of_parts(real_data, model, [*narrow, {"sigpp": (2, 10)}])
    likelihood, share = on_gwtc3(real_data, model), np.exp(terms[0] - logsumexp(terms))
    print(f"By parts, the corner holds {share:.3f}, and ln Z = {logsumexp(terms):.3f} +- {error:.3f}")
    faults = []
    for method in ("nuts", "importance"):
        for seed in SEEDS:
            result = tj.sample(likelihood, seed, method, progress=False)
            draws = result.draws()
            in_corner = (abs(draws["mpp"] - 10) < 2) & (draws["sigpp"] < 2)
            faults += faults_of(result, in_corner.mean(), share, logsumexp(terms), error)
    assert not faults


def two_peaks():
    """A power law and two interchangeable peaks."""

    def masses(mass_1, alpha, mmax, lam_1, lam_2, mpp_1, sigpp_1, mpp_2, sigpp_2):
        slope = power_law(mass_1, -alpha, 5.0, mmax) * tj.edge(mmax - mass_1, 3.0)
        first, second = (
            models.truncated_normal(mass_1, *peak, 5, 100) for peak in ((mpp_1, sigpp_1), (mpp_2, sigpp_2))
        )
        return jnp.where(mass_1 > 5, (1 - lam_1 - lam_2) * slope + lam_1 * first + lam_2 * second, 0.0)

    priors = {"alpha": (-4, 12), "mmax": (30, 100), "lam_1": (0, 1), "lam_2": (0, 1)}
    priors |= {"mpp_1": (5, 50), "sigpp_1": (0.5, 10), "mpp_2": (5, 50), "sigpp_2": (0.5, 10)}
    primary = tj.model(masses, priors, support={"mass_1": (5, 100)}, constraints=[models.Simplex(("lam_1", "lam_2"))])
    tilts = tj.mixture(models.isotropic_tilts(), xi_spin=tj.both_holes(models.gaussian_tilt().fix(mu_spin=1)))
    ratio = models.mass_ratio_power_law().with_priors(mmin=3.0, delta_m=3.0)
    return primary * ratio * models.power_law_redshift() * tj.both_holes(models.beta_magnitude()) * tilts


@pytest.mark.slow
def test_interchangeable_peaks_are_equally_likely_either_way(real_data):
    """The evidence is twice that of one order, which is fitted with the peaks on either side of 20 solar masses."""
    likelihood, model = on_gwtc3(real_data, two_peaks()), two_peaks()
    low, high = (5, 20), (20, 50)
    parts = [{"mpp_1": low, "mpp_2": high}, {"mpp_1": low, "mpp_2": low}, {"mpp_1": high, "mpp_2": high}]
    terms, error = evidence_of_parts(real_data, model, parts)
    log_evidence = logsumexp(terms, b=[2, 1, 1])
    print(f"By parts, ln Z = {log_evidence:.3f} +- {error:.3f}, from {terms.round(2)}")
    faults = []
    for seed in SEEDS:
        result = tj.sample(likelihood, seed, progress=False)
        draws = result.draws()
        faults += faults_of(result, np.mean(draws["mpp_1"] < draws["mpp_2"]), 0.5, log_evidence, error)
    assert not faults
