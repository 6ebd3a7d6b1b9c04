"""Weighted samples."""

import numpy as np


def kish_size(weights: np.ndarray) -> float:
    """The effective sample size (sum w)^2 / sum w^2; zero if all weights are."""
    top = np.max(weights, initial=0.0)
    return float(np.sum(weights / top) ** 2 / np.sum((weights / top) ** 2)) if top > 0 else 0.0


def effective_size(log_weights: np.ndarray) -> float:
    """`kish_size` from the logs of the weights."""
    return kish_size(np.exp(log_weights - log_weights.max())) if np.isfinite(log_weights).any() else 0.0


def resampled(log_weights: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """The rows of `count` equally weighted draws. They stay in order, so that diagnostics see the copies of a draw."""
    marks = (np.arange(count) + random.random()) / count
    ends = np.cumsum(np.exp(log_weights - log_weights.max()))
    return np.searchsorted(ends, marks * ends[-1])
