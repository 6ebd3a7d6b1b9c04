"""Priors map the unit cube onto their own law, constraints included."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

import tiltjax as tj
from tiltjax import models
from tiltjax.models.priors import as_prior

SINGLE = [
    ((2, 5), stats.uniform(2, 3)),
    (tj.LogUniform(0.1, 30), stats.loguniform(0.1, 30)),
    (tj.Normal(1, 2), stats.norm(1, 2)),
    (tj.Normal(0, 1, 7, 9), stats.truncnorm(7, 9)),
    (dist.Exponential(2.0), stats.expon(scale=0.5)),
]


@pytest.mark.parametrize(("given", "law"), SINGLE)
def test_one_prior_is_scipys(given, law):
    unit = np.linspace(0.001, 0.999, 21)
    with jax.enable_x64():
        prior = as_prior("x", given)
        np.testing.assert_allclose(prior.icdf(unit), law.ppf(unit), rtol=1e-7)
        np.testing.assert_allclose(prior.cdf(law.ppf(unit)), unit, rtol=1e-7)
        np.testing.assert_allclose(prior.log_prob(law.ppf(unit)), law.logpdf(law.ppf(unit)), atol=1e-7)


def beta_shapes_exceed_one(p):
    concentration = p["mu_chi"] * (1 - p["mu_chi"]) / p["var_chi"] - 1
    return concentration * np.minimum(p["mu_chi"], 1 - p["mu_chi"]) > 1


def three_tilts():
    first, second, third = (models.flat("cos_tilt_1") for _ in range(3))
    return tj.mixture(first, left=second, right=third)


CONSTRAINED = {
    "beta": (models.beta_magnitude, beta_shapes_exceed_one),
    "window": (
        models.windowed_gaussian_tilt,
        lambda p: (p["left_min"] < p["mu_left"]) & (p["mu_left"] < p["left_max"]),
    ),
    "weights": (three_tilts, lambda p: p["left"] + p["right"] < 1),
    "narrowed weights": (lambda: three_tilts().with_priors(left=(0.3, 0.6)), lambda p: p["left"] + p["right"] < 1),
}


@pytest.mark.parametrize("name", CONSTRAINED)
def test_a_constrained_prior_is_the_box_cut_and_normalised(name):
    build, allowed = CONSTRAINED[name]
    model, rng = build(), np.random.default_rng(0)
    box = {key: rng.uniform(prior.low, prior.high, 200_000) for key, prior in model.priors.items()}
    volume = allowed(box).mean() * np.prod([prior.high - prior.low for prior in model.priors.values()])
    drawn = model.prior.sample(4000, seed=1)
    assert allowed(drawn).all()
    for key, values in drawn.items():
        assert stats.ks_2samp(values, box[key][allowed(box)]).pvalue > 1e-3
    with jax.enable_x64():
        log_prob, again = jax.jit(lambda p: (model.prior.log_prob(p), model.prior.from_unit(model.prior.to_unit(p))))(
            drawn
        )
    np.testing.assert_allclose(log_prob, -np.log(volume), atol=0.02)
    for key, values in drawn.items():
        np.testing.assert_allclose(again[key], values, atol=1e-8)
