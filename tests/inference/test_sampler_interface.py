"""The registry of samplers, and the settings that users can give them."""

import subprocess
import sys
import tomllib

import numpy as np
import pytest

import tiltjax as tj
from tests.cli import tiny
from tests.inference import toys
from tiltjax.analysis.matching import refit
from tiltjax.cli.config import parse_config
from tiltjax.inference.samplers import SAMPLERS
from tiltjax.inference.sampling import run_identity
from tiltjax.results.diagnostics import ess_mean

REJECTION = """
import numpy as np

from tiltjax.inference.evidence.integral import mean_weight
from tiltjax.inference.explore.proposal import Proposal
from tiltjax.inference.fit import Fit
from tiltjax.inference.samplers.base import Sampler


class Rejection(Sampler):
    def run(self, context, explored, settings, evidence_error):
        points = context.draw("rejection", Proposal.prior(context.size), 150_000)
        log_weights = points.log_weights
        kept = context.random("keeping").random(len(log_weights)) < np.exp(log_weights - log_weights.max())
        enough = bool(kept.sum() >= settings.min_ess)
        return Fit("rejection", points.positions[kept][None], enough, mean_weight(log_weights))
"""
START = {"mu_chi": 0.4, "sigma_chi": 0.2, "mu_spin": 0.2}


@pytest.fixture
def rejection(tmp_path, monkeypatch):
    """One new file, and one line."""
    (tmp_path / "rejection.py").write_text(REJECTION)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(SAMPLERS, "rejection", "rejection:Rejection")


def assert_posterior_matches(result, toy):
    assert result.converged
    for key, mean in toy.means.items():
        draws = result.posterior[key].values
        assert draws.mean() == pytest.approx(mean, abs=4 * toy.sds[key] / np.sqrt(ess_mean(draws)))
        assert draws.std() == pytest.approx(toy.sds[key], rel=0.12)


def assert_evidence_matches(result, toy):
    assert result.log_evidence == pytest.approx(toy.log_evidence, abs=4 * result.log_evidence_error + 0.002)


def test_a_new_sampler_matches_quadrature(rejection, tmp_path):
    toy = toys.toy("cut")
    config = parse_config(tomllib.loads('[sampler]\nmethod = "rejection"\nseed = 1'), tmp_path / "config.toml")
    for keywords in ({"method": "rejection"}, config.sampler.checked_keywords()):
        result = tj.sample(toy.likelihood, **keywords, progress=False)
        assert_posterior_matches(result, toy)
        assert_evidence_matches(result, toy)
        assert result.summary().table["r_hat"].isna().all()
    with pytest.raises(tj.TiltjaxError, match='max_tree_depth does not apply to method = "rejection"'):
        tj.sample(toy.likelihood, method="rejection", max_tree_depth=5)


def test_a_new_sampler_runs_from_the_command_line(rejection, tmp_path, monkeypatch):
    monkeypatch.setattr("tiltjax.cli.run.report_after_saving", lambda *_: None)
    config = tiny.write_project(tmp_path, f'{tiny.DATA}{tiny.MODEL}[sampler]\nmethod = "rejection"')
    tiny.output_of("run", config, "--out", tmp_path / "out")
    assert tj.load_result(tmp_path / "out").attrs["method"] == "rejection"


def test_an_unknown_method_is_refused_without_jax(tmp_path):
    (tmp_path / "bad.toml").write_text('[sampler]\nmethod = "nutz"')
    script = (
        "import sys\nfrom tiltjax.cli.app import app\nfrom tiltjax.cli.config import load_config\n"
        "try:\n    load_config('bad.toml')\nexcept ValueError as error:\n    print(error, 'jax' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.endswith("Did you mean 'nuts'? False\n"), done.stderr


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"start": START | {"mu_spn": 0}}, "start: Unknown parameter 'mu_spn'. Did you mean 'mu_spin'"),
        ({"start": {"mu_chi": 0.4}}, "start: No value for sigma_chi, mu_spin"),
        ({"start": START | {"sigma_spin": 0.5}}, "fixes sigma_spin at 0.3"),
        ({"start": START | {"mu_chi": 1.5}}, r"outside the prior of model 'cut', at mu_chi = 1\.5\. "),
        ({"start": START | {"mu_chi": np.nan}}, "outside the prior .* mu_chi = nan"),
        ({"start": START | {"sigma_chi": 0.03}}, "outside the cut .* the variance misses its limit"),
        ({"start": START | {"mu_chi": [0.3, 0.4]}}, r"mu_chi must have the shape \(\)"),
        ({"start": START | {"mu_chi": "low"}}, "dict of numbers"),
        ({"start": [0.4, 0.2, 0.2]}, "dict of numbers"),
        ({"explore": False}, "need a `start`"),
        ({"max_tree_depth": 0}, "max_tree_depth must be a whole number"),
        ({"target_acceptance": 1}, "between 0 and 1"),
        ({"method": "nested", "max_tree_depth": 5}, 'max_tree_depth does not apply to method = "nested"'),
        ({"method": "importance", "start": START}, "start does not apply"),
    ],
)
def test_bad_settings_are_refused_before_any_work(keywords, message, monkeypatch):
    monkeypatch.setattr("tiltjax.inference.sampling.explore", None)
    with pytest.raises(tj.TiltjaxError, match=message):
        tj.sample(toys.toy("cut").likelihood, **keywords)


@pytest.mark.slow
def test_without_exploring_the_posterior_is_right_and_there_is_no_evidence(tmp_path):
    toy = toys.toy("cut")
    text = "[sampler]\nexplore = false\nmin_ess = 2000\nstart = { mu_chi = 0.4, sigma_chi = 0.2, mu_spin = 0.2 }"
    keywords = parse_config(tomllib.loads(text), tmp_path / "config.toml").sampler.checked_keywords()
    tj.sample(toy.likelihood, **keywords, progress=False, checkpoint=tmp_path).save(tmp_path / "result.nc")
    result = tj.load_result(tmp_path)
    assert_posterior_matches(result, toy)
    assert np.isnan([result.attrs[key] for key in ("log_evidence", "log_evidence_renormalised", "prior_share")]).all()
    assert "exploration was skipped" in str(result.summary())
    assert result.attrs["sampler_settings"]["start"] == START
    with pytest.raises(tj.TiltjaxError, match="differs in: start"):
        tj.sample(toy.likelihood, **keywords | {"start": START | {"mu_chi": 0.41}}, checkpoint=tmp_path)


def test_chains_begin_at_the_start(monkeypatch):
    def stop(context, settings, key, chains, *_, **__):
        raise StopIteration(context.likelihood.model.prior.params_at(chains.positions))

    monkeypatch.setattr("tiltjax.inference.samplers.nuts.warm_up.advance", stop)
    with pytest.raises(StopIteration) as stopped:
        tj.sample(toys.toy("cut").likelihood, start=START, progress=False)
    for name, value in START.items():
        np.testing.assert_allclose(stopped.value.value[name], value)


@pytest.mark.slow
def test_a_start_in_the_lesser_mode_leaves_posterior_and_evidence_right():
    toy = toys.toy("two_modes")
    result = tj.sample(toy.likelihood, start={"mu_chi": 0.3, "mu_spin": -0.5}, min_ess=2000, progress=False)
    assert_posterior_matches(result, toy)
    assert_evidence_matches(result, toy)


@pytest.mark.slow
def test_tree_depth_and_target_acceptance_take_effect():
    toy = toys.toy("cut")
    usual = tj.sample(toy.likelihood, progress=False).sample_stats
    result = tj.sample(toy.likelihood, max_tree_depth=2, target_acceptance=0.95, min_ess=2000, progress=False)
    assert_posterior_matches(result, toy)
    assert result.sample_stats["n_steps"].max() == 4 < usual["n_steps"].max()
    assert result.sample_stats["step_size"].mean() < 0.7 * usual["step_size"].mean()


def test_new_settings_at_their_defaults_leave_the_identity_as_it_was():
    likelihood = toys.toy("cut").likelihood
    new = {"max_tree_depth": 5, "target_acceptance": 0.9, "start": START, "explore": False}
    assert run_identity(likelihood, **new).keys() - run_identity(likelihood).keys() == new.keys()
    assert run_identity(likelihood, max_tree_depth=8) == run_identity(likelihood)


def test_a_refit_drops_the_settings_that_it_would_refuse(monkeypatch):
    likelihood = toys.toy("cut").likelihood
    result = tj.sample(likelihood, method="importance", progress=False)
    monkeypatch.setattr("tiltjax.inference.sampling.sample", lambda _, **settings: settings)

    def settings_after(**stored):
        return refit(result.with_attrs(sampler_settings=stored), likelihood)

    assert settings_after(method="nested", chains=8, min_ess=50) == {"seed": 0, "method": "nested", "min_ess": 50}
    assert settings_after(start=START, explore=False) == {"seed": 0, "start": START, "explore": False}
    assert settings_after(start=START | {"sigma_chi": 0.03}, explore=False) == {"seed": 0}


def test_a_comparison_gives_each_model_its_part_of_the_start():
    toy = toys.toy("cut")
    likelihood, model = toy.likelihood, toy.likelihood.model

    def compare(**sampler):
        models = {"cut": model, "fixed": model.fix(mu_spin=0.25)}
        keywords = {"sampler": sampler, "max_variance": 0.35, "progress": False}
        return tj.compare(models, likelihood.events, likelihood.injections, **keywords)

    results = compare(start=START).results
    assert_evidence_matches(results["cut"], toy)
    assert results["fixed"].attrs["sampler_settings"]["start"] == {"mu_chi": 0.4, "sigma_chi": 0.2}
    for sampler, message in [
        ({"start": START | {"mu_spn": 0}}, "Did you mean 'mu_spin'"),
        ({"start": {"mu_chi": 0.4}}, "No value for"),
        ({"start": START, "explore": False}, "A comparison needs evidences"),
        ({"tree_depth": 3}, "Did you mean 'max_tree_depth'"),
    ]:
        with pytest.raises(tj.TiltjaxError, match=message):
            compare(**sampler)
