"""Fitting a proposal to weighted draws: split one component at a time, and refine by expectation maximisation."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from tiltjax.inference.explore.proposal import COMPONENTS, DEGREES, Proposal, log_total
from tiltjax.inference.explore.warp import fit_warp, warped
from tiltjax.weights import kish_size

_ITERATIONS = 3
_MOST_DRAWS = 6000
# For each dimension, this many imagined draws hold a component to the correlations that all have in common.
_PSEUDO_DRAWS = 10.0
_PSEUDO_DRAWS_FOR_WIDTHS = 3.0
_FEWEST_DRAWS = 6.0
_CLEAR_CHI_SQUARED, _COST_OF_DIFFERENCE = 8.0, 3.0
_FAILED_SPLITS = 4


class _Fit(NamedTuple):
    proposal: Proposal
    membership: np.ndarray  # effective draws, over (component, draw)
    score: float  # the log likelihood, less Akaike's penalty


def fit_proposal(positions: np.ndarray, weights: np.ndarray, independent: float = 1.0) -> Proposal:
    """`independent` is the share of the draws that count as independent. The fewer, the simpler the fit."""
    effective, weights = independent * kish_size(weights), weights / weights.sum()
    # Many light draws would only cost time, so a few stand for them.
    sizes = min(2 * kish_size(weights), _MOST_DRAWS) * weights
    keep = np.diff(np.floor(np.cumsum(np.minimum(sizes, 1.0)) + 0.5), prepend=0) > 0
    weights = np.maximum(sizes[keep], 1.0) / np.maximum(sizes[keep], 1.0).sum()
    counts = min(effective, kish_size(weights)) * weights
    warp = fit_warp(positions[keep], weights)
    values = warped(warp, positions[keep])[0]
    best = latest = _refined(values, counts, counts[None], warp)
    while len(latest.membership) < min(COMPONENTS, len(best.membership) + _FAILED_SPLITS):
        if (membership := _split(values, latest.membership)) is None:
            break
        latest = _refined(values, counts, membership, warp)
        best = max(best, latest, key=lambda fit: fit.score)
    fitted = _refined(values, counts, best.membership, warp).proposal
    # A small component is fitted poorly, so particles leave its mode faster than they return. It gets extra draws.
    return Proposal.of(np.sqrt(fitted.shares), fitted.means, fitted.scales, warp)


def fit_to_both(states: np.ndarray, independent: float, positions: np.ndarray, log_weights: np.ndarray) -> Proposal:
    """To the `states` of particles or chains, of which a share is `independent`, and to weighted draws."""
    shares = np.minimum(softmax(log_weights.clip(-1e15)), len(positions) ** -0.5)
    counts = np.concatenate([np.full(len(states), independent), shares / shares.sum() * kish_size(shares)])
    return fit_proposal(np.concatenate([states, positions]), counts, min(counts.sum() / kish_size(counts), 1.0))


def _refined(values: np.ndarray, counts: np.ndarray, membership: np.ndarray, warp: np.ndarray) -> _Fit:
    size, pulls = values.shape[1], membership
    for _ in range(_ITERATIONS):
        sizes = membership.sum(1) + 1e-9
        means = pulls @ values / (pulls.sum(1) + 1e-12)[:, None]
        offsets = values - means[:, None]
        scatter = (pulls[..., None] * offsets).mT @ offsets
        means, widths, is_own = _shared_where_alike(means, _widths(scatter, sizes), sizes)
        proposal = Proposal.of(sizes + 1, means, _scales(widths, _correlations(scatter, sizes)), warp)
        terms, distance = proposal.warped_terms(values)
        log_density = log_total(terms)
        membership = counts * np.exp(terms - log_density)
        pulls = membership * (DEGREES + size) / (DEGREES + distance)
    freedom = _COST_OF_DIFFERENCE * is_own.sum(1) + size * (size - 1) / 2 * sizes / (sizes + _PSEUDO_DRAWS * size)
    return _Fit(proposal, membership, counts @ log_density - freedom.sum())


def _widths(scatter: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Over (component, coordinate). Those of a component with few draws are held towards the common ones."""
    squares = np.linalg.diagonal(scatter)
    pooled = (squares.sum(0) + 1e-10) / sizes.sum()
    trust = (sizes / (sizes + _PSEUDO_DRAWS_FOR_WIDTHS))[:, None]
    return np.sqrt(((squares + 0.1 * pooled) / (sizes[:, None] + 0.1)) ** trust * pooled ** (1 - trust))


def _shared_where_alike(means: np.ndarray, widths: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, ...]:
    """Modes differ in few parameters. In the rest, components share a mean and a width, which few draws cannot give.

    The last result says, from 0 to 1, how clearly each differs from the largest component in each coordinate.
    """
    main, log_widths = sizes.argmax(), np.log(widths)
    misfit = ((means - means[main]) / widths) ** 2 + 2 * (log_widths - log_widths[main]) ** 2
    chi_squared = misfit / (1 / sizes + 1 / sizes[main])[:, None]
    is_own = chi_squared**2 / (chi_squared**2 + _CLEAR_CHI_SQUARED**2)

    def shared(values: np.ndarray) -> np.ndarray:
        return is_own * values + (1 - is_own) * np.average(values, 0, (1 - is_own) * sizes[:, None])

    return shared(means), np.exp(shared(log_widths)), is_own


def _scales(widths: np.ndarray, correlations: np.ndarray) -> np.ndarray:
    return widths[:, :, None] * widths[:, None] * correlations


def _correlations(scatter: np.ndarray, sizes: np.ndarray, sparse: bool = True) -> np.ndarray:
    """Each component's are held towards those that all have in common."""
    size, squares = scatter.shape[-1], np.linalg.diagonal(scatter)
    spreads = np.sqrt((squares + 1e-12) / sizes[:, None])
    apart = (1 - np.eye(size)) * scatter / (spreads[:, :, None] * spreads[:, None])
    common = apart.sum(0) / (sizes.sum() + size / 4)
    if sparse:
        common = _without_noise(common + np.eye(size), sizes.sum()) - np.eye(size)
    own = (apart + _PSEUDO_DRAWS * size * common) / (sizes + _PSEUDO_DRAWS * size)[:, None, None]
    # A little is added, so that no direction is lost to rounding.
    return own + (1 + 1e-6) * np.eye(size)


def _without_noise(correlations: np.ndarray, draws: float) -> np.ndarray:
    """Most pairs of parameters are independent given the rest, so partial correlations near their noise are dropped."""
    partial = _unit_diagonal(np.linalg.inv(correlations))
    noise = 2 * (1 - partial**2) ** 2 / draws
    values, axes = np.linalg.eigh(partial**3 / (partial**2 + noise))
    return _unit_diagonal(axes / np.maximum(values, np.linalg.eigvalsh(partial) / 2) @ axes.T)


def _unit_diagonal(matrix: np.ndarray) -> np.ndarray:
    return matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))


def _split(values: np.ndarray, membership: np.ndarray) -> np.ndarray | None:
    """Cut one component in two, along the coordinate in which it is most clearly two groups."""
    best, choice = -np.inf, None
    for index, counts in enumerate(membership):
        rows = np.flatnonzero(counts > 0.1 * membership.sum(0))
        if counts[rows].sum() > 3 * _FEWEST_DRAWS:
            gain, side = _best_cut(values[rows], counts[rows])
            if gain > best:
                best, choice = gain, (index, rows[side])
    if choice is None:
        return None
    membership = np.vstack([membership, np.zeros(len(values))])
    membership[-1, choice[1]], membership[choice] = membership[choice], 0.0
    return membership


def _best_cut(values: np.ndarray, counts: np.ndarray) -> tuple[float, np.ndarray]:
    """Otsu's threshold in each coordinate, judged by how much better normal distributions fit the two sides."""
    total, size = counts.sum(), values.shape[1]
    values = values - counts @ values / total
    order = np.argsort(values, axis=0)
    ordered = np.take_along_axis(values, order, 0)
    below, moment = np.cumsum(counts[order], axis=0), np.cumsum(counts[order] * ordered, axis=0)
    fewer = np.minimum(below, total - below)
    between = np.where(fewer > _FEWEST_DRAWS, moment**2 / np.maximum(fewer * (total - fewer), 1e-9), -1.0)
    sides = (values <= ordered[between.argmax(0), np.arange(size)]).T
    whole = (counts * values.T) @ values

    def misfit(sums: np.ndarray, scatter: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        scatter = scatter - sums[:, :, None] * sums[:, None] / sizes[:, None, None]
        scales = _scales(_widths(scatter, sizes), _correlations(scatter, sizes, False))
        return sizes @ (np.linalg.slogdet(scales)[1] / 2 - np.log(sizes / total))

    before, gains = misfit(np.zeros((1, size)), whole[None], np.array([total])), np.full(size, -np.inf)
    for axis, side in enumerate(sides):
        weighted, count = counts[side] * values[side].T, counts[side].sum()
        if _FEWEST_DRAWS < count < total - _FEWEST_DRAWS:
            scatter, sums = weighted @ values[side], weighted.sum(1)
            parts = np.stack([sums, -sums]), np.stack([scatter, whole - scatter]), np.array([count, total - count])
            # A cut through one normal distribution loses this much, which the refinement will win back.
            gains[axis] = before - misfit(*parts) + 0.19 * total
    return gains.max(), sides[gains.argmax()]
