"""NUTS and its evidence on problems whose answers are known by quadrature."""

from functools import cache
from types import SimpleNamespace

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import tiltjax as tj
from tests.inference import toys
from tiltjax.inference.evidence.bridge import bridge
from tiltjax.inference.evidence.integral import UNKNOWN, mean_weight
from tiltjax.inference.explore.exploration import Explored, explore
from tiltjax.inference.explore.proposal import Proposal
from tiltjax.inference.run.context import Context
from tiltjax.inference.samplers.nuts import sampler as nuts
from tiltjax.inference.samplers.nuts.transitions import nuts_from
from tiltjax.inference.sampling import full_run
from tiltjax.inference.settings import Settings
from tiltjax.results.diagnostics import ess_mean


@cache
def fitted(name):
    return tj.sample(toys.toy(name).likelihood, min_ess=3000, progress=False)


def pull(draws, truth):
    """How many Monte Carlo errors the mean lies from the truth."""
    return (draws.mean() - truth) / draws.std() * np.sqrt(ess_mean(draws))


@pytest.mark.parametrize("name", toys.NAMES)
def test_posterior_evidence_and_prior_share_match_quadrature(name):
    toy, result = toys.toy(name), fitted(name)
    assert result.converged
    assert (result.sample_stats["cut_margin"] > 0).all()
    for key, mean in toy.means.items():
        draws = result.posterior[key].values
        assert abs(pull(draws, mean)) < 4
        assert abs(pull((draws - mean) ** 2, toy.sds[key] ** 2)) < 4
    assert result.log_evidence_error < 0.03
    assert result.log_evidence == pytest.approx(toy.log_evidence, abs=4 * result.log_evidence_error + 0.002)
    share_error = result.attrs["log_prior_share_error"]
    assert np.log(result.attrs["prior_share"]) == pytest.approx(toy.log_prior_share, abs=4 * share_error + 0.002)


@pytest.mark.parametrize(
    "name", [pytest.param("hard_edge", marks=pytest.mark.thorough), pytest.param("cut", marks=pytest.mark.slow)]
)
def test_nuts_without_jumps_is_exact_where_its_surrogate_is_not(name, monkeypatch):
    monkeypatch.setattr("tiltjax.inference.samplers.nuts.chains._REFITS", ())
    monkeypatch.setattr("tiltjax.inference.samplers.nuts.warm_up.FEWEST_DRAWS_PER_JUMP", 1)
    toy = toys.toy(name)
    context = Context(toy.likelihood)
    explored = explore(context)
    far_away = Proposal(
        np.array([0.0, -np.inf]), np.full((1, context.size), 1e3), np.eye(context.size)[None], explored.proposal.warp
    )
    fit = nuts.Nuts().run(context, explored._replace(proposal=far_away), Settings(min_ess=800), None)
    draws = toy.likelihood.model.prior.params_at(fit.positions)
    assert fit.converged
    assert not fit.sampler_stats["jumped"].any()
    assert toy.likelihood.cut.passes(toy.likelihood.evaluate(draws)).all()
    assert max(abs(pull(draws[key], mean)) for key, mean in toy.means.items()) < 4


def test_energies_and_each_event_s_likelihood_are_saved(tmp_path):
    fitted("cut").save(tmp_path / "result.nc")
    result, (events, injections) = tj.load_result(tmp_path), toys.tables("cut")
    draws = {key: values[:, None] for key, values in result.draws(20).items()}

    def total(table):
        magnitudes = toys._normal(table["a_1"], draws["mu_chi"], draws["sigma_chi"], 0, 1)
        return np.sum(magnitudes * toys._normal(table["cos_tilt_1"], draws["mu_spin"], 0.3, -1, 1), axis=1)

    expected = [np.log(total(event) / toys.SAMPLES * toys.GENERATED / total(injections)) for event in events]
    saved = result.log_likelihood["events"]
    assert saved["event"].values.tolist() == list(toys.toy("cut").likelihood.events)
    np.testing.assert_allclose(saved.values.reshape(-1, toys.EVENTS)[result.rows(20)].T, expected, atol=1e-4)
    with xr.open_datatree(tmp_path / "result.nc", engine="h5netcdf") as tree:
        energy = tree["sample_stats"]["energy"].values
        assert tree["log_likelihood"]["events"].dims == ("chain", "draw", "event")
    # This is the BFMI, which is 2 for independent draws.
    assert 0.5 < np.mean(np.diff(energy) ** 2) / energy.var() < 2.2
    assert f"of {result.attrs['transitions']:,} transitions diverged" in str(result.summary())


def test_a_primed_transition_is_blackjax_s_own():
    """`nuts_from` gets its first gradient from a transition that a changed metric cuts short."""

    def log_density(position):
        return -0.5 * (position**2 / np.array([1.0, 4.0])).sum()

    tuning = SimpleNamespace(log_density=log_density, inverse_mass=jnp.eye(2), max_tree_depth=6)
    key, position, plain = jax.random.key(3), jnp.array([0.5, -1.0]), blackjax.nuts(log_density, 0.3, jnp.eye(2))
    expected, info = plain.step(key, plain.init(position))
    state, (n_steps, _, energy, acceptance) = nuts_from(key, position, tuning, 0.3)
    np.testing.assert_allclose(state.position, expected.position, rtol=1e-5)
    np.testing.assert_allclose(energy, info.energy, rtol=1e-5)
    assert n_steps == info.num_integration_steps + 1
    np.testing.assert_allclose(acceptance, info.acceptance_rate, rtol=1e-5)


def test_the_seed_decides_the_draws():
    likelihood = toys.toy("cut").likelihood
    first, again, other = (tj.sample(likelihood, seed, progress=False).draws()["mu_chi"] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.isin(first, other).any()


def test_a_run_says_that_it_stopped_at_its_limit(capsys):
    result = tj.sample(toys.toy("cut").likelihood, max_draws=25)
    assert not result.converged
    assert result.posterior.sizes["draw"] == 25
    assert "max_draws = 25" in str(result.summary())
    log = capsys.readouterr().err
    assert "cut on cpu, float32: warming up" in log
    assert "\x1b" not in log


def test_the_summary_says_that_the_cut_shapes_the_result():
    assert any("shapes" in warning for warning in fitted("cut").summary().warnings)


def test_a_failed_bridge_falls_back(monkeypatch):
    monkeypatch.setattr(nuts, "bridge_evidence", lambda *_: UNKNOWN)
    result = tj.sample(toys.toy("cut").likelihood, progress=False)
    assert result.attrs["log_evidence_method"] == "importance sampling"
    assert result.log_evidence == pytest.approx(toys.toy("cut").log_evidence, abs=4 * result.log_evidence_error)


def test_estimates_without_overlap_or_with_wild_weights_are_unreliable():
    random = np.random.default_rng(0)
    # Unit normals 9 apart: ln(p / q) is normal, with mean +-40.5 and width 9.
    assert not bridge(random.normal(40.5, 9, (4, 250)), random.normal(-40.5, 9, 16_000)).reliable
    assert not mean_weight(random.exponential(1.2, 16_000)).reliable
    close = bridge(random.normal(0.5, 1, (4, 250)) + 3, random.normal(-0.5, 1, 16_000) + 3)
    assert close.reliable
    assert close.log_value == pytest.approx(3, abs=4 * close.error)


def test_a_cut_that_nothing_passes_is_explained():
    with pytest.raises(tj.TiltjaxError, match=r"No point of the prior .* passes the cut .* from the injections"):
        tj.sample(toys.toy("cut").likelihood.with_settings(max_variance=1e-3), progress=False)


def test_an_event_outside_the_model_is_named_with_its_factor():
    likelihood = toys.toy("hard_edge").likelihood
    events = {f"event{index}": event for index, event in enumerate(toys.tables("hard_edge")[0])}
    events["event3"] = events["event3"] | {"cos_tilt_1": np.full(toys.SAMPLES, -1.0)}
    with pytest.raises(tj.TiltjaxError, match=r"event3 has no sample inside .* factor 'cut_flat_tilt'"):
        tj.sample(likelihood.with_settings(events=events), progress=False)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [({"method": "nested_"}, "Did you mean 'nested'"), ({"min_ess": 0}, "min_ess"), ({"seed": -1}, "seed")],
)
def test_bad_settings_are_named(keywords, message):
    with pytest.raises(tj.TiltjaxError, match=message):
        tj.sample(toys.toy("cut").likelihood, **keywords)


@pytest.mark.parametrize("name", toys.NAMES)
def test_importance_sampling_matches_quadrature(name):
    toy = toys.toy(name)
    result = tj.sample(toy.likelihood, method="importance", min_ess=3000, progress=False)
    assert result.converged
    assert result.attrs["method"] == "importance"
    assert result.log_evidence == pytest.approx(toy.log_evidence, abs=4 * result.log_evidence_error + 0.002)
    for key, mean in toy.means.items():
        draws = result.posterior[key].values
        assert abs(pull(draws, mean)) < 4
        assert abs(pull((draws - mean) ** 2, toy.sds[key] ** 2)) < 4


def test_importance_sampling_that_fails_its_check_gives_way_to_nuts(monkeypatch):
    integrate = Explored.integrate
    monkeypatch.setattr(Explored, "integrate", lambda *arguments: integrate(*arguments)._replace(integral=UNKNOWN))
    result = tj.sample(toys.toy("cut").likelihood, method="importance", progress=False)
    assert result.converged
    assert result.attrs["method"] == "nuts"


def test_a_prior_that_is_nearly_all_zero_is_explored():
    likelihood, top = toys.toy("hard_edge").likelihood, toys.tables("hard_edge")[0][0]["cos_tilt_1"].max()
    narrow = likelihood.with_settings(model=likelihood.model.with_priors(cos_tilt_min=(top - 0.001, 0.8)))
    edges = narrow.model.prior.params_at(explore(Context(narrow)).flat)["cos_tilt_min"]
    assert edges.max() < top + 1e-6
    assert edges.std() == pytest.approx(0.001 / np.sqrt(12), rel=0.2)


def test_chains_with_no_draw_inside_the_cut_are_left_out():
    result = tj.sample(toys.toy("cut").likelihood, chains=24, max_draws=1, evidence=False, progress=False)
    assert not result.converged
    assert 0 < result.posterior.sizes["chain"] < 24
    assert (result.sample_stats["cut_margin"] > 0).all()


def test_nuts_reaches_a_smaller_error_than_its_own_draws_give():
    toy = toys.toy("cut")
    evidence = full_run(Context(toy.likelihood), Settings(), 0.01)[0].evidence
    assert evidence.error <= 0.0105
    assert evidence.log_value == pytest.approx(toy.log_evidence, abs=4 * evidence.error + 0.002)
