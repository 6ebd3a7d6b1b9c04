"""lvk-default as a user might write it: plain functions that use none of tiltjax's densities."""

import jax.numpy as jnp
import numpy as np
from jax.scipy import special, stats

import tiltjax as tj

STEPS = np.linspace(0, 1, 201)


def taper(mass, mmin, delta_m):
    x = jnp.clip((mass - mmin) / delta_m, 0.02, 0.98)
    return jnp.where(mass > mmin + 0.02 * delta_m, 1 / (1 + jnp.exp(1 / x - 1 / (1 - x))), 0.0)


def truncated_normal(x, mean, sigma, low, high):
    area = stats.norm.cdf(high, mean, sigma) - stats.norm.cdf(low, mean, sigma)
    return jnp.exp(-0.5 * ((x - mean) / sigma) ** 2) / (jnp.sqrt(2 * jnp.pi) * sigma * area)


def integral(function, low, high):
    x = low * (high / low) ** STEPS
    return jnp.trapezoid(function(x), x)


def primary_mass(mass_1, alpha, mmin, mmax, lam, mpp, sigpp, delta_m):
    def power_law(mass):
        return (1 - lam) * mass**-alpha / integral(lambda m: m**-alpha, mmin, mmax) * taper(mass, mmin, delta_m)

    def peak(mass):
        return lam * truncated_normal(mass, mpp, sigpp, mmin, 100.0) * taper(mass, mmin, delta_m)

    top = mmin + delta_m
    norm = integral(lambda m: power_law(m) + peak(m), mmin, top)
    norm += integral(power_law, top, mmax) + integral(peak, top, 100.0)
    return (power_law(mass_1) * tj.edge(mmax - mass_1, 3.0) + peak(mass_1)) / norm


def mass_ratio_with(in_taper):
    """p(q | m1), whose norm is a running integral over the secondary mass: closed, but for its part in the taper."""

    def secondary_mass(mass_ratio, mass_1, beta, mmin, delta_m):
        top = mmin + delta_m
        above = jnp.where(mass_1 > top, (mass_1 ** (beta + 1) - top ** (beta + 1)) / (beta + 1), 0.0)
        norm = jnp.maximum(in_taper(mass_1, beta, mmin, delta_m) + above, 1e-12)
        return mass_1 ** (beta + 1) * mass_ratio**beta * taper(mass_ratio * mass_1, mmin, delta_m) / norm

    return secondary_mass


def by_table(mass_1, beta, mmin, delta_m):
    grid = mmin + delta_m * STEPS
    heights = grid**beta * taper(grid, mmin, delta_m)
    return jnp.interp(mass_1, grid, (jnp.cumsum(heights) - heights / 2) * delta_m * STEPS[1])


def by_polynomial(mass_1, beta, mmin, delta_m):
    """The integral over S(x) x^2 is smooth, so a polynomial through ten nodes follows it."""
    nodes = 0.525 - 0.475 * np.cos(np.linspace(0, np.pi, 10))
    grid = mmin + delta_m * nodes[:, None] * STEPS
    smooth = jnp.trapezoid(grid**beta * taper(grid, mmin, delta_m), grid) / (taper(nodes, 0, 1) * nodes**2)
    x, fit = jnp.clip((mass_1 - mmin) / delta_m, 0, 1), 0.0
    for coefficient in np.linalg.inv(np.vander(2 * nodes - 1)) @ smooth:
        fit = fit * (2 * x - 1) + coefficient
    return fit * taper(mass_1, mmin, delta_m) * x**2


def magnitude(a_1, mu_chi, var_chi):
    total = mu_chi * (1 - mu_chi) / var_chi - 1
    a, b = mu_chi * total, (1 - mu_chi) * total
    log_norm = special.gammaln(a) + special.gammaln(b) - special.gammaln(total)
    return jnp.exp((a - 1) * jnp.log(a_1) + (b - 1) * jnp.log1p(-a_1) - log_norm)


def tilts(cos_tilt_1, cos_tilt_2, xi_spin, sigma_spin):
    first, second = (truncated_normal(cosine, 1.0, sigma_spin, -1.0, 1.0) for cosine in (cos_tilt_1, cos_tilt_2))
    return (1 - xi_spin) / 4 + xi_spin * first * second


def history(redshift, lamb):
    return (1 + redshift) ** lamb


def model(in_taper):
    """Some priors are narrower than the preset's, to keep these simple formulas valid."""
    masses = {"alpha": (-4, 12), "mmin": (2, 10), "mmax": (30, 100), "lam": (0, 1), "mpp": (20, 50)}
    return (
        tj.model(primary_mass, masses | {"sigpp": (1, 10), "delta_m": (0.5, 10)}, support={"mass_1": (2, 100)})
        * tj.model(mass_ratio_with(in_taper), {"beta": (-0.5, 7)}, given="mass_1")
        * tj.models.rate_history(history, {"lamb": (-10, 10)})
        * tj.both_holes(tj.model(magnitude, {"mu_chi": (0.25, 0.7), "var_chi": (0.005, 0.035)}))
        * tj.model(tilts, {"xi_spin": (0, 1), "sigma_spin": (0.1, 4)})
    ).named(f"plain functions {in_taper.__name__.replace('_', ' ')}")
