import os
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import tiltjax as tj
from tests.inference import toys
from tiltjax.bench.calls import likelihood_call
from tiltjax.likelihood.subsample.choice import placeholder
from tiltjax.xla_flags import add_xla_flags

POINT = {"mu_chi": 0.4, "sigma_chi": 0.2, "mu_spin": 0.25}


def weights(table, mu_chi, sigma_chi, mu_spin):
    def normal(values, mean, width, low):
        return stats.truncnorm.pdf(values, (low - mean) / width, (1 - mean) / width, mean, width)

    density = normal(table["a_1"], mu_chi, sigma_chi, 0) * normal(table["cos_tilt_1"], mu_spin, 0.3, -1)
    return density * toys.REST / table["prior"]


def log_likelihood(point, events=None):
    given, injections = toys.tables("cut")
    efficiency = weights(injections, **point).sum() / toys.GENERATED
    return sum(np.log(weights(event, **point).mean() / efficiency) for event in events or given)


def gradient(point):
    def shifted(name, step):
        return log_likelihood(point | {name: point[name] + step})

    return {name: (shifted(name, 1e-6) - shifted(name, -1e-6)) / 2e-6 for name in point}


@pytest.fixture(scope="module")
def likelihood():
    return toys.toy("cut").likelihood


@pytest.mark.parametrize("x64", [False, True])
def test_value_and_gradient_are_right_under_jit_grad_vmap_and_scan(likelihood, x64):
    with jax.enable_x64(x64):
        points = {name: jnp.array([value, value + 0.1]) for name, value in POINT.items()}
        expected = [log_likelihood({name: float(values[row]) for name, values in points.items()}) for row in (0, 1)]
        assert likelihood(POINT).dtype == (np.float64 if x64 else np.float32)
        assert likelihood(POINT) == pytest.approx(expected[0], abs=1e-4)
        np.testing.assert_allclose(
            jax.jit(lambda each, at: jax.vmap(each)(at))(likelihood, points), expected, atol=1e-4
        )
        through_scan = jax.jit(jax.grad(lambda at: jax.lax.map(likelihood, at).sum()))(points)
        through_vmap = jax.grad(lambda at: jax.vmap(likelihood)(at).sum())(points)
    for found in (through_scan, through_vmap):
        assert {name: values[0] for name, values in found.items()} == pytest.approx(gradient(POINT), rel=1e-3)


def test_the_variance_is_that_of_a_bootstrap(likelihood):
    (events, injections), random = toys.tables("cut"), np.random.default_rng(0)
    found = np.append(weights(injections, **POINT), np.zeros(toys.GENERATED - toys.FOUND))

    def log_means(values):
        return np.log(random.choice(values, (4000, len(values))).mean(1))

    redrawn = sum(log_means(weights(event, **POINT)) for event in events) - len(events) * log_means(found)
    assert likelihood.variance(POINT) == pytest.approx(redrawn.var(), rel=0.07)


def test_effective_sizes_shares_and_cuts_follow_their_definitions(likelihood):
    events, injections = toys.tables("cut")
    estimate, found = likelihood.evaluate(POINT), weights(injections, **POINT)
    each = [weights(event, **POINT) for event in events]
    n_eff = np.array([w.sum() ** 2 / (w**2).sum() for w in each])
    injection_n_eff = 1 / ((found**2).sum() / found.sum() ** 2 - 1 / toys.GENERATED)
    np.testing.assert_allclose(estimate.event_n_eff, n_eff, rtol=1e-5)
    assert estimate.injection_n_eff == pytest.approx(injection_n_eff, rel=1e-5)
    np.testing.assert_allclose(
        likelihood.weights(POINT).events["event2"]["spinning"], each[2] / each[2].sum(), rtol=1e-4
    )
    for cut, floor in (("gwtc3", toys.EVENTS), ("gwtc3-scaled", 0.0216 * toys.SAMPLES)):
        expected = np.log(np.append(injection_n_eff / (4 * toys.EVENTS), n_eff / floor))
        np.testing.assert_allclose(likelihood.cut_named(cut).margins(estimate), expected, atol=1e-4)


@pytest.mark.parametrize("settings", [{"schedule": "gpu"}, {"precision": "float64"}])
def test_unequal_events_under_other_settings(likelihood, settings):
    events = [
        {key: values[: 30 * (1 + index)] for key, values in event.items()}
        for index, event in enumerate(toys.tables("cut")[0])
    ]
    other = likelihood.with_settings(events={f"event{index}": event for index, event in enumerate(events)}, **settings)
    tolerance = 1e-10 if "precision" in settings else 1e-4
    assert other.evaluate(POINT).log_likelihood == pytest.approx(log_likelihood(POINT, events), abs=tolerance)


def test_bad_arguments_are_named(likelihood):
    with pytest.raises(tj.TiltjaxError, match="Did you mean 'mu_spin'"):
        likelihood({"mu_chi": 0.4, "sigma_chi": 0.2, "mu_spn": 0.0})
    with pytest.raises(tj.TiltjaxError, match="Did you mean 'gwtc3-scaled'"):
        likelihood.with_settings(cuts="gwtc3_scaled")


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="there is a GPU")
def test_a_missing_gpu_is_an_error(likelihood):
    with pytest.raises(tj.TiltjaxError, match="no GPU"):
        likelihood.with_settings(device="gpu")


@pytest.mark.parametrize(
    "flags",
    ["--xla_backend_extra_options=xla_cpu_max_fusion_operands=7 --xla_cpu_prefer_vector_width=128", "flags.txt"],
)
def test_a_users_own_xla_flags_stand(flags, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", flags)
    add_xla_flags()
    assert os.environ["XLA_FLAGS"] == flags


@pytest.mark.thorough
def test_the_gradient_of_a_correlated_model_is_one_loop_over_the_rows():
    mock = tj.simulate(tj.preset("gaussian"), events=6, samples=400, found_injections=40_000)
    likelihood = tj.Likelihood(tj.preset("beta-by-mass"), mock.events, mock.injections, device="cpu")
    _, tiles, rows = likelihood.estimator.kernel.layout.shape
    compiled = likelihood_call(likelihood, "gradient").executable.as_text()
    assert f"f32[{tiles},{rows}]" in compiled and not re.findall(rf"f32\[{tiles},{rows}\]\S* fusion\(", compiled)


@pytest.mark.thorough
def test_the_samplers_gradient_keeps_float64_work_out_of_its_loop_over_the_rows():
    mock = tj.simulate(tj.preset("gaussian"), events=6, samples=400, found_injections=4000)
    likelihood = tj.Likelihood(tj.preset("gaussian"), mock.events, mock.injections, device="cpu")
    _, tiles, rows = placeholder(likelihood.estimator).kernel.layout.shape
    bodies = likelihood_call(likelihood, "sampler gradient").executable.as_text().split("\n\n")
    loops = [body for body in bodies if body.startswith("%fused") and f"f32[{tiles},{rows}]{{1,0}} floor" in body]
    assert loops and not any("f64" in body for body in loops)


def test_importing_changes_no_jax_setting():
    script = """
import jax
before = dict(jax.config.values)
import tiltjax
[getattr(tiltjax, name) for name in tiltjax.__all__]
assert {name: jax.config.values[name] for name in before} == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)
