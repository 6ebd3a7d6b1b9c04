"""The numbers that papers quote, for posterior and prior, with their Monte Carlo errors."""


import numpy as np
import pandas as pd

from tiltjax.analysis.components import TILTS, components, mixtures
from tiltjax.analysis.conditions import Condition, holds
from tiltjax.analysis.population import Population, Source, as_population
from tiltjax.analysis.curves import REFERENCE_REDSHIFT, has_rate, merger_rate
from tiltjax.errors import TiltjaxError
from tiltjax.results.diagnostics import ess_mean, quantile_error

QUANTILES = {"q01": 0.01, "q05": 0.05, "median": 0.5, "q95": 0.95, "q99": 0.99}
DELTA = 0.01
_ROUNDING = 1e-9


def asymmetry(source: Source, delta: float = DELTA, prior: bool = False) -> np.ndarray:
    """Y(delta): the primaries with cos tilt above 1 - delta, over those below delta - 1 (Vitale et al. 2022, Eq. 2)."""
    population = as_population(source)
    if not finest_delta(population) - _ROUNDING <= delta <= 2:
        raise TiltjaxError(f"delta is {delta}: for this model it must lie between {finest_delta(population):g} and 2.")
    tilts = population.marginal("cos_tilt_1", prior=prior)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return tilts.binned([1 - delta, 1])[:, 0] / tilts.binned([-1, delta - 1])[:, 0]


def finest_delta(population: Population) -> float:
    """The narrowest window in which the tilts of this model are resolved."""
    width = float(np.diff(population.marginal("cos_tilt_1").bin_edges)[0])
    return round(width, 6) if width > DELTA + _ROUNDING else 1e-4


def negative_fraction(source: Source, quantity: str, prior: bool = False) -> np.ndarray:
    """The share of spinning holes with a negative cosine of tilt, or of all binaries with negative "chi_eff"."""
    marginal = as_population(source).marginal(quantity, prior=prior)
    negative = marginal.binned([-1, 0])[:, 0]
    return negative / np.maximum(1 - marginal.zero_spin, 1e-300) if quantity in TILTS else negative


def branching_ratios(source: Source, prior: bool = False) -> dict[str, np.ndarray]:
    """Every free mixture weight and, under a name like "1 - xi_beta - xi_spin", what each mixture's base gets."""
    population = as_population(source)
    draws, ratios = population.draws(prior), {}
    for mixture in mixtures(population.model):
        ratios |= {name: draws[name] for name in mixture.weights if name in population.model.parameters}
        ratios[" - ".join(["1", *mixture.weights])] = mixture.shares(draws)[0]
    return ratios


def channel_fractions(source: Source, prior: bool = False) -> dict[str, np.ndarray]:
    """The share of spinning binaries in an isotropic component, if the model has one among others.

    With zero-spin binaries, also the least and greatest share of all mergers that may be dynamical: the isotropic
    ones, without and with those that do not spin (Tong et al. 2022, Eq. 4).
    """
    population = as_population(source)
    parts, draws = components(population.model), population.draws(prior)
    isotropic = [part for part in parts if part.is_isotropic(population.model.fixed)]
    still = [part for part in parts if all(map(part.lacks, TILTS))]
    if not isotropic or len(isotropic) == len(parts):
        return {}
    least, zero_spin = (sum(part.share(draws) for part in group) for group in (isotropic, still))
    fractions = {"isotropic_fraction": least / (1 - zero_spin)}
    if still:
        fractions |= {"dynamical_fraction_min": least, "dynamical_fraction_max": least + zero_spin}
    return {name: values for name, values in fractions.items() if np.ndim(values)}


def derived_draws(source: Source, prior: bool = False) -> dict[str, np.ndarray]:
    """Draws of every derived number that the model has. Those that need an integral have fewer draws."""
    population = as_population(source)
    draws, delta = population.draws(prior), max(DELTA, finest_delta(population))
    numbers = channel_fractions(population, prior)
    if {"alpha_tilt", "beta_tilt"} <= set(draws) and "alpha_tilt_slope" not in draws:
        numbers["beta_mean"] = 2 * draws["alpha_tilt"] / (draws["alpha_tilt"] + draws["beta_tilt"]) - 1
    numbers[f"asymmetry_{delta:g}"] = asymmetry(population, delta, prior)
    numbers["negative_cos_tilt_fraction"] = negative_fraction(population, "cos_tilt_1", prior)
    numbers["negative_chi_eff_fraction"] = negative_fraction(population, "chi_eff", prior)
    if has_rate(population) and not prior and population.model.support["redshift"][1] >= REFERENCE_REDSHIFT:
        numbers[f"rate_at_{REFERENCE_REDSHIFT:g}"] = merger_rate(population, REFERENCE_REDSHIFT)
    return numbers


def derived_numbers(source: Source, where: Condition | None = None) -> pd.DataFrame:
    """Quantiles of every parameter and derived number, for the draws that meet `where`, as in "sigma_spin < 0.5".

    Rows are (name, "posterior" or "prior"). Each of `mean`, `q01`, `q05`, `median`, `q95` and `q99` has its Monte
    Carlo error in a column that ends in `_error`. Rows such as "P(cos_tilt_min < 0)" have only a mean.
    """
    population = as_population(source)
    population = population if where is None else Population(population.result, where=where)
    rows = {}
    for prior in (False, True):
        kind = "prior" if prior else "posterior"
        numbers = (population.prior if prior else population.posterior) | derived_draws(population, prior)
        rows |= {(name, kind): describe(values) for name, values in numbers.items()}
        for name in population.model.parameters:
            if name.startswith("cos_tilt_min"):
                rows[f"P({name} < 0)", kind] = _mean(numbers[name] < 0)
    names = list(dict.fromkeys(name for name, _ in rows))
    table = pd.DataFrame.from_dict(dict(sorted(rows.items(), key=lambda row: names.index(row[0][0]))), orient="index")
    return table.rename_axis(["name", "distribution"])


def probability(source: Source, condition: Condition, prior: bool = False) -> tuple[float, float]:
    """The probability of a condition such as "cos_tilt_min < 0", and its Monte Carlo error."""
    row = _mean(holds(condition, as_population(source).draws(prior)))
    return row["mean"], row["mean_error"]


def describe(draws: np.ndarray) -> dict[str, float]:
    """The mean and `QUANTILES` of successive draws, which may be correlated, with Monte Carlo errors."""
    draws = draws[~np.isnan(draws)]
    if not draws.size:
        return {"draws": 0}
    row = _mean(draws)
    for name, level in QUANTILES.items():
        # Interpolating would turn an infinite quantile, as Y has under a cut in tilt, into NaN.
        row[name] = float(np.quantile(draws, level, method="linear" if np.isfinite(draws).all() else "inverted_cdf"))
        row[f"{name}_error"] = quantile_error(draws, level)
    return row


def _mean(draws: np.ndarray) -> dict[str, float]:
    with np.errstate(all="ignore"):
        error = draws.std() / np.sqrt(np.fmin(ess_mean(draws), draws.size))
        if draws.dtype == bool:
            # No draw on one side does not make the other certain.
            error = max(error, 1 / draws.size)
        return {"draws": draws.size, "mean": float(draws.mean()), "mean_error": float(error)}
