"""Audits, leave-one-out and reweighted catalogs on a posterior that is known exactly."""

import dataclasses

import jax
import numpy as np
import pytest
from scipy import stats

import tiltjax as tj
from tests.analysis.made_up import FREE, sample_on_grid, small_fit
from tiltjax import analysis
from tiltjax.data import Events


@pytest.fixture
def likelihood():
    return small_fit()[0]


@pytest.fixture
def result():
    return small_fit()[1]


@pytest.fixture
def runs(monkeypatch):
    """Refits go through the grid in place of NUTS. This lists their likelihoods."""
    made = []

    def sample(likelihood, **settings):
        made.append(likelihood)
        return sample_on_grid(likelihood, **settings)

    monkeypatch.setattr("tiltjax.inference.sampling.sample", sample)
    return made


def plain_weights(model, columns, draws):
    """Of shape (draw, row), from the model's plain density."""
    with jax.enable_x64():
        return np.asarray(jax.jit(jax.vmap(lambda params: model.density(columns, params)))(draws)) / columns["prior"]


def test_information_lost_matches_population_error(likelihood, result):
    package = pytest.importorskip("population_error")
    draws = {name: result.draws(40)[name] for name in FREE}
    injections = {**likelihood.injections.columns, "total_generated": likelihood.injections.total_generated}
    events = {
        name: np.stack([event.columns[name] for event in likelihood.events.values()])
        for name in likelihood.injections.columns
    }
    injections, events = (
        {key: np.asarray(value, float) for key, value in table.items()} for table in (injections, events)
    )
    with jax.enable_x64():
        expected = package.error_statistics(likelihood.model.density, injections, events, dict(draws), verbose=False)
    lost = analysis.information_lost(likelihood, draws)
    assert lost.precision == pytest.approx(expected["precision_statistic"], rel=1e-3)
    assert lost.accuracy == pytest.approx(expected["accuracy_statistic"], rel=1e-3)
    assert lost.total == pytest.approx(expected["error_statistic"], rel=1e-3)


def test_sources_of_variance_and_informed_samples_match_plain_weights(likelihood, result):
    name, event = next(iter(likelihood.events.items()))
    weights = plain_weights(likelihood.model, event.columns, result.draws(200))
    audit = analysis.audit(result, likelihood, draws=200)
    variance = weights.var(axis=1) / weights.mean(axis=1) ** 2 / len(event)
    assert audit.sources.loc[name, "variance"] == pytest.approx(variance.mean(), rel=1e-3)
    assert audit.sources["share"].sum() == pytest.approx(1)
    assert audit.sources["variance"].is_monotonic_decreasing

    informed = analysis.informed_samples(result, likelihood, draws=200)[name]
    shares = (weights / weights.sum(axis=1, keepdims=True)).mean(axis=0)
    moved = []
    for column in ("mass_1", "mass_ratio", "a_1", "redshift"):
        error = informed[column].std() / np.sqrt(len(informed))
        assert informed[column].mean() == pytest.approx(shares @ event.columns[column], abs=4 * error)
        moved.append(abs(informed[column].mean() - event.columns[column].mean()) > 4 * error)
    assert any(moved)


def test_cure_is_the_growth_that_brings_the_variance_below_one(likelihood, result):
    from tiltjax.analysis import auditing

    estimate = likelihood.evaluate(result.draws(200))
    scale = 3 / np.quantile(estimate.variance, 0.95)
    noisy = estimate._replace(
        **{key: scale * getattr(estimate, key) for key in ("variance", "event_variance", "selection_variance")}
    )
    assert auditing._cure(noisy)["both"] == pytest.approx(3, rel=0.05)
    sources = auditing._sources(likelihood, noisy).loc[["injections", *likelihood.events]]
    terms = np.column_stack([noisy.selection_variance, noisy.event_variance])
    assert np.quantile(terms @ (sources["samples"] / sources["samples_needed"]), 0.95) == pytest.approx(0.985, abs=0.02)
    assert sources["samples_needed"].sum() < 3 * sources["samples"].sum()


def test_a_looser_run_tells_what_the_cut_removed(likelihood, result, runs, tmp_path):
    limit = float(np.quantile(result.sample_stats["variance"], 0.4))
    tight = likelihood.with_settings(max_variance=limit)
    cut = sample_on_grid(tight)
    expected = 1 - np.exp(cut.log_evidence - result.log_evidence)
    assert "shapes this result" in analysis.audit(cut, tight, draws=100).findings[0]
    assert not runs
    for looser in (result, True, True):
        audit = analysis.audit(cut, tight, looser, draws=100, keep=tmp_path)
        assert audit.removed == pytest.approx(expected, abs=0.04)
    assert len(runs) == 1
    np.testing.assert_allclose(
        audit.intervals.loc[("lamb", "this run's")], np.quantile(cut.posterior["lamb"], [0.5, 0.05, 0.95]), atol=0.55
    )
    with pytest.raises(tj.TiltjaxError, match="not looser"):
        analysis.audit(result, likelihood, cut, draws=100)


def test_leave_one_out_agrees_with_exact_refits(likelihood, result, runs):
    reweighted = analysis.leave_one_out(result, likelihood, refit=False)
    assert not runs
    exact = analysis.leave_one_out(result, likelihood, refit=list(likelihood.events))
    assert [len(run.events) for run in runs] == [7] * 8
    reliable = reweighted.events["reliable"]
    assert reliable.sum() >= 6 and exact.shifts.abs().max(axis=None) > 0.3
    np.testing.assert_allclose(reweighted.shifts[reliable], exact.shifts[reliable], atol=0.15)
    changes = [each.events["log_evidence_change"][reliable] for each in (reweighted, exact)]
    np.testing.assert_allclose(*changes, atol=0.06)
    assert reweighted.drivers("lamb").index[0] == exact.drivers("lamb").index[0]


def test_unreliable_events_are_refitted(likelihood, result, runs, monkeypatch):
    shapes = analysis.leave_one_out(result, likelihood, refit=False).events["pareto_k"].sort_values()
    monkeypatch.setattr("tiltjax.analysis.influence.RELIABLE_PARETO_K", shapes.iloc[-2:].mean())
    influence = analysis.leave_one_out(result, likelihood)
    assert list(influence.refits) == [shapes.index[-1]] and shapes.index[-1] not in runs[0].events
    assert influence.events["reliable"].all()


def test_bayes_factor_shifts_are_differences_on_the_same_data(likelihood, result):
    first = analysis.leave_one_out(result, likelihood, refit=False)
    events = first.events.assign(log_evidence_change=first.events["log_evidence_change"] - np.arange(8))
    shifts = analysis.bayes_factor_shifts(first, dataclasses.replace(first, events=events))
    np.testing.assert_allclose(shifts["shift"], np.arange(8)[::-1], atol=1e-9)
    with pytest.raises(tj.TiltjaxError, match="different data"):
        analysis.bayes_factor_shifts(first, dataclasses.replace(first, fingerprint="other"))


def test_predicted_catalogs_follow_the_detected_population_and_expose_a_bad_fit(likelihood, result):
    catalogs = analysis.reweighted_catalogs(result, likelihood, draws=100)
    assert 0.05 < catalogs.check().loc["redshift", "median"] < 0.95
    wrong = tj.Result({"lamb": np.full(100, -30.0), "xi_spin": np.full(100, 0.5)}, {}, {}, likelihood.model)
    catalogs = analysis.reweighted_catalogs(wrong, likelihood)
    assert catalogs.check().loc["redshift", "median"] < 0.05
    columns = likelihood.injections.columns
    weights = plain_weights(likelihood.model, columns, wrong.draws(1))[0]
    direct = np.random.default_rng(0).choice(columns["redshift"], 4000, p=weights / weights.sum())
    assert stats.ks_2samp(catalogs.predicted["redshift"].ravel(), direct).pvalue > 1e-3


def test_other_data_or_settings_are_refused(likelihood, result):
    name, *others = likelihood.events
    with pytest.raises(tj.TiltjaxError, match=f"not the data.*lack {name}"):
        analysis.likelihood_of(result, Events({key: likelihood.events[key] for key in others}), likelihood.injections)
    longer = dataclasses.replace(likelihood.injections, analysis_time=9.0)
    with pytest.raises(tj.TiltjaxError, match="samples or injections differ"):
        analysis.likelihood_of(result, likelihood.events, longer)
    edited = tj.Result(result.posterior, {"log_likelihood": result.sample_stats["log_likelihood"] + 0.3}, result.attrs)
    with pytest.raises(tj.TiltjaxError, match="code has changed"):
        analysis.audit(edited, likelihood, draws=50)
    with pytest.raises(tj.TiltjaxError, match="cuts = 'variance'"):
        analysis.audit(result, likelihood.with_settings(cuts="gwtc4"))
