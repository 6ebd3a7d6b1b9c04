"""Places to test a model at."""

import numpy as np
from scipy.special import ndtri


def rows(columns):
    return [dict(zip(columns, map(float, row), strict=True)) for row in zip(*columns.values(), strict=True)]


def prior_points(model, count, seed=0):
    return rows(model.prior.sample(count, seed))


def corner_positions(model, count, margin=1e-4, seed=0):
    """Each parameter lies `margin` from an end of its unit interval, or in one case out of three anywhere."""
    rng = np.random.default_rng(seed)
    shape = (count, len(model.parameters))
    return ndtri(np.choose(rng.integers(3, size=shape), [margin, 1 - margin, rng.random(shape)]))


def corner_points(model, count, margin=1e-4):
    return rows(model.prior.params_at(corner_positions(model, count, margin)))


def binaries(count, seed=0):
    rng = np.random.default_rng(seed)
    columns = {"mass_1": np.exp(rng.uniform(0.5, 5, count)), "mass_ratio": rng.uniform(0.003, 1, count) ** 0.5}
    columns["redshift"] = 2.5 * rng.random(count) ** 2
    for hole in (1, 2):
        columns |= {f"a_{hole}": rng.random(count), f"cos_tilt_{hole}": rng.uniform(-1, 1, count)}
    return columns


def stacked(points):
    return {name: np.array([point[name] for point in points]) for name in points[0]}
