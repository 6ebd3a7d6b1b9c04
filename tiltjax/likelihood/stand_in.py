"""What stands in for a run without spin: the spinning samples near zero, and a fit of how the likelihood varies there.

The samples under a kernel give the likelihood's mean over that kernel, which differs from its value at zero as far as
the event measures spin on the kernel's scale. Every event measures chi_eff, so the kernel is narrow in that. What else
the event measures, above all precession, is fitted under a wide kernel and divided out.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import erfinv, log_softmax, logsumexp, softmax
from scipy.stats import qmc

from tiltjax.columns import ZERO_SPIN_COLUMNS
from tiltjax.data.catalog import Event, Table
from tiltjax.errors import TiltjaxError
from tiltjax.likelihood.spin_prior import PriorParts, log_coordinates, spins_of
from tiltjax.results.settings import WIDTH_SETTINGS
from tiltjax.weights import kish_size

# The wide kernel's widths, in spin magnitude and in chi_eff.
_WIDE = (0.5, 0.1)
# The prior width of each feature's coefficient, times the narrow width. They only keep the fit finite.
_REACH = {"aligned": 2.0, "aligned^2": 10.0, "in-plane 1": 0.6, "in-plane 1^2": 2.0, "in-plane 2^2": 0.2}
_RATIOS, _FINE_RATIOS = np.linspace(0, 1, 8), np.linspace(0, 1, 41) ** 2
_POINTS, _FINE_POINTS = 2**12, 2**17
_LEAST_ALIGNED_WIDTH = 0.002
# Whether an event is far from zero spin is judged by this kernel, so that no setting changes the answer.
_PROBE, _FEWEST_SAMPLES, _WIDENINGS = (0.2, 0.02), 5, (1, 2, 4, 8, 16)
_MOST_STEPS = 50
_fits: WeakKeyDictionary[Event, dict[tuple[str, float, float], np.ndarray]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Widths:
    """The events' kernel, in spin magnitude and in chi_eff; and that of the plain sum over injections."""

    magnitude: float
    aligned: float
    injections: float

    def __post_init__(self) -> None:
        if not (0 < self.magnitude <= 1 and 0 < self.injections <= 1):
            raise TiltjaxError(
                f"The zero-spin widths are {self.magnitude} and {self.injections}: both must lie in (0, 1]."
            )
        if not self.aligned >= _LEAST_ALIGNED_WIDTH:
            raise TiltjaxError(
                f"zero_spin_aligned_width is {self.aligned}: it must be at least {_LEAST_ALIGNED_WIDTH}, or inf."
            )

    @property
    def settings(self) -> dict[str, float]:
        return dict(zip(WIDTH_SETTINGS, (self.magnitude, self.aligned, self.injections), strict=True))


class _Kernel(NamedTuple):
    """`half_normal` of some `width`, times a normal in the part of chi_eff that the sector sets to zero."""

    sector: str
    width: float
    aligned: float

    def log_narrow(self, table: Table, ratio: np.ndarray) -> np.ndarray:
        return -0.5 * (_aligned(table, self.sector, ratio) / self.aligned) ** 2

    def log_height(self, table: Table) -> np.ndarray:
        """The narrow factor is not normalised."""
        return _log_half_normal(table, self.sector, self.width) + self.log_narrow(table, table["mass_ratio"])


def half_normal(table: Table, sector: str, width: float) -> np.ndarray:
    """For each black hole that the sector leaves without spin, a half-normal on [0, 1] times the isotropic 1/2."""
    return np.exp(_log_half_normal(table, sector, width))


def _log_half_normal(table: Table, sector: str, width: float) -> np.ndarray:
    magnitudes = np.array([table[f"a_{hole}"] for hole in _holes(sector)], float)
    norm = width * math.sqrt(2 * math.pi) * math.erf(1 / (width * math.sqrt(2)))
    return np.sum(-0.5 * (magnitudes / width) ** 2 - math.log(norm), axis=0)


def stand_in(event: Event, sector: str, widths: Widths) -> np.ndarray:
    """What replaces the sector's point mass at each sample. At an infinite narrow width, this is `half_normal`."""
    if math.isinf(widths.aligned):
        return half_normal(event.columns, sector, widths.magnitude)
    log_prior = PriorParts.of(event.columns, log_coordinates(event.columns)).log_spin_density(spins_of(event.columns))
    own = _log_stand_in(event, log_prior, _Kernel(sector, widths.magnitude, widths.aligned), widths.aligned, 1)
    for factor in _WIDENINGS:
        probe = _Kernel(sector, _PROBE[0] * factor, _PROBE[1] * factor)
        shares = softmax(probe.log_height(event.columns) - log_prior)
        offset = shares @ _aligned(event.columns, sector, event.columns["mass_ratio"])
        if kish_size(shares) >= _FEWEST_SAMPLES and abs(offset) < 2 * probe.aligned:
            break
    if factor == 1:
        return np.exp(own)
    # An event far from zero spin leaves the kernel all but empty. A wider one then gives the total, by extrapolation,
    # while the few nearest samples still carry it, so that the variance shows how uncertain it is.
    wider = _log_stand_in(event, log_prior, probe, widths.aligned, factor)
    return np.exp(own + logsumexp(wider - log_prior) - logsumexp(own - log_prior))


def _log_stand_in(event: Event, log_prior: np.ndarray, kernel: _Kernel, aligned: float, factor: float) -> np.ndarray:
    table, ratio, fits = event.columns, event.columns["mass_ratio"], _fits.setdefault(event, {})
    if (key := (kernel.sector, aligned, factor)) not in fits:
        fits[key] = _fitted_slopes(table, log_prior, *key)
    log_shares, features = _points(kernel)
    log_means = logsumexp(log_shares + np.tensordot(fits[key], features, 1), axis=1)
    log_norm = np.interp(ratio, _FINE_RATIOS, _log_norms(kernel)) + np.interp(ratio, _RATIOS, log_means)
    return kernel.log_height(table) - log_norm


def _holes(sector: str) -> list[int]:
    return [hole for hole in (1, 2) if f"a_{hole}" in ZERO_SPIN_COLUMNS[sector]]


def _aligned(table: Table, sector: str, ratio: np.ndarray) -> np.ndarray:
    """The part of chi_eff from the black holes that the sector leaves without spin."""
    parts = (table[f"a_{hole}"] * table[f"cos_tilt_{hole}"] * ratio ** (hole - 1) for hole in _holes(sector))
    return sum(parts) / (1 + ratio)


def _features(table: Table, sector: str, ratio: np.ndarray) -> dict[str, np.ndarray]:
    """Near zero spin, ln(likelihood) is taken as linear in these. All are zero there."""
    aligned = _aligned(table, sector, ratio)
    features = {"aligned": aligned, "aligned^2": aligned**2}
    for hole in _holes(sector):
        square = table[f"a_{hole}"] ** 2 * (1 - table[f"cos_tilt_{hole}"] ** 2)
        features |= {f"in-plane {hole}": np.sqrt(square), f"in-plane {hole}^2": square}
    return {name: np.broadcast_to(values, aligned.shape) for name, values in features.items() if name in _REACH}


def _half_normal_draws(width: float, count: int) -> Table:
    unit = qmc.Sobol(4, scramble=False).random(count).T + 0.5 / count
    magnitudes = width * math.sqrt(2) * erfinv(unit[:2] * math.erf(1 / (width * math.sqrt(2))))
    return {"a_1": magnitudes[0], "a_2": magnitudes[1], "cos_tilt_1": 2 * unit[2] - 1, "cos_tilt_2": 2 * unit[3] - 1}


@lru_cache(maxsize=32)
def _points(kernel: _Kernel) -> tuple[np.ndarray, np.ndarray]:
    """A kernel as points: ln of their shares over (mass ratio, point), and their features on a further first axis."""
    draws, ratio = _half_normal_draws(kernel.width, _POINTS), _RATIOS[:, None]
    features = np.stack(list(_features(draws, kernel.sector, ratio).values()))
    return log_softmax(kernel.log_narrow(draws, ratio), axis=1), features


@lru_cache(maxsize=64)
def _log_norms(kernel: _Kernel) -> np.ndarray:
    """Of the narrow factor, by mass ratio. An error here would enter ln L once for each event."""
    draws = _half_normal_draws(kernel.width, _FINE_POINTS)
    return np.log([np.exp(kernel.log_narrow(draws, ratio)).mean() for ratio in _FINE_RATIOS[:, None]])


def _fitted_slopes(table: Table, log_prior: np.ndarray, sector: str, aligned_width: float, factor: float) -> np.ndarray:
    """The coefficients of the features that best explain the samples under the wide kernel, by Newton's method."""
    ratio, wide = np.asarray(table["mass_ratio"], float), _Kernel(sector, _WIDE[0] * factor, _WIDE[1] * factor)
    features, shares = _features(table, sector, ratio), softmax(wide.log_height(table) - log_prior)
    # Slopes are in units of their prior widths, and the samples count by their effective number.
    scales = np.array([_REACH[name] for name in features]) / aligned_width
    weights = shares * kish_size(shares)
    observed = scales * (np.stack(list(features.values())) @ weights)
    by_ratio = (1 - np.abs(ratio - _RATIOS[:, None]) / _RATIOS[1]).clip(0.0) @ weights
    log_shares, points = _points(wide)
    points = points * scales[:, None, None]

    def objective(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        logits = log_shares + np.tensordot(slopes, points, 1)
        top = logits.max(axis=1, keepdims=True)
        odds = np.exp(logits - top)
        norms = odds.sum(axis=1, keepdims=True)
        return slopes @ (observed - slopes / 2) - by_ratio @ (top + np.log(norms))[:, 0], odds / norms

    slopes, flat = np.zeros(len(scales)), points.reshape(len(scales), -1)
    height, chances = objective(slopes)
    for _ in range(_MOST_STEPS):
        means = np.einsum("rp,frp->fr", chances, points)
        gradient = observed - means @ by_ratio - slopes
        second_moments = (flat * (chances * by_ratio[:, None]).ravel()) @ flat.T
        step = np.linalg.solve(second_moments - (means * by_ratio) @ means.T + np.eye(len(scales)), gradient)
        if gradient @ step < 1e-6:
            break
        while (trial := objective(slopes + step))[0] < height - 1e-9:
            step /= 2
        slopes, (height, chances) = slopes + step, trial
    return slopes * scales
