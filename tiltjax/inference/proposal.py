"""A mixture of Student's t distributions, fitted to weighted draws, to propose from."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

_DEGREES = 12.0
_MOST_COMPONENTS = 6


class Proposal(NamedTuple):
    """`whiteners` are the inverse Cholesky factors of the components' scale matrices."""

    log_shares: Any
    means: Any
    whiteners: Any

    def draw(self, random: np.random.Generator, count: int) -> np.ndarray:
        component = random.choice(len(self.means), count, p=np.exp(self.log_shares))
        white = random.standard_normal((count, self.means.shape[1]))
        white /= np.sqrt(random.chisquare(_DEGREES, (count, 1)) / _DEGREES)
        return self.means[component] + np.einsum("nij,nj->ni", np.linalg.inv(self.whiteners)[component], white)

    def log_prob(self, positions: Any) -> Any:
        """For NumPy or JAX arrays of shape (count, dimensions)."""
        xp, terms = positions.__array_namespace__(), self._log_terms(positions)[0]
        top = terms.max(0)
        return top + xp.log(xp.exp(terms - top).sum(0))

    def _log_terms(self, positions: Any) -> tuple[Any, Any]:
        """By component and position: the weighted log density, and the squared distance."""
        xp, size = positions.__array_namespace__(), positions.shape[-1]
        distance = (((positions - self.means[:, None]) @ self.whiteners.mT) ** 2).sum(-1)
        norm = math.lgamma((_DEGREES + size) / 2) - math.lgamma(_DEGREES / 2) - size / 2 * math.log(_DEGREES * math.pi)
        log_scale = self.log_shares + xp.log(xp.linalg.diagonal(self.whiteners)).sum(-1) + norm
        return log_scale[:, None] - (_DEGREES + size) / 2 * xp.log1p(distance / _DEGREES), distance


def effective_size(log_weights: np.ndarray) -> float:
    if not np.isfinite(log_weights).any():
        return 0.0
    return float(np.exp(2 * logsumexp(log_weights) - logsumexp(2 * log_weights)))


def fit_proposal(positions: np.ndarray, weights: np.ndarray, random: np.random.Generator, K=None, shrink=1.0, inflate=1.0) -> Proposal:
    keep = weights > 1e-4 * weights.max()
    positions, weights = positions[keep], weights[keep] / weights[keep].sum()
    size, effective = positions.shape[1], 1 / np.sum(weights**2)
    count = K or int(np.clip(effective // (15 * size), 1, _MOST_COMPONENTS))
    mean = weights @ positions
    overall = (weights * (positions - mean).T) @ (positions - mean)
    pull = size / (size + effective)
    overall = (1 - pull) * overall + pull * np.diag(np.diag(overall)) + 1e-10 * np.eye(size)
    seeds = positions[random.choice(len(positions), count, p=weights)]
    fit = Proposal(np.full(count, -math.log(count)), (mean + seeds) / 2, np.stack([_whitener(overall)] * count))
    for _ in range(30 if count > 1 else 3):
        terms, distance = fit._log_terms(positions)
        membership = weights * np.exp(terms - logsumexp(terms, 0)) + 1e-300
        shares = membership.sum(1)
        pulls = membership * (_DEGREES + size) / (_DEGREES + distance)
        means = pulls @ positions / pulls.sum(1)[:, None]
        offsets = positions - means[:, None]
        scatter = effective * (pulls[..., None] * offsets).mT @ offsets
        prior = shrink * size
        scales = (scatter + prior * overall) / (effective * shares + prior)[:, None, None]
        fit = Proposal(np.log((shares + 0.01) / (shares + 0.01).sum()), means, _whitener(scales))
    return fit._replace(whiteners=fit.whiteners/inflate)


def _whitener(scale: np.ndarray) -> np.ndarray:
    return np.linalg.inv(np.linalg.cholesky(scale))
