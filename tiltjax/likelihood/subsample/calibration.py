"""Adjusting a subsample's weights until its sums match the full data's at some anchor points.

This is the calibration estimator of survey sampling (Deville & Sarndal 1992), with a ridge. It equals a Gaussian
process regression of the subsample's error on the anchors, and costs nothing once it is in the weights.
"""

from collections.abc import Mapping

import numpy as np

from tiltjax.likelihood.estimate import Estimate
from tiltjax.likelihood.subsample.estimator import FIT_ERRORS, LEAST_GAIN, Rows, Subsample

_STEPS = 3
_RIDGE = 0.02
# Of each event's typical likelihood. It keeps the subsample's above zero wherever the full data's is.
_FLOOR = 1e-6
_TINY = 1e-30


def calibrated(
    subsample: Subsample, rows: Rows, chances: np.ndarray, anchors: Mapping[str, np.ndarray], full: Estimate
) -> Rows:
    """`rows`, which made the `subsample`, with weights that give the `full` estimates at the `anchors`."""
    shape, log_scales = subsample.shape, subsample.totals.log_scales
    events, injections, spins = shape.split(np.nan_to_num(subsample.values(anchors), posinf=0.0))
    events = np.ascontiguousarray(events.swapaxes(0, 1))
    event_sums = np.exp(full.event_log_likelihood - log_scales[:-1]).T
    efficiency = full.efficiency / np.exp(log_scales[-1])
    rows = rows._replace(**{name: getattr(rows, name).copy() for name in ("weights", "square_weights", "gain_weights")})
    # These are views, so the updates below fill `rows`.
    (event_weights, weights, spin_weights), gain_weights = shape.split(rows.weights), shape.split(rows.gain_weights)[2]
    event_squares, squares, spin_squares = shape.split(rows.square_weights)
    event_freedom, *freedom = shape.split(np.sqrt(1 - chances, dtype=np.float32))
    spins = spins / (spins @ spin_weights + _TINY)[:, None].astype(np.float32)
    for _ in range(_STEPS):
        event_weights *= _factors(*_shares(events, event_weights, event_sums), event_freedom)
        gain = np.maximum(1 + spins @ gain_weights, LEAST_GAIN)
        shares, error = _shares(injections, weights, efficiency / gain)
        slopes = np.hstack([shares, spins * gain_weights / gain[:, None]], dtype=np.float32)
        factors = _factors(slopes, error, np.concatenate(freedom))
        weights *= factors[: len(weights)]
        gain_weights *= factors[len(weights) :]
    # What all anchors have in common is too small a part of each one's error for the ridge to remove.
    event_weights *= np.exp(np.median(_shares(events, event_weights, event_sums)[1], axis=1, keepdims=True))
    weights *= np.exp(
        np.median(_shares(injections, weights, efficiency / np.maximum(1 + spins @ gain_weights, LEAST_GAIN))[1])
    )
    events = (events / _sums(events, event_weights)[..., None].astype(np.float32)) ** 2
    both = np.hstack([injections / _sums(injections, weights)[:, None], spins], dtype=np.float32) ** 2
    fit_weights = np.linalg.svd(spins @ rows.fit_weights.T)[2][:FIT_ERRORS] @ rows.fit_weights
    by_fit = np.sum((spins @ fit_weights.T) ** 2, axis=1, keepdims=True)
    both, now = np.hstack([both, by_fit], dtype=np.float32), np.concatenate([squares, spin_squares, [1.0]])
    free = np.concatenate([freedom[0], np.ones(len(spin_squares)), [0.1]], dtype=np.float32)
    for _ in range(_STEPS):
        event_squares *= _factors(*_shares(events, event_squares, 1 / (full.event_n_eff.T + _TINY)), event_freedom)
        now *= _factors(*_shares(both, now, 1 / (full.injection_n_eff + _TINY)), free)
    squares[:], spin_squares[:] = now[: len(squares)], now[len(squares) : -1]
    noise_weights = (weights * freedom[0]) ** 2
    usual_noise = 1.5 * np.quantile(both[:, : len(weights)] @ noise_weights, 0.98)
    rows = rows._replace(
        fit_weights=fit_weights * np.sqrt(now[-1]), noise_weights=noise_weights, usual_noise=usual_noise
    )
    inverse_draws = np.median(np.maximum(1 / (full.event_n_eff + _TINY) - full.event_variance, 0.0), axis=0)
    return rows._replace(floors=_FLOOR * np.median(event_sums / (efficiency + _TINY), 1), inverse_draws=inverse_draws)


def _sums(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.matvec(values, weights.astype(values.dtype)).astype(float) + _TINY


def _shares(values: np.ndarray, weights: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's share of the sum at each anchor, and the log of the factor by which that sum falls short."""
    sums = _sums(values, weights)
    shares = values * weights[..., None, :].astype(values.dtype) / sums[..., None].astype(values.dtype)
    return shares, np.where((wanted > 0) & (wanted < 1e29), np.log(wanted.clip(_TINY) / sums), 0.0)


def _factors(slopes: np.ndarray, errors: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Factors near 1 whose logs, times `slopes` over (anchor, row), make up for the `errors`."""
    design = slopes * freedom[..., None, :]
    norms = np.linalg.norm(design, axis=-1) + 1e-6
    design, targets = design / norms[..., None], (errors.clip(-1, 1) / norms).clip(-5, 5).astype(design.dtype)
    anchors, rows = design.shape[-2:]
    if anchors < rows:
        solved = np.linalg.solve(design @ design.mT + _RIDGE * np.eye(anchors), targets[..., None])
        step = design.mT @ solved.astype(design.dtype)
    else:
        step = np.linalg.solve(design.mT @ design + _RIDGE * np.eye(rows), design.mT @ targets[..., None])
    return np.exp((step[..., 0] * freedom).clip(-1.5, 1.5))
