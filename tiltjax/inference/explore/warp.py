"""A sinh-arcsinh map of each coordinate, which takes the skew and the heavy tails out of a posterior's marginals.

A warp is an array of four rows: each coordinate's centre, width, skew and tail parameter (Jones & Pewsey 2009).
"""

from itertools import product
from typing import Any

import numpy as np

_SHAPES = np.array(list(product(np.linspace(-0.7, 0.7, 11), (0.6, 0.72, 0.85, 1.0, 1.15))))
_SHAPE_PRIOR_WIDTH = 0.3
_MOST_DRAWS = 1500


def no_warp(size: int) -> np.ndarray:
    return np.repeat([[0.0], [1.0], [0.0], [1.0]], size, axis=1)


def warped(warp: Any, positions: Any) -> tuple[Any, Any]:
    """The new coordinates, and the log of each one's slope. NumPy or JAX."""
    xp, (centre, width, skew, tail) = positions.__array_namespace__(), warp
    standard = (positions - centre) / width
    values = xp.sinh(tail * xp.asinh(standard) - skew)
    return values, xp.log(tail / width) + 0.5 * xp.log((1 + values**2) / (1 + standard**2))


def unwarped(warp: Any, values: Any) -> Any:
    xp, (centre, width, skew, tail) = values.__array_namespace__(), warp
    return centre + width * xp.sinh((xp.asinh(values) + skew) / tail)


def fit_warp(positions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The shapes that make the marginals most nearly normal. `weights` sum to 1; with few draws, little is changed."""
    centre = weights @ positions
    width = np.sqrt(weights @ (positions - centre) ** 2) + 1e-9
    rows = slice(None, None, len(positions) // _MOST_DRAWS + 1)
    angles = np.arcsinh((positions[rows] - centre) / width, dtype=np.float32)
    weights, scores = (weights[rows] / weights[rows].sum()).astype(np.float32), []
    for skew, tail in _SHAPES.tolist():
        growth = np.exp(tail * angles - skew)
        values = growth - 1 / growth
        fit = weights @ np.log(tail * (growth + 1 / growth)) - 0.5 * np.log(
            weights @ (values - weights @ values) ** 2 + 1e-30
        )
        scores.append(fit / np.sum(weights**2) - 0.5 * (skew**2 + np.log(tail) ** 2) / _SHAPE_PRIOR_WIDTH**2)
    return np.stack([centre, width, *_SHAPES[np.argmax(scores, axis=0)].T])
