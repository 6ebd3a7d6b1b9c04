"""The likelihood in a user's own NumPyro or BlackJAX script, with x64 off."""

from functools import partial

import blackjax
import jax
import numpy as np
import pytest
from numpyro.infer import MCMC, NUTS

import tiltjax as tj
from tests.inference import toys


def check(draws, toy):
    for name, mean in toy.means.items():
        assert np.mean(draws[name]) == pytest.approx(mean, abs=0.15 * toy.sds[name])
        assert np.std(draws[name]) == pytest.approx(toy.sds[name], rel=0.12)
    assert toy.likelihood.cut.passes(toy.likelihood.evaluate(draws)).mean() > 0.999


def test_numpyro():
    toy = toys.toy("cut")
    mcmc = MCMC(NUTS(tj.numpyro_model, target_accept_prob=0.6), num_warmup=300, num_samples=4000, progress_bar=False)
    mcmc.run(jax.random.key(0), toy.likelihood)
    check(mcmc.get_samples(), toy)


def test_blackjax():
    toy = toys.toy("hard_edge")
    prior = toy.likelihood.model.prior
    nuts = blackjax.nuts(partial(tj.log_density, toy.likelihood), 0.03, np.ones(2, np.float32))

    def step(state, key):
        state = nuts.step(key, state)[0]
        return state, state.position

    positions = jax.lax.scan(step, nuts.init(prior.to_normal(toy.means)), jax.random.split(jax.random.key(0), 4000))[1]
    check(prior.params_at(np.asarray(positions, float)), toy)
