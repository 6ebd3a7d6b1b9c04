"""Primary mass and mass ratio. Masses are in the source frame, in solar masses."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial, update_wrapper

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tiltjax.edges import edge
from tiltjax.errors import TiltjaxError
from tiltjax.hints import usually
from tiltjax.models.build import POSITIVE, built_in
from tiltjax.models.constants import fresh
from tiltjax.models.constraints import Between, Simplex
from tiltjax.models.definition import Model
from tiltjax.models.densities import Number, decay_integral, polynomial, power_law, quadrature, truncated_normal

# Within this share of its ends the taper is within 1e-35 of 0 or 1, and float32 could not hold its inverse.
_TAPER_MARGIN = 0.012
# The mass ratio multiplies by the primary's inverse taper. Stopping that at 1e17 leaves room for the other factors.
_PRIMARY_MARGIN = 0.025
# Closer than this to the foot of the taper, a primary's mass ratio is a spike at 1 that float32 cannot resolve.
_LEAST_POSITION = 1e-3
_FIT_TERMS = 12


def _taper_position(mass: Number, start: Number, width: Number) -> Array:
    """From 0 at the taper's foot to 1 at its top, where it stays."""
    position = (mass - start) / jnp.maximum(width, 1e-6)
    return jnp.where(usually(position >= 1), 1.0, position)


def _log_odds_against(position: Array, margin: float) -> Array:
    inside = jnp.clip(position, margin, 1 - _TAPER_MARGIN)
    return (1 - 2 * inside) / (inside * (1 - inside))


def taper(mass: Number, start: Number, width: Number) -> Array:
    """S(m), which rises smoothly from 0 at `start` to 1 at `start + width`."""
    position = _taper_position(mass, start, width)
    return jnp.where(position > _TAPER_MARGIN, lax.logistic(-_log_odds_against(position, _TAPER_MARGIN)), 0.0)


def _taper_in_parts(position: Array, margin: float) -> tuple[Array, Array]:
    """The taper as exp(-first) / second, with `second` in [1, 2], so that its slope underflows only with its value."""
    odds = _log_odds_against(position, margin)
    depth = jnp.where(odds > 0, odds, 0.0)
    return depth, 1 + jnp.exp(odds - 2 * depth)


def _inverse_primary_taper(position: Array) -> Array:
    """The primary divides by this and the mass ratio multiplies by it, so the kernel cancels the two."""
    return 1 + jnp.exp(_log_odds_against(position, _PRIMARY_MARGIN))


def _after_taper(density: Callable[[Array], Array], low: Number, high: Number, start: Number, width: Number) -> Array:
    """The integral of a smooth density times the taper, from `low` to `high`."""
    ends = jnp.log(jnp.stack([low, jnp.clip(start + width, low, high), high]))[:, None]
    log_mass, weights = quadrature(ends[:-1], ends[1:], 48)
    mass = jnp.exp(log_mass)
    return jnp.sum(weights * mass * density(mass) * taper(mass, start, width))


def _tapered_peak(
    mass: Array, mean: Number, sigma: Number, start: Number, width: Number, end: float
) -> tuple[Array, Array]:
    """A normal peak on [start, end] at `mass`, and the share of it that the taper leaves."""

    def peak(at: Array) -> Array:
        return truncated_normal(jnp.where(at < start, start, at), mean, sigma, start, end)

    nearest = jnp.clip(mean, start, end)
    reach = jnp.hypot(mean - nearest, 8 * jnp.maximum(sigma, 1e-9))
    low, high = jnp.maximum(start, mean - reach), jnp.minimum(end, mean + reach)
    return peak(mass), _after_taper(peak, low, high, start, width)


def _power_law_peak(
    mass_1: Array,
    alpha: Array,
    mmin: Array,
    mmax: Array,
    lam: Array,
    mpp: Array,
    sigpp: Array,
    delta_m: Array,
    end: float = 100.0,
) -> Array:
    slope = partial(power_law, slope=-alpha, low=mmin, high=mmax)
    peak, peak_share = _tapered_peak(mass_1, mpp, sigpp, mmin, delta_m, end)
    norm = (1 - lam) * _after_taper(slope, mmin, mmax, mmin, delta_m) + lam * peak_share
    untapered = (1 - lam) * slope(mass_1) * edge(mmax - mass_1, 3.0) + lam * peak
    position = _taper_position(mass_1, mmin, delta_m)
    return untapered * jnp.where(position > _PRIMARY_MARGIN, 1 / _inverse_primary_taper(position), 0.0) / norm


@cache
def _ending_at(function: Callable[..., Array], end: float) -> Callable[..., Array]:
    """Always the same object, by which compiled code and nested models are recognised."""
    return update_wrapper(partial(function, end=end), function)


def _checked_range(mass_range: Sequence[float]) -> tuple[float, float]:
    if len(mass_range) != 2 or not (0.1 <= mass_range[0] < 10 and 50 < mass_range[1] <= 1e4):
        raise TiltjaxError(
            f"mass_range is {mass_range}. It must start from 0.1 to under 10 solar masses, and end above 50, at 10,000 "
            "at most. To confine the masses further, narrow the priors."
        )
    return float(mass_range[0]), float(mass_range[1])


def primary_power_law_peak(mass_range: Sequence[float] = (2, 100)) -> Model:
    """The primary mass of GWTC-3's Power Law + Peak (arXiv:2111.03634).

    `mass_range`, in solar masses, bounds the peak and the priors of `mmin` and `mmax`.
    """
    low, high = _checked_range(mass_range)
    priors = {"alpha": (-4, 12), "mmin": (low, 10), "mmax": (30, high), "lam": (0, 1), "mpp": (20, 50)}
    support = dict.fromkeys(("mass_1", "mmin", "mmax"), (low, high))
    return built_in(
        _ending_at(_power_law_peak, high),
        priors | {"sigpp": (1, 10), "delta_m": (0, 10)},
        f"[(1 - lam) m^-alpha on [mmin, mmax] + lam N(m; mpp, sigpp) on [mmin, {high:g}]] S(m; mmin, delta_m)",
        support=support | {"lam": (0, 1), "sigpp": POSITIVE, "delta_m": POSITIVE},
        constraints=[Between("mmax", {"mmin": lambda mmax: (0.0, mmax)}, "mmin < mmax")],
    )


@cache
def _taper_fit_tables() -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Fit nodes u; quadrature nodes v below each; weights S(v) dv / (S(u) u^2); and values to coefficients."""
    lobatto = -np.cos(np.pi * np.arange(_FIT_TERMS) / (_FIT_TERMS - 1))
    outer = np.clip((lobatto[:, None] + 1) / 2, 1e-5, 1 - 1e-9)
    inner, weights = quadrature(outer / (1 + 25 * outer), outer, 40)

    def log_taper(position: np.ndarray) -> np.ndarray:
        return -np.logaddexp(0, 1 / position - 1 / (1 - position))

    weights = weights * np.exp(log_taper(inner) - log_taper(outer)) / outer**2
    return outer, inner, weights, np.linalg.inv(np.vander(lobatto, increasing=True))


def _ratio_norm(mass_1: Array, beta: Array, mmin: Array, delta_m: Array) -> Array:
    """The integral of q^beta S(q m1) / S(m1) over q: a polynomial fit in the taper, and closed above it."""
    outer, inner, weights, to_coefficients = map(fresh, _taper_fit_tables())
    width = jnp.maximum(delta_m, 1e-6)
    at_nodes = width * jnp.sum(
        weights * jnp.exp(beta * jnp.log((mmin + width * inner) / (mmin + width * outer))), axis=1
    )
    position = _taper_position(mass_1, mmin, delta_m)
    inside = jnp.clip(position, _LEAST_POSITION, 1.0)
    in_taper = inside**2 * polynomial(jnp.dot(to_coefficients, at_nodes, precision="highest"), 2 * inside - 1) / mass_1
    top = mmin + width
    above = jnp.maximum(jnp.log(mass_1) - jnp.log(top), 0.0)
    plateau = decay_integral(beta + 1, above)
    at_top = at_nodes[-1] / top
    return jnp.where(usually(position >= 1), at_top + (1 - (beta + 1) * at_top) * plateau, in_taper)


def _ratio_of_tapered_primary(mass_ratio: Array, mass_1: Array, beta: Array, mmin: Array, delta_m: Array) -> Array:
    """Faster, where the primary has the same taper: that cancels, and leaves no primary where S(m1) underflows."""
    position = _taper_position(mass_ratio * mass_1, mmin, delta_m)
    depth, divisor = _taper_in_parts(position, _TAPER_MARGIN)
    secondary = jnp.where(position > _TAPER_MARGIN, jnp.exp(-depth) / divisor, 0.0)
    primary = _inverse_primary_taper(_taper_position(mass_1, mmin, delta_m))
    return mass_ratio**beta * secondary * primary / _ratio_norm(mass_1, beta, mmin, delta_m)


def _ratio_of_any_primary(mass_ratio: Array, mass_1: Array, beta: Array, mmin: Array, delta_m: Array) -> Array:
    positions = [_taper_position(mass, mmin, delta_m) for mass in (mass_1, mass_ratio * mass_1)]
    (depth_1, divisor_1), (depth_2, divisor_2) = (_taper_in_parts(each, _LEAST_POSITION / 2) for each in positions)
    tapers = jnp.exp(depth_1 - depth_2) * divisor_1 / divisor_2
    density = mass_ratio**beta * tapers / _ratio_norm(mass_1, beta, mmin, delta_m)
    return jnp.where(positions[0] > _LEAST_POSITION, density, 0.0)


def mass_ratio_power_law() -> Model:
    """p(q | m1), tapered in the secondary mass. It shares `mmin` and `delta_m` with the primary mass's model."""
    ratio = built_in(
        _ratio_of_any_primary,
        {"beta": (-2, 7)},
        "q^beta S(q mass_1; mmin, delta_m)",
        name="mass_ratio_power_law",
        given="mass_1",
        support={"mmin": (0.1, np.inf), "delta_m": POSITIVE},
    )
    return replace(ratio, root=replace(ratio.factors[0], least_secondary="mmin"))


def power_law_peak(mass_range: Sequence[float] = (2, 100)) -> Model:
    """Power Law + Peak with its mass ratio. `mass_range`, in solar masses, bounds both black holes."""
    ratio = mass_ratio_power_law()
    faster = replace(ratio.factors[0], function=_ratio_of_tapered_primary, standalone=_ratio_of_any_primary)
    return primary_power_law_peak(mass_range) * replace(ratio, root=faster)


def _broken_power_law_two_peaks(
    mass_1: Array,
    alpha_1: Array,
    alpha_2: Array,
    break_mass: Array,
    mpp_1: Array,
    sigpp_1: Array,
    mpp_2: Array,
    sigpp_2: Array,
    lam_0: Array,
    lam_1: Array,
    mlow_1: Array,
    delta_m_1: Array,
    end: float = 300.0,
) -> Array:
    def broken(mass: Array) -> Array:
        log_ratio = jnp.log(mass) - jnp.log(break_mass)
        below = decay_integral(1 - alpha_1, jnp.log(break_mass / mlow_1))
        above = decay_integral(alpha_2 - 1, jnp.log(end / break_mass))
        return jnp.exp(log_ratio * jnp.where(log_ratio < 0, -alpha_1, -alpha_2)) / (break_mass * (below + above))

    pieces = ((mlow_1, break_mass), (break_mass, end))
    broken_share = sum(_after_taper(broken, low, high, mlow_1, delta_m_1) for low, high in pieces)
    first, first_share = _tapered_peak(mass_1, mpp_1, sigpp_1, mlow_1, delta_m_1, end)
    second, second_share = _tapered_peak(mass_1, mpp_2, sigpp_2, mlow_1, delta_m_1, end)
    lam_2 = 1 - lam_0 - lam_1
    norm = lam_0 * broken_share + lam_1 * first_share + lam_2 * second_share
    return (lam_0 * broken(mass_1) + lam_1 * first + lam_2 * second) * taper(mass_1, mlow_1, delta_m_1) / norm


def broken_power_law_two_peaks(mass_range: Sequence[float] = (3, 300)) -> Model:
    """The masses of the GWTC-4.0 default (arXiv:2508.18083); `mlow_2` is uniform up to `mlow_1`.

    `mass_range`, in solar masses, starts the priors of `mlow_1` and `mlow_2`, and ends the density.
    """
    low, high = _checked_range(mass_range)
    priors = {"alpha_1": (-4, 12), "alpha_2": (-4, 12), "break_mass": (20, 50), "mpp_1": (5, 20), "sigpp_1": (0, 10)}
    priors |= {"mpp_2": (25, 60), "sigpp_2": (0, 10), "lam_0": (0, 1), "lam_1": (0, 1)}
    support = {"mass_1": (min(low, 2), high), "mlow_1": (min(low, 2), 15), "break_mass": (15, high)}
    support |= {"lam_0": (0, 1), "lam_1": (0, 1)}
    primary = built_in(
        _ending_at(_broken_power_law_two_peaks, high),
        priors | {"mlow_1": (low, 10), "delta_m_1": (0, 10)},
        "[lam_0 (m / break_mass)^-alpha_1,2 + lam_1 N(m; mpp_1, sigpp_1) + (1 - lam_0 - lam_1) N(m; mpp_2, sigpp_2)] "
        f"S(m; mlow_1, delta_m_1) on [mlow_1, {high:g}]",
        support=support | dict.fromkeys(("sigpp_1", "sigpp_2", "delta_m_1"), POSITIVE),
        constraints=[Simplex(("lam_0", "lam_1"))],
    )
    ratio = (
        mass_ratio_power_law()
        .rename(mmin="mlow_2", delta_m="delta_m_2")
        .with_priors(mlow_2=(low, 10), delta_m_2=(0, 10))
    )
    ordered = Between("mlow_1", {"mlow_2": lambda mlow_1: (0.0, mlow_1)}, "mlow_2 < mlow_1", conditional=True)
    masses = primary * ratio
    return Model(masses.root, masses.priors, (*masses.constraints, ordered))
