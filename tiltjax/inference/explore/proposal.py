"""A mixture of Student's t distributions to propose from."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tiltjax.inference.explore.warp import no_warp, unwarped, warped

COMPONENTS = 8
DEGREES = 20.0
# Draws from the prior keep every importance weight bounded.
_PRIOR_SHARE = 0.02


def log_prior(positions: Any) -> Any:
    """Samplers move where the prior is standard normal. NumPy or JAX."""
    return -0.5 * ((positions**2).sum(-1) + positions.shape[-1] * math.log(2 * math.pi))


def log_total(terms: Any) -> Any:
    """The log of a sum over the first axis, from the logs of its terms. NumPy or JAX."""
    xp, top = terms.__array_namespace__(), terms.max(0)
    return top + xp.log(xp.exp(terms - top).sum(0))


class Proposal(NamedTuple):
    """`log_shares` has one entry for each component, and then the prior's.

    The components live in `warp`ed coordinates. `whiteners` are the inverse Cholesky factors of their scale matrices.
    """

    log_shares: Any
    means: Any
    whiteners: Any
    warp: Any

    @classmethod
    def prior(cls, size: int) -> "Proposal":
        return cls(np.array([-np.inf, 0.0]), np.zeros((1, size)), np.eye(size)[None], no_warp(size))

    @classmethod
    def of(cls, shares: np.ndarray, means: np.ndarray, scales: np.ndarray, warp: np.ndarray) -> "Proposal":
        shares = np.append((1 - _PRIOR_SHARE) * shares / shares.sum(), _PRIOR_SHARE)
        return cls(np.log(shares), means, np.tril(np.linalg.inv(np.linalg.cholesky(scales))), warp)

    def padded(self) -> "Proposal":
        """With empty components up to `COMPONENTS`, so that all proposals share one compilation."""
        rows = np.arange(COMPONENTS) % len(self.means)
        log_shares = np.insert(self.log_shares, -1, np.full(COMPONENTS - len(self.means), -np.inf))
        return Proposal(log_shares, self.means[rows], self.whiteners[rows], self.warp)

    @property
    def shares(self) -> np.ndarray:
        """Of the components alone."""
        shares = np.exp(self.log_shares[:-1]) + 1e-12
        return shares / shares.sum()

    @property
    def scales(self) -> np.ndarray:
        return np.linalg.inv(self.whiteners.mT @ self.whiteners)

    def draw(self, random: np.random.Generator, count: int) -> np.ndarray:
        picks = random.choice(len(self.log_shares), count, p=np.exp(self.log_shares))
        positions = random.standard_normal((count, self.means.shape[1]))
        stretch = np.sqrt(DEGREES / random.chisquare(DEGREES, (count, 1)))
        for index, (mean, factor) in enumerate(zip(self.means, np.linalg.inv(self.whiteners), strict=True)):
            rows = picks == index
            positions[rows] = unwarped(self.warp, mean + stretch[rows] * positions[rows] @ factor.T)
        return positions

    def draw_near(
        self, random: np.random.Generator, positions: np.ndarray, log_terms: np.ndarray, step: float
    ) -> np.ndarray:
        """A preconditioned Crank-Nicolson step within a component, which leaves the components' mixture unchanged.

        `log_terms` are those of the positions. At a `step` of 1, only the choice of component is remembered.
        """
        picks = np.argmax(log_terms[:-1] + random.gumbel(size=log_terms[:-1].shape), axis=0)
        values, noise = warped(self.warp, positions)[0], random.standard_normal(positions.shape)
        inverse_spread = random.chisquare(DEGREES + positions.shape[1], (len(positions), 1))
        for index, (mean, whitener) in enumerate(zip(self.means, self.whiteners, strict=True)):
            rows = picks == index
            white = (values[rows] - mean) @ whitener.T
            stretch = np.sqrt((DEGREES + (white**2).sum(1, keepdims=True)) / inverse_spread[rows])
            values[rows] = (
                mean + (math.sqrt(1 - step**2) * white + step * stretch * noise[rows]) @ np.linalg.inv(whitener).T
            )
        return unwarped(self.warp, values)

    def log_prob(self, positions: Any) -> Any:
        """For NumPy or JAX arrays of shape (count, dimensions)."""
        return log_total(self.log_terms(positions))

    def log_terms(self, positions: Any) -> Any:
        """The log of each component's part of the density, and then of the prior's, on a new first axis."""
        xp, (values, log_slopes) = positions.__array_namespace__(), warped(self.warp, positions)
        components = self.warped_terms(values)[0] + log_slopes.sum(-1)
        return xp.concat([components, (self.log_shares[-1] + log_prior(positions))[None]])

    def memberships(self, positions: np.ndarray) -> np.ndarray:
        """The chance that each position came from each component, over (component, position)."""
        terms = self.log_terms(positions)[:-1]
        return np.exp(terms - log_total(terms))

    def warped_terms(self, values: Any) -> tuple[Any, Any]:
        """By component and warped position: the weighted log density, and the squared distance."""
        xp, size = values.__array_namespace__(), values.shape[-1]
        distance = (((values - self.means[:, None]) @ self.whiteners.mT) ** 2).sum(-1)
        norm = math.lgamma((DEGREES + size) / 2) - math.lgamma(DEGREES / 2) - size / 2 * math.log(DEGREES * math.pi)
        log_scale = self.log_shares[:-1] + xp.log(xp.linalg.diagonal(self.whiteners)).sum(-1) + norm
        return log_scale[:, None] - (DEGREES + size) / 2 * xp.log1p(distance / DEGREES), distance

    def widened(self, factor: float) -> "Proposal":
        return self._replace(whiteners=self.whiteners / factor)

    def carried_over(self, sources: Sequence[int | None]) -> "Proposal":
        """For another model, whose parameters each follow one of this proposal's or, for None, the prior."""
        new = np.array([index for index, source in enumerate(sources) if source is not None], int)
        old = np.array([source for source in sources if source is not None], int)
        count, size = len(self.means), len(sources)
        means, scales, warp = np.zeros((count, size)), np.tile(np.eye(size), (count, 1, 1)), no_warp(size)
        warp[:, new] = self.warp[:, old]
        means[:, new] = self.means[:, old]
        scales[:, new[:, None], new] = self.scales[:, old[:, None], old]
        return Proposal.of(self.shares, means, scales, warp)
