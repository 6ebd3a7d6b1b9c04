"""Adjusting a subsample's weights until its sums match the full data's at some anchor points.

This is the calibration estimator of survey sampling (Deville & Sarndal 1992), with a ridge. It equals a Gaussian
process regression of the subsample's error on the anchors, and costs nothing once it is in the weights.
"""

import copy
from collections.abc import Mapping, Sequence

import numpy as np

from tiltjax.likelihood.estimate import Estimate
from tiltjax.likelihood.subsample.estimator import FIT_ERRORS, LEAST_GAIN, Rows, Subsample

_STEPS = 3
_RIDGE = 0.02
_TINY = 1e-30


def calibrated(
    subsample: Subsample, rows: Rows, chances: np.ndarray, anchors: Mapping[str, np.ndarray], full: Estimate
) -> Rows:
    """`rows`, which made the `subsample`, with weights that give the `full` estimates at the `anchors`.

    A row is the freer to change, the smaller its chance of being chosen was.
    """
    split, log_scales = subsample.shape.split, subsample.weighting.totals.log_scales
    events, injections, spins = split(np.nan_to_num(subsample.values(anchors), posinf=0.0))
    events, freedom = np.ascontiguousarray(events.swapaxes(0, 1)), split(np.sqrt(1 - chances, dtype=np.float32))
    rows = copy.deepcopy(rows)
    # These are views, so that the fits below fill `rows`.
    weights, squares, gain_weights = split(rows.weights), split(rows.square_weights), split(rows.gain_weights)[2]
    spins = _over_sum(spins, weights[2])
    _fit(events, weights[0], np.exp(full.event_log_likelihood - log_scales[:-1]).T, freedom[0])
    _fit(_over_sum(events, weights[0]) ** 2, squares[0], 1 / (full.event_n_eff.T + _TINY), freedom[0])
    _fit_efficiency(injections, weights[1], spins, gain_weights, full.efficiency / np.exp(log_scales[-1]), freedom[1:])

    # The injections' variance has terms from their own rows, from the spin rows, and from the spin fit.
    fit_weights = np.linalg.svd(spins @ rows.fit_weights.T)[2][:FIT_ERRORS] @ rows.fit_weights
    own_terms = _over_sum(injections, weights[1]) ** 2
    terms = np.hstack([own_terms, spins**2, np.sum((spins @ fit_weights.T) ** 2, 1, keepdims=True)], dtype=np.float32)
    factors = np.concatenate([*squares[1:], [1.0]])
    free = np.concatenate([freedom[1], np.ones(len(gain_weights)), [0.1]], dtype=np.float32)
    _fit(terms, factors, 1 / (full.injection_n_eff + _TINY), free)
    squares[1][:], squares[2][:], (fit_factor,) = np.split(factors, [len(squares[1]), -1])

    noise_weights = split(rows.noise_weights)[1]
    noise_weights[:] = (weights[1] * freedom[1]) ** 2
    return rows._replace(
        fit_weights=fit_weights * np.sqrt(fit_factor),
        usual_noise=1.5 * np.quantile(own_terms @ noise_weights, 0.98),
        inverse_draws=np.median(np.maximum(1 / (full.event_n_eff + _TINY) - full.event_variance, 0.0), axis=0),
    )


def _fit(values: np.ndarray, weights: np.ndarray, wanted: np.ndarray, freedom: np.ndarray) -> None:
    """Change the `weights` in place, so that the sums of `values` over (anchor, row) come near those `wanted`."""
    for _ in range(_STEPS):
        sums = _sums(values, weights)
        weights *= _factors(values, sums, weights, _errors(sums, wanted), freedom)
    # What all anchors have in common is too small a part of each one's error for the ridge to remove.
    weights *= np.exp(np.median(_errors(_sums(values, weights), wanted), axis=-1, keepdims=True))


def _fit_efficiency(
    injections: np.ndarray,
    weights: np.ndarray,
    spins: np.ndarray,
    gain_weights: np.ndarray,
    wanted: np.ndarray,
    freedom: Sequence[np.ndarray],
) -> None:
    """Like `_fit`, for the product of the injections' sum and the mean gain."""
    for step in range(_STEPS + 1):
        gain = np.maximum(1 + spins @ gain_weights, LEAST_GAIN)
        errors = _errors(_sums(injections, weights), wanted / gain)
        if step == _STEPS:
            weights *= np.exp(np.median(errors))
            return
        slopes = np.hstack([_over_sum(injections, weights), spins / gain[:, None]], dtype=np.float32)
        factors = _factors(slopes, np.ones(1), np.concatenate([weights, gain_weights]), errors, np.concatenate(freedom))
        own, of_gain = np.split(factors, [len(weights)])
        weights *= own
        gain_weights *= of_gain


def _over_sum(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return values / _sums(values, weights)[..., None].astype(values.dtype)


def _sums(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.matvec(values, weights.astype(values.dtype)).astype(float) + _TINY


def _errors(sums: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The log of the factor by which each sum falls short."""
    is_known = (wanted > 1e10 * _TINY) & (wanted < 1e-10 / _TINY)
    return np.where(is_known, np.log(wanted.clip(_TINY) / sums), 0.0)


def _factors(
    values: np.ndarray, sums: np.ndarray, weights: np.ndarray, errors: np.ndarray, freedom: np.ndarray
) -> np.ndarray:
    """Factors near 1 for the weights. Their logs, times each row's share of the `sums`, make up for the `errors`."""
    design = values * (weights * freedom)[..., None, :].astype(values.dtype)
    design /= sums[..., None].astype(values.dtype)
    norms = np.sqrt(np.vecdot(design, design)) + 1e-6
    design /= norms[..., None]
    targets = (errors.clip(-1, 1) / norms).clip(-5, 5).astype(design.dtype)
    anchors, rows = design.shape[-2:]
    if anchors < rows:
        solved = np.linalg.solve(design @ design.mT + _RIDGE * np.eye(anchors), targets[..., None])
        step = design.mT @ solved.astype(design.dtype)
    else:
        step = np.linalg.solve(design.mT @ design + _RIDGE * np.eye(rows), design.mT @ targets[..., None])
    return np.exp((step[..., 0] * freedom).clip(-1.5, 1.5))
