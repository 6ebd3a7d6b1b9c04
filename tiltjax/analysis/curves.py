"""Population predictive distributions, as densities and as merger rates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tiltjax.analysis.components import TILTS
from tiltjax.analysis.marginals import Marginal
from tiltjax.analysis.population import Population, Source, as_population
from tiltjax.analysis.quantities import range_of
from tiltjax.cosmology import PLANCK15
from tiltjax.errors import TiltjaxError
from tiltjax.models import Model

REFERENCE_REDSHIFT = 0.2
_NEARLY_LOCAL = 1e-6


@dataclass(frozen=True, repr=False)
class Curves:
    """A function of `quantity` for each posterior draw: `draws` has the shape (draw, len(x)), as has `prior_draws`.

    Distributions are averages over the bins between `edges`. `zero_spin` is, for each draw, the share (or the rate)
    of binaries in a spike at zero, which the curve leaves out. `kind` is "density", "rate" or a parameter's name.
    """

    quantity: str
    kind: str
    x: np.ndarray
    draws: np.ndarray
    prior_draws: np.ndarray | None = None
    edges: np.ndarray | None = None
    zero_spin: np.ndarray | None = None
    redshift: float | None = None

    def __repr__(self) -> str:
        return f"<Curves: {self.kind} against {self.quantity}, {len(self.draws)} draws at {len(self.x)} points>"

    @property
    def mean(self) -> np.ndarray:
        """The population predictive distribution proper (Tong et al. 2022, Eq. 5)."""
        return _possible(self.draws).mean(axis=0)

    @property
    def median(self) -> np.ndarray:
        return np.median(_possible(self.draws), axis=0)

    def band(self, credibility: float = 0.9, prior: bool = False) -> np.ndarray:
        """The lower and upper edge of the symmetric credible band, of shape (2, len(x))."""
        draws = self.prior_draws if prior else self.draws
        if draws is None:
            raise TiltjaxError(
                "These curves have no prior band: it was not asked for, or they are rates, whose prior is improper."
            )
        return np.quantile(_possible(draws), [(1 - credibility) / 2, (1 + credibility) / 2], axis=0)

    def spike(self) -> "Curves":
        """`zero_spin` as curves of one point, for its mean, median and band."""
        weights = np.zeros(len(self.draws)) if self.zero_spin is None else self.zero_spin
        return Curves(self.quantity, self.kind, np.zeros(1), weights[:, None], redshift=self.redshift)

    def table(self) -> pd.DataFrame:
        """Mean, median and 90% bands, a row for each point."""
        columns = {"mean": self.mean, "median": self.median} | dict(zip(("low", "high"), self.band(), strict=True))
        if self.prior_draws is not None:
            columns |= dict(zip(("prior_low", "prior_high"), self.band(prior=True), strict=True))
        return pd.DataFrame(columns, index=pd.Index(self.x, name=self.quantity))


def _possible(draws: np.ndarray) -> np.ndarray:
    """Without the draws in whose population the given values never occur."""
    kept = draws[~np.isnan(draws).any(axis=1)]
    if not len(kept):
        raise TiltjaxError("No draw has any binaries with the given values.")
    return kept


def predictive(source: Source, quantity: str, given: Mapping[str, float] | None = None, prior: bool = True) -> Curves:
    """The density of a column, "mass_2", "chi_eff" or "chi_p", marginalised over all columns but those `given`.

    Tilts are those of the holes that spin. For magnitudes and effective spins, the curve and `zero_spin` sum to 1.
    """
    population = as_population(source)
    marginal = population.marginal(quantity, given)
    edges = marginal.bin_edges
    prior_draws = _density(population.marginal(quantity, given, prior=True), quantity) if prior else None
    draws, spike = _density(marginal, quantity), _spike(marginal, quantity)
    return Curves(quantity, "density", (edges[1:] + edges[:-1]) / 2, draws, prior_draws, edges, spike)


def _spike(marginal: Marginal, quantity: str, scale: np.ndarray | float = 1.0) -> np.ndarray | None:
    return scale * marginal.zero_spin if np.nansum(marginal.zero_spin) > 0 and quantity not in TILTS else None


def _density(marginal: Marginal, quantity: str) -> np.ndarray:
    density = marginal.binned(marginal.bin_edges) / np.diff(marginal.bin_edges)
    return density / np.maximum(1 - marginal.zero_spin[:, None], 1e-300) if quantity in TILTS else density


def differential_rate(source: Source, quantity: str, redshift: float = REFERENCE_REDSHIFT) -> Curves:
    """dR/d(quantity) at one redshift, in Gpc^-3 yr^-1 per unit of the quantity. For "redshift", R(z) itself."""
    population = as_population(source)
    if quantity == "redshift":
        grid = np.linspace(*range_of("redshift", population.model), 101)
        return Curves(quantity, "rate", grid, merger_rate(population, grid)[population.rows])
    rate = merger_rate(population, redshift)[population.rows]
    evolves = any("redshift" in factor.given for factor in population.model.factors)
    marginal = population.marginal(quantity, {"redshift": max(redshift, _NEARLY_LOCAL)} if evolves else None)
    edges = marginal.bin_edges
    spike = _spike(marginal, quantity, rate)
    draws = rate[:, None] * marginal.binned(edges) / np.diff(edges)
    return Curves(quantity, "rate", (edges[1:] + edges[:-1]) / 2, draws, None, edges, spike, redshift)


def has_rate(source: Source) -> bool:
    return "rate" in (source.result if isinstance(source, Population) else source).posterior


def merger_rate(source: Source, redshift: ArrayLike = REFERENCE_REDSHIFT) -> np.ndarray:
    """R(z) in Gpc^-3 yr^-1 for every posterior draw: the shape is (draw, *redshift's shape)."""
    population = as_population(source)
    if not has_rate(population):
        raise TiltjaxError("This result has no merger rate. Build the model's redshifts with tj.models.rate_history.")
    low, high = range_of("redshift", population.model)
    if not np.all((np.asarray(redshift) >= low) & (np.asarray(redshift) <= high)):
        raise TiltjaxError(f"The model covers redshifts from {low:g} to {high:g}, so it has no rate at {redshift!s}.")
    z = np.maximum(np.asarray(redshift, float), _NEARLY_LOCAL)
    with jax.enable_x64():
        mergers = np.asarray(_mergers_per_redshift(population.model)(population.posterior, z))
    return mergers * (1 + z) / PLANCK15.dvc_dz(z)


@lru_cache(maxsize=32)
def _mergers_per_redshift(model: Model) -> Callable[..., Any]:
    part = model.part("redshift")

    def at_draw(params: Mapping[str, Any], redshift: Any) -> Any:
        return params["rate"] * part.volume(params) * part.density({"redshift": redshift}, params)

    return jax.jit(jax.vmap(at_draw, (0, None)))


def parameter_curves(
    source: Source,
    function: Callable[[np.ndarray, Mapping[str, np.ndarray]], Any],
    name: str,
    quantity: str,
    x: ArrayLike,
) -> Curves:
    """How a correlated model's parameter `name` varies with `quantity`, from its formula `function(x, params)`."""
    population, grid = as_population(source), np.asarray(x, float)

    def curves(prior: bool) -> np.ndarray:
        return np.asarray(function(grid, {key: value[:, None] for key, value in population.thinned(prior).items()}))

    return Curves(quantity, name, grid, curves(prior=False), curves(prior=True))
