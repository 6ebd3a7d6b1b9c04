"""The papers' formulas in NumPy, SciPy and astropy. It imports nothing from tiltjax.

V is Vitale, Biscoveanu & Talbot 2022 and T is Tong, Galaudage & Thrane 2022. `p` holds parameters and `x` columns.
"""

from functools import cache
from itertools import pairwise

import numpy as np
from astropy.cosmology import Planck15
from scipy import integrate, interpolate, special, stats

NODES, WEIGHTS = np.polynomial.legendre.leggauss(64)
SILENT = {"both": (1, 2), "primary": (1,), "secondary": (2,)}


def quad(function, *points):
    return sum(integrate.quad(function, *piece, epsabs=0, epsrel=1e-7)[0] for piece in pairwise(sorted(set(points))))


def truncated_normal(x, mean, width, low, high):
    a, b = (low - mean) / width, (high - mean) / width
    near, far = special.log_ndtr(np.minimum(b, -a)), special.log_ndtr(np.minimum(a, -b))
    log_density = -0.5 * ((x - mean) / width) ** 2 - near - np.log(-np.expm1(far - near))
    return np.exp(np.where((x >= low) & (x <= high), log_density, -np.inf)) / (width * np.sqrt(2 * np.pi))


def taper(m, start, width):
    t = np.clip((m - start) / width, 1e-12, 1 - 1e-12)
    return special.expit(1 / (1 - t) - 1 / t)


def around(mean, width, low, high):
    return np.clip(mean + width * np.array([-8, -2, 2, 8]), low, high)


def power_law_peak(m, p):
    low, high = p["mmin"], p["mmax"]
    area = quad(lambda m: m ** -p["alpha"], low, high)

    def shape(m):
        peak = truncated_normal(m, p["mpp"], p["sigpp"], low, 100)
        return ((1 - p["lam"]) * m ** -p["alpha"] * (m <= high) / area + p["lam"] * peak) * taper(m, low, p["delta_m"])

    return shape(m) / quad(shape, low, low + p["delta_m"], high, 100, *around(p["mpp"], p["sigpp"], low, 100))


def broken_power_law_two_peaks(m, p):
    low, knee = p["mlow_1"], p["break_mass"]

    def broken(m):
        return (m / knee) ** -np.where(m < knee, p["alpha_1"], p["alpha_2"]) * (m <= 300)

    area = quad(broken, low, knee, 300)

    def shape(m):
        first, second = (truncated_normal(m, p[f"mpp_{k}"], p[f"sigpp_{k}"], low, 300) for k in (1, 2))
        mixed = p["lam_0"] * broken(m) / area + p["lam_1"] * first + (1 - p["lam_0"] - p["lam_1"]) * second
        return mixed * taper(m, low, p["delta_m_1"])

    peaks = [point for k in (1, 2) for point in around(p[f"mpp_{k}"], p[f"sigpp_{k}"], low, 300)]
    return shape(m) / quad(shape, low, low + p["delta_m_1"], knee, 300, *peaks)


def mass_ratio(q, m, slope, start, width):
    """q^slope S(q m), over its integral in q, written as an integral over the secondary mass."""
    top = start + width
    area = quad(lambda m2: m2**slope * taper(m2, start, width), start, top)
    area = area + top ** (slope + 1) * np.log(m / top) * special.exprel((slope + 1) * np.log(m / top))
    tapered = (m > start) & (m < top)
    m2 = start + (m[tapered, None] - start) * (NODES + 1) / 2
    area[tapered] = (m2**slope * taper(m2, start, width)) @ WEIGHTS * (m[tapered] - start) / 2
    return np.divide(m * (q * m) ** slope * taper(q * m, start, width), area, np.zeros_like(area), where=area > 0)


@cache
def comoving_shell():
    z = np.linspace(0, 5, 2001)
    return interpolate.CubicSpline(z, 4 * np.pi * Planck15.differential_comoving_volume(z).value / 1e9)


def volume(history, z_max):
    return integrate.fixed_quad(lambda z: comoving_shell()(z) * history(z) / (1 + z), 0, z_max, n=200)[0]


def redshift(z, history, z_max):
    return (z <= z_max) * comoving_shell()(z) * history(z) / (1 + z) / volume(history, z_max)


def masses_and_redshift(name, x, p):
    m, q = x["mass_1"], x["mass_ratio"]
    if name == "gwtc4-default":
        masses = broken_power_law_two_peaks(m, p) * mass_ratio(q, m, p["beta"], p["mlow_2"], p["delta_m_2"])
    else:
        masses = power_law_peak(m, p) * mass_ratio(q, m, p["beta"], p["mmin"], p["delta_m"])
    return masses * redshift(x["redshift"], lambda z: (1 + z) ** p["lamb"], 1.9 if name == "gwtc4-default" else 2.3)


def beta_magnitude(a, mean, variance):
    nu = mean * (1 - mean) / variance - 1
    return stats.beta.pdf(a, mean * nu, (1 - mean) * nu)


def tukey(c, center, half_width, ratio):
    """V, Eq. 13."""
    flat, scale = half_width * (1 - ratio), np.pi / (half_width * ratio)

    def window(c):
        rising = (1 + np.cos(scale * (c - center + half_width - half_width * ratio))) / 2
        falling = (1 + np.cos(scale * (c - center - half_width - half_width * ratio))) / 2
        conditions = [c < center - half_width, c < center - flat, c < center + flat, c <= center + half_width]
        return np.select(conditions, [0, rising, 1, falling], 0)

    return window(c) / quad(window, *np.clip(center + np.array([-half_width, -flat, flat, half_width]), -1, 1))


def spline_tilt(c, p):
    steps = [p[f"tilt_step_{k}"] for k in range(1, 8)]
    coefficients = np.cumsum([0, *steps]) * p["tilt_roughness"] / np.sqrt(7)
    curve = interpolate.BSpline(-1 + 0.4 * np.arange(-3, 9), coefficients, 3)
    return np.exp(curve(c)) / quad(lambda c: np.exp(curve(c)), *np.linspace(-1, 1, 6))


def covariate(name, x, hole):
    """kappa / N of V's Eqs. 11 and 12."""
    if name.endswith("-by-chi"):
        return x[f"a_{hole}"]
    m, q = x["mass_1"], x["mass_ratio"]
    choices = {"mass": (m, m * q)[hole - 1] / 100, "q": q, "mtot": (m + m * q) / 200}
    return choices[name.split("-by-")[1]]


def vitale_component(name, weight, x, p, hole):
    c = x[f"cos_tilt_{hole}"]

    def moving(key):
        return p[key] + (p[f"{key}_slope"] * covariate(name, x, hole) if "-by-" in name else 0)

    if weight == "xi_spin":
        return truncated_normal(c, 1 if name == "lvk-default" else moving("mu_spin"), moving("sigma_spin"), -1, 1)
    if weight == "xi_beta":
        return stats.beta.pdf(c, moving("alpha_tilt"), moving("beta_tilt"), loc=-1, scale=2)
    if weight == "xi_tukey":
        return tukey(c, p["tukey_center"], p["tukey_half_width"], p["tukey_taper"])
    limits = (p["left_min"], p["left_max"]) if name == "two-gaussians" else (-1, 1)
    return truncated_normal(c, p["mu_left"], p["sigma_left"], *limits)


def vitale_tilts(name, x, p):
    """V, Eqs. 1, 3, 5 and 7 to 12."""
    weights = [key for key in p if key.startswith("xi_")]
    parts = [p[key] * vitale_component(name, key, x, p, 1) * vitale_component(name, key, x, p, 2) for key in weights]
    return (1 - sum(p[key] for key in weights)) / 4 + sum(parts)


def tong_spins(name, x, p):
    """The spinning part of T's Eqs. 2 and 3."""
    magnitudes = aligned = unaligned = 1
    for hole in (1, 2):
        own = {key.removesuffix(f"_{hole}"): value for key, value in p.items()}
        z, z_min = x[f"cos_tilt_{hole}"], own.get("cos_tilt_min", -1)
        magnitudes = magnitudes * beta_magnitude(x[f"a_{hole}"], own["mu_chi"], own["var_chi"])
        aligned = aligned * truncated_normal(z, 1, own["sigma_spin"], z_min, 1)
        unaligned = unaligned * (0.5 if "isosubpop" in name else (z >= z_min) / (1 - z_min))
    return (1 - p.get("lambda_0", 0)) * magnitudes * (p["xi_spin"] * aligned + (1 - p["xi_spin"]) * unaligned)


def along_aligned_spin(integrand, total, q, *kinks):
    """The integral over s2 at s1 + q s2 = total, in pieces. Nodes crowd to the ends, where logarithms diverge."""
    low, high = np.maximum(-1, (total - 1) / q), np.minimum(1, (total + 1) / q)
    ends = np.sort(np.clip([low, high, 0 * q, total / q, *kinks], low, high), axis=0)
    nodes, weights = np.polynomial.legendre.leggauss(32)
    shares, weights = stats.beta.cdf((nodes + 1) / 2, 3, 3), stats.beta.pdf((nodes + 1) / 2, 3, 3) * weights / 2
    result = 0
    for start, end in pairwise(ends):
        for share, weight in zip(shares, weights, strict=True):
            s2 = start + (end - start) * share
            with np.errstate(all="ignore"):
                result = result + np.where(
                    end - start > 1e-12, weight * (end - start) * integrand(total - q * s2, s2), 0
                )
    return (1 + q) * result


def isotropic_chi_eff(chi_eff, q):
    return along_aligned_spin(lambda s1, s2: np.log(abs(s1)) * np.log(abs(s2)) / 4, (1 + q) * chi_eff, q)


def isotropic_chi_eff_chi_p(chi_eff, chi_p, q):
    k, total = q * (3 + 4 * q) / (4 + 3 * q), (1 + q) * chi_eff

    def g(s, p):
        return (s**2 + p**2 < 1) * p / (2 * (s**2 + p**2))

    def h(s, p):
        return np.log(np.minimum(1, s**2 + p**2) / s**2) / 4

    r1, r2 = np.sqrt(1 - chi_p**2), np.sqrt(np.maximum(1 - (chi_p / k) ** 2, 0))
    return along_aligned_spin(
        lambda s1, s2: g(s1, chi_p) * h(s2, chi_p / k) + h(s1, chi_p) * g(s2, chi_p / k) / k,
        *(total, q, r2, -r2, (total - r1) / q, (total + r1) / q),
    )


def effective_spins(x):
    q, c1, c2 = x["mass_ratio"], x["cos_tilt_1"], x["cos_tilt_2"]
    in_plane = x["a_1"] * np.sqrt(1 - c1**2), q * (3 + 4 * q) / (4 + 3 * q) * x["a_2"] * np.sqrt(1 - c2**2)
    return (x["a_1"] * c1 + q * x["a_2"] * c2) / (1 + q), np.maximum(*in_plane)


def remembered(x, key, compute):
    """What depends on the samples alone is kept with them."""
    if key not in x:
        x[key] = compute()
    return x[key]


def chi_eff_gaussian(name, x, p):
    chi_eff, _ = effective_spins(x)
    position = {"chi-eff-by-q": x["mass_ratio"] - 1, "chi-eff-by-z": x["redshift"]}.get(name, 0)
    mean = p["mu_chi_eff"] + p.get("mu_chi_eff_slope", 0) * position
    width = p["sigma_chi_eff"] * np.exp(p.get("sigma_chi_eff_slope", 0) * position)
    prior = remembered(x, "p(chi_eff)", lambda: isotropic_chi_eff(chi_eff, x["mass_ratio"]))
    return truncated_normal(chi_eff, mean, width, -1, 1) / (4 * prior)


def chi_eff_chi_p_gaussian(x, p):
    """Normalised over the region that spins can reach at each mass ratio."""
    widths = np.array([p["sigma_chi_eff"], p["sigma_chi_p"]])
    covariance = np.outer(widths, widths) * [[1, p["rho"]], [p["rho"], 1]]
    normal = stats.multivariate_normal([p["mu_chi_eff"], p["mu_chi_p"]], covariance)
    ratios, angle = np.linspace(0, 1, 33), (NODES + 1) * np.pi / 4
    log_masses = []
    for q in ratios:
        reach = (np.cos(angle) + q) / (1 + q)
        heights = normal.pdf(np.stack(np.broadcast_arrays(reach * NODES[:, None], np.sin(angle)), axis=-1))
        log_masses.append(np.log(WEIGHTS @ heights @ (WEIGHTS * reach * np.cos(angle)) * np.pi / 4))
    spins = effective_spins(x)
    prior = remembered(x, "p(chi_eff, chi_p)", lambda: isotropic_chi_eff_chi_p(*spins, x["mass_ratio"]))
    log_mass = interpolate.CubicSpline(ratios, log_masses)(x["mass_ratio"])
    return np.exp(normal.logpdf(np.stack(spins, axis=-1)) - log_mass) / (4 * prior)


def one_hole(x, p, hole):
    tilt = (1 - p["xi_spin"]) / 2 + p["xi_spin"] * truncated_normal(x[f"cos_tilt_{hole}"], 1, p["sigma_spin"], -1, 1)
    return beta_magnitude(x[f"a_{hole}"], p["mu_chi"], p["var_chi"]) * tilt


def spins(name, x, p, sector="spinning"):
    """The density of the spins that a sector has, times that sector's share."""
    if sector == "both":
        return p.get("lambda_0", 0)
    if sector != "spinning":
        return p["lambda_1"] * one_hole(x, p, 2) if sector == "primary" else p["lambda_2"] * one_hole(x, p, 1)
    if name == "single-spin":
        return (1 - p["lambda_0"] - p["lambda_1"] - p["lambda_2"]) * one_hole(x, p, 1) * one_hole(x, p, 2)
    if name.startswith("chi-eff"):
        return chi_eff_chi_p_gaussian(x, p) if name == "chi-eff-chi-p" else chi_eff_gaussian(name, x, p)
    if name.startswith(("extended", "nonidentical", "isosubpop", "tong")):
        return tong_spins(name, x, p)
    if name == "gwtc4-default":
        first, second = (truncated_normal(x[a], p["mu_chi"], p["sigma_chi"], 0, 1) for a in ("a_1", "a_2"))
    else:
        first, second = (beta_magnitude(x[a], p["mu_chi"], p["var_chi"]) for a in ("a_1", "a_2"))
    if name == "spline-tilt":
        return first * second * spline_tilt(x["cos_tilt_1"], p) * spline_tilt(x["cos_tilt_2"], p)
    return first * second * vitale_tilts(name, x, p)


def density(name, x, p, sector="spinning"):
    return masses_and_redshift(name, x, p) * spins(name, x, p, sector)


def sectors_of(p):
    shares = {"both": "lambda_0", "primary": "lambda_1", "secondary": "lambda_2"}
    return [sector for sector, share in shares.items() if share in p]


class Likelihood:
    """Sum of ln(mean w) - N ln(efficiency), with zero-spin runs where there are any and else a half-normal kernel."""

    def __init__(self, events, injections):
        self.count = len(events)
        runs = {"spinning": [(event.columns, 1 / len(event)) for event in events.values()]}
        runs["spinning"].append((injections.columns, 1 / injections.total_generated))
        for kind, campaign in injections.zero_spin.items():
            zero = [event.zero_spin[kind] for event in events.values()]
            runs[kind] = [(run.columns, np.exp(run.log_evidence_ratio) / len(run.columns["prior"])) for run in zero]
            runs[kind].append((campaign.columns, 1 / campaign.total_generated))
        self.tables = {sector: self.joined(parts) for sector, parts in runs.items()}

    @staticmethod
    def joined(runs):
        table = {key: np.concatenate([columns[key] for columns, _ in runs], dtype=float) for key in runs[0][0]}
        table["owner"] = np.repeat(np.arange(len(runs)), [len(columns["prior"]) for columns, _ in runs])
        table["weight"] = np.array([scale for _, scale in runs])[table["owner"]] / table["prior"]
        return table

    def log_means(self, name, p):
        """ln(mean w) of each event, and last ln(efficiency)."""
        total = 0
        for sector in ("spinning", *sectors_of(p)):
            x = self.tables.get(sector, self.tables["spinning"])
            weights = density(name, x, p, sector) * x["weight"]
            for hole in () if sector in self.tables else SILENT[sector]:
                weights *= truncated_normal(x[f"a_{hole}"], 0, np.where(x["owner"] < self.count, 0.1, 0.2), 0, 1) / 2
            total = total + np.bincount(x["owner"], weights)
        with np.errstate(divide="ignore"):
            return np.log(total)

    def __call__(self, name, p):
        log_means = self.log_means(name, p)
        return log_means[:-1].sum() - self.count * log_means[-1]
