"""Likelihoods with several narrow modes, whose weights and evidence are known."""

from functools import cache
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.special import logsumexp
from scipy.special import ndtr

import tiltjax as tj
from tests.inference import toys
from tiltjax import models
from tiltjax.models.build import built_in

EVENTS, SAMPLES = 40, 32
NARROW = 1 / 120  # so that a mode spans a thirtieth of the prior between -2 and +2 sigma


class Shape(NamedTuple):
    """The modes differ in the first `split` parameters, and each is `NARROW` times one of `widths` there."""

    size: int
    split: int
    weights: tuple[float, ...]
    widths: tuple[float, ...]


SHAPES = {
    "small": Shape(6, 2, (0.85, 0.15), (1.0, 1.0)),
    "two": Shape(15, 3, (0.9, 0.1), (1.5, 1.0)),
    "three": Shape(18, 2, (0.6, 0.3, 0.1), (1.0, 2.0, 1.0)),
    "four": Shape(20, 3, (0.4, 0.3, 0.2, 0.1), (1.0, 1.0, 1.0, 1.0)),
    "one heavy, three light": Shape(20, 3, (0.7, 0.1, 0.1, 0.1), (2.0, 1.0, 1.0, 1.0)),
}


class Modes(NamedTuple):
    likelihood: tj.Likelihood
    log_evidence: float
    weights: np.ndarray
    centres: np.ndarray

    def weights_in(self, result):
        distances = np.linalg.norm(result.draws()["x"][:, None] - self.centres, axis=-1)
        return np.bincount(distances.argmin(1), minlength=len(self.centres)) / result.size


@cache
def modes(name):
    """L is a mixture of normals in the unit cube.

    The density of a_1 is a step, whose height h under 1/2 is L^(1 / EVENTS). All samples lie under 1/2, and half of
    the injections do, so that the efficiency is constant.
    """
    size, split, weights, widths = SHAPES[name]
    random = np.random.default_rng(list(SHAPES).index(name))
    centres = np.tile(random.uniform(0.3, 0.7, size), (len(weights), 1))
    centres[:, :split] = random.permuted(np.tile(np.linspace(0.15, 0.85, len(weights)), (split, 1)), axis=1).T
    sigmas = np.tile(np.geomspace(0.04, 0.4, size), (len(weights), 1))
    sigmas[:, :split] = NARROW * np.array(widths)[:, None]
    masses = np.prod(sigmas * np.sqrt(2 * np.pi) * (ndtr((1 - centres) / sigmas) - ndtr(-centres / sigmas)), axis=1)
    log_heights = np.log(weights / masses) - np.log(weights / masses).max()

    def step(a_1, x):
        log_likelihood = logsumexp(log_heights - 0.5 * jnp.sum(((x - centres) / sigmas) ** 2, axis=1))
        # Far below the modes, float32 could not hold the height, so there it falls ever more slowly.
        depth = -log_likelihood / EVENTS
        height = jnp.exp(-jnp.minimum(depth, 3.0)) / jnp.maximum(depth - 2, 1.0)
        return jnp.where(a_1 < 0.5, height, 2 - height)

    def table(magnitudes):
        columns = {key: random.uniform(0, 1, len(magnitudes)) for key in ("mass_ratio", "redshift", "a_2")}
        columns |= {key: random.uniform(-1, 1, len(magnitudes)) for key in ("cos_tilt_1", "cos_tilt_2")}
        columns |= {"mass_1": random.uniform(5, 95, len(magnitudes)), "a_1": magnitudes}
        return columns | {"prior": np.full(len(magnitudes), toys.PRIOR)}

    priors = {"x": dist.Uniform(0.0, 1.0).expand([size])}
    model = toys.population(built_in(step, priors, "step"), models.flat("cos_tilt_1")).named(name)
    events = {f"event{index}": table(random.uniform(0, 0.5, SAMPLES)) for index in range(EVENTS)}
    found = table((np.arange(1024) + 0.5) / 1024) | {"total_generated": 1024, "analysis_time": 1.0}
    likelihood = tj.Likelihood(model, events, tj.load_injections(found, allow_mismatch="support"))
    return Modes(likelihood, float(np.log(np.exp(log_heights) @ masses)), np.array(weights), centres)
