"""Results that need no sampler."""

from functools import cache

import jax
import numpy as np
from scipy.special import logsumexp

import tiltjax as tj
from tiltjax.data import fingerprint
from tiltjax.simulate import TYPICAL, typical_params

FREE = {"lamb": (-6, 10), "xi_spin": (0, 1)}
FIXED = {name: TYPICAL[name] for name in tj.preset("lvk-default").parameters if name not in FREE}


def result_at(model, rate=None, **values):
    """A result whose parameters are typical ones, but for `values`, which may be arrays."""
    params = typical_params(model) | values | ({} if rate is None else {"rate": rate})
    count = max(2, *map(np.size, params.values()))
    return tj.Result({name: np.full(count, value) for name, value in params.items()}, {}, {"converged": True}, model)


def scattered_result(model, count=60, **attrs):
    """Two chains scattered around typical parameters, inside the prior."""
    random = np.random.default_rng(0)
    with jax.enable_x64():
        centre = np.asarray(jax.jit(model.prior.to_normal)(typical_params(model)))
    posterior = model.prior.params_at(centre + 0.3 * random.standard_normal((2, count // 2, len(centre))))
    posterior["rate"] = random.gamma(20, size=(2, count // 2))
    return tj.Result(posterior, {"diverging": np.zeros((2, count // 2), bool)}, {"converged": True} | attrs, model)


def sample_on_grid(likelihood, seed=0, count=2000, **_):
    """The exact posterior and evidence of the two `FREE` parameters, by a sum over a grid."""
    axes = [
        low + (high - low) * (np.arange(size) + 0.5) / size
        for (low, high), size in zip(FREE.values(), (64, 10), strict=True)
    ]
    grid = dict(zip(FREE, (values.ravel() for values in np.meshgrid(*axes)), strict=True))
    estimate = likelihood.evaluate(grid)
    log_likelihood = np.where(likelihood.cut.passes(estimate), estimate.log_likelihood, -np.inf)
    total = logsumexp(log_likelihood)
    rows = np.random.default_rng(seed).choice(log_likelihood.size, (2, count // 2), p=np.exp(log_likelihood - total))
    posterior = {name: values[rows] for name, values in grid.items()}
    posterior["rate"] = likelihood.draw_rates(posterior, seed, estimate.efficiency[rows])
    margins = likelihood.cut.margins(estimate)[rows]
    statistics = {"variance": estimate.variance[rows], "log_likelihood": log_likelihood[rows]}
    statistics |= {"cut_margin": margins.min(axis=-1), "nearest_limit": margins.argmin(axis=-1)}
    attrs = {"converged": True, "log_evidence": total - np.log(log_likelihood.size), "events": list(likelihood.events)}
    attrs |= {"cuts": likelihood.cut.name, "cut_rule": likelihood.cut.rule, "limits": list(likelihood.cut.limits)}
    attrs |= {
        "likelihood_settings": likelihood.settings,
        "fingerprint": fingerprint(likelihood.events, likelihood.injections),
    }
    return tj.Result(posterior, statistics, attrs, likelihood.model)


@cache
def small_fit():
    """A likelihood of eight mock events, and its exact posterior."""
    model = tj.preset("lvk-default").with_priors(FREE | FIXED)
    mock = tj.simulate(model, events=8, samples=300, found_injections=3000, seed=1)
    likelihood = tj.Likelihood(model, mock.events, mock.injections, max_variance=100)
    return likelihood, sample_on_grid(likelihood).with_attrs(truth=mock.truth)
