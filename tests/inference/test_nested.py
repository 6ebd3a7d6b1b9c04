"""Nested sampling against quadrature. jaxns is slow to compile, so the quick tests share one problem."""

import subprocess
import sys
from functools import cache

import jax
import numpy as np
import pytest
from scipy import stats

import tiltjax as tj
from tests.inference import toys
from tiltjax.inference.explore.exploration import explore
from tiltjax.inference.explore.proposal import Proposal
from tiltjax.inference.reweighting import reweighted
from tiltjax.inference.run.checkpoint import Checkpoint
from tiltjax.inference.run.context import Context
from tiltjax.inference.run.progress import Progress
from tiltjax.inference.samplers.nested.jaxns_driver import Summary
from tiltjax.inference.samplers.nested.moves import Latent, Request, Space, height, point_above
from tiltjax.inference.samplers.nested.runs import run_nested, runs_agree
from tiltjax.weights import effective_size

IMPORTING = """
import logging, os, warnings, jax
warnings.simplefilter("error", UserWarning)
jax.config.update("jax_threefry_partitionable", False)
logging.basicConfig(filename=os.devnull, level=logging.ERROR)

def settings():
    loggers = [(each.level, each.propagate, [*each.handlers]) for each in (logging.root, logging.getLogger("jaxns"))]
    return loggers, jax.numpy.zeros(()).dtype, jax.config.jax_threefry_partitionable, os.listdir()

before = settings()
import tiltjax.inference.samplers.nested.runs
assert settings() == before, (before, settings())
"""


@pytest.fixture(scope="module", autouse=True)
def quick_compiling():
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@cache
def explored(name):
    return explore(Context(toys.toy(name).likelihood))


def assert_matches(toy, positions, log_weights, evidence, found):
    positions, log_weights, _, ratio = reweighted(Context(toy.likelihood), found, positions, log_weights, 1000, 0.02)
    evidence = evidence.times(ratio)
    assert evidence.reliable
    assert evidence.error <= 0.08
    assert evidence.log_value == pytest.approx(toy.log_evidence, abs=4 * evidence.error)
    params, weights = toy.likelihood.model.prior.params_at(positions), np.exp(log_weights - log_weights.max())
    for key, mean in toy.means.items():
        error = toy.sds[key] / np.sqrt(effective_size(log_weights))
        assert np.average(params[key], weights=weights) == pytest.approx(mean, abs=5 * error)


def test_importing_jaxns_leaves_settings_logging_and_folder_alone(tmp_path):
    done = subprocess.run([sys.executable, "-c", IMPORTING], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr


def test_result_matches_quadrature_inside_the_cut():
    toy = toys.toy("cut")
    result = tj.sample(toy.likelihood, method="nested", min_ess=1500, progress=False)
    assert result.converged
    assert result.attrs["log_evidence_method"] == "nested sampling"
    assert (result.sample_stats["cut_margin"] > 0).all()
    assert result.log_evidence == pytest.approx(toy.log_evidence, abs=4 * result.log_evidence_error)
    for key, draws in result.draws().items():
        assert draws.mean() == pytest.approx(toy.means[key], abs=0.12 * toy.sds[key])
        assert draws.std() == pytest.approx(toy.sds[key], rel=0.1)
    assert not jax.config.jax_enable_x64


def test_a_stopped_run_resumes_to_the_same_numbers(tmp_path):
    class Stages(Progress):
        def __init__(self, most=None):
            self.most, self.seen = most, []

        def update(self, stage, fraction=None, detail=""):
            self.seen += [detail] * (stage == "nested sampling")
            if len(self.seen) == self.most:
                raise KeyboardInterrupt

    toy, path, whole, resumed = toys.toy("cut"), tmp_path / "checkpoint.npz", Stages(), Stages()
    expected = run_nested(Context(toy.likelihood, progress=whole), explored("cut"), 400, 0.07)
    assert_matches(toy, *expected, explored("cut"))
    with pytest.raises(KeyboardInterrupt):
        run_nested(Context(toy.likelihood, 0, checkpoint := Checkpoint(path), Stages(3)), explored("cut"), 400, 0.07)
    checkpoint.save()
    found = run_nested(Context(toy.likelihood, 0, Checkpoint(path), resumed), explored("cut"), 400, 0.07)
    assert resumed.seen == whole.seen[2:]
    np.testing.assert_equal(found, expected)


def test_runs_that_scatter_beyond_their_errors_are_not_trusted():
    def runs(*values):
        return [Summary(np.empty(0), np.empty(0), value, 0.1, 0) for value in values]

    assert runs_agree(runs(5.0, 5.1, 4.85, 5.15))
    assert not runs_agree(runs(5.0, 5.1, 4.95, 5.6))


@pytest.mark.slow
def test_slices_alone_sample_the_proposal_above_the_floor():
    likelihood, proposal = toys.toy("cut").likelihood, explored("cut").proposal
    direct = Context(likelihood).draw("direct", proposal, 20_000, explored("cut").surrogate)
    log_weights = direct.log_weights
    floor, latent = np.quantile(log_weights, 0.7), Latent.of(proposal)
    space = Space(explored("cut").surrogate, latent, 0, 60)
    with jax.enable_x64():
        starts = np.random.default_rng(0).standard_normal((20, latent.size))
        value, start = max(((float(height(space, point)), point) for point in starts), key=lambda pair: pair[0])
        keys = jax.random.split(jax.random.key(0), 1000)
        points, heights, _ = jax.lax.map(lambda key: point_above(space, Request(key, floor, start, value)), keys)
        positions = jax.vmap(jax.device_put(latent).position)(points)
    above = log_weights > floor
    pairs = zip([heights, *positions.T], [log_weights[above], *direct.positions[above].T], strict=True)
    assert min(stats.ks_2samp(np.asarray(walked), drawn).pvalue for walked, drawn in pairs) > 1e-3


@pytest.mark.slow
def test_both_modes_are_found_from_the_bare_prior():
    toy = toys.toy("two_modes")
    bare = explored("two_modes")._replace(proposal=Proposal.prior(2))
    assert_matches(toy, *run_nested(Context(toy.likelihood), bare, 400, 0.07), bare)


@pytest.mark.slow
def test_the_gpu_schedule():
    toy = toys.toy("cut")
    context = Context(toy.likelihood.with_settings(schedule="gpu"))
    assert_matches(toy, *run_nested(context, found := explore(context), 400, 0.07), found)
