"""Events and injections reweighted by the inferred population, and the predictive check that compares them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from tiltjax.analysis.matching import matched
from tiltjax.analysis.quantities import columns_of, quantities_of, require_quantities, value_of
from tiltjax.columns import SPIN_COLUMNS, in_order
from tiltjax.errors import TiltjaxError
from tiltjax.likelihood.hierarchical import Likelihood
from tiltjax.likelihood.mc_covariance import row_shares_at
from tiltjax.likelihood.population import sample_weight
from tiltjax.likelihood.sample_sets import SampleSet
from tiltjax.models import Model
from tiltjax.models.factors import LACKING, SPINNING, absent
from tiltjax.results import Result

Columns = dict[str, np.ndarray]


@dataclass(frozen=True, repr=False)
class Catalogs:
    """For each of some posterior draws, an observed catalog and one of the same size that the population predicts.

    Each column has the shape (draw, catalog, event). A hole without spin has magnitude 0, and NaN for its tilt.
    `rows` are the draws' indices in the flattened posterior.
    """

    events: tuple[str, ...]
    rows: np.ndarray
    observed: dict[str, np.ndarray]
    predicted: dict[str, np.ndarray]
    predicts_spins: bool = True

    def event_samples(self) -> dict[str, pd.DataFrame]:
        """Each event's samples with the inferred population, in place of the sampling prior, as their prior."""
        values = {name: _value(name, self.observed) for name in quantities_of(self.observed)}
        return {
            event: pd.DataFrame({name: column[..., index].ravel() for name, column in values.items()})
            for index, event in enumerate(self.events)
        }

    def checkable(self) -> list[str]:
        """The quantities that both catalogs have for every binary."""
        return [
            name
            for name in quantities_of(self.observed)
            if (
                self.predicts_spins
                if set(columns_of(name)) & set(SPIN_COLUMNS)
                else not (name in self.observed and np.isnan(self.observed[name] + self.predicted[name]).any())
            )
        ]

    def sorted(self, quantity: str) -> tuple[np.ndarray, np.ndarray]:
        """The observed and the predicted values, each catalog in ascending order: shape (catalogs, event).

        In both, a black hole without spin counts with a random direction.
        """
        require_quantities([quantity], self.observed, "The model")
        if quantity not in self.checkable():
            raise TiltjaxError(f"{quantity} cannot be checked, because the selection ignores it.")
        observed, predicted = (_value(quantity, columns) for columns in (self.observed, self.predicted))
        pair = np.stack([observed, predicted]).reshape(2, -1, len(self.events))
        pair = np.sort(np.where(np.isnan(pair), np.random.default_rng(0).uniform(-1, 1, pair.shape), pair))
        return pair[0], pair[1]

    def check(self) -> pd.DataFrame:
        """How often a predicted catalog's statistic exceeds the observed one. Near 0 or 1, the model fits badly."""
        statistics = {"minimum": np.min, "median": np.median, "maximum": np.max, "spread": np.std}
        table = {}
        for quantity in self.checkable():
            observed, predicted = self.sorted(quantity)
            signs = {name: np.sign(of(predicted, axis=1) - of(observed, axis=1)) for name, of in statistics.items()}  # type: ignore[operator]
            table[quantity] = {name: (1 + sign.mean()) / 2 for name, sign in signs.items()}
        return pd.DataFrame.from_dict(table, orient="index").rename_axis("quantity")


def reweighted_catalogs(
    result: Result, likelihood: Likelihood, draws: int = 200, per_draw: int = 5, seed: int = 0
) -> Catalogs:
    """Resample every event, and the found injections, `per_draw` times under each of `draws` posterior draws."""
    likelihood = matched(result, likelihood)
    random, events, sets = np.random.default_rng(seed), likelihood.events, likelihood.sample_sets()
    by_owner = [[index for index, run in enumerate(sets) if run.owner == owner] for owner in range(len(events) + 1)]
    if (quadrature := sets[-1].quadrature) and quadrature.is_average:
        by_owner[-1] = by_owner[-1][-1:]
    counts = [per_draw] * len(events) + [per_draw * len(events)]
    picks = [
        [
            _pick([shares.sets[index] for index in own], count, random)
            for own, count in zip(by_owner, counts, strict=True)
        ]
        for shares in row_shares_at(likelihood, result.draws(draws))
    ]
    picked = [
        _picked_rows([sets[index] for index in own], np.array(rows))
        for own, rows in zip(by_owner, zip(*picks, strict=True), strict=True)
    ]
    of_events = {name: np.stack([rows[name] for rows in picked[:-1]], axis=-1) for name in picked[0]}
    of_injections = {name: values.reshape(-1, per_draw, len(events)) for name, values in picked[-1].items()}
    params = likelihood.free(result.draws(draws), np.asarray)
    observed, predicted = (_binaries(likelihood.model, rows, params, random) for rows in (of_events, of_injections))
    for name in predicted.keys() - likelihood.injections.columns:
        predicted[name] = np.full_like(predicted[name], np.nan)
    predicts_spins = likelihood.settings["selection_spins"] and "a_1" in likelihood.injections.columns
    return Catalogs(tuple(events), result.rows(draws), observed, predicted, predicts_spins)


def informed_samples(
    result: Result, likelihood: Likelihood, draws: int = 500, seed: int = 0
) -> dict[str, pd.DataFrame]:
    """Population-informed samples of each event, by name: four for each of `draws` posterior draws."""
    return reweighted_catalogs(result, likelihood, draws, 4, seed).event_samples()


def _pick(shares: Sequence[np.ndarray], count: int, random: np.random.Generator) -> np.ndarray:
    cdf = np.cumsum(np.concatenate(shares))
    return np.searchsorted(cdf, random.random(count) * cdf[-1], side="right")


def _picked_rows(sets: Sequence[SampleSet], picks: np.ndarray) -> Columns:
    return {name: np.concatenate([run.rows[name] for run in sets], dtype=float)[picks] for name in sets[0].rows}


def _binaries(model: Model, rows: Columns, params: Mapping[str, Any], random: np.random.Generator) -> Columns:
    """The model's columns of rows over (draw, catalog, event). A row that stands for several sectors gets one."""
    columns = {name: np.where(rows.get(absent(name), 0), np.nan, rows[name]) for name in in_order(model.over)}
    if model.sectors != (SPINNING,):
        with jax.enable_x64():
            cdf = np.asarray(_weights_by_sector(model, rows, params)).cumsum(axis=-1)
        chosen = np.sum(cdf < random.random(cdf.shape[:-1])[..., None] * cdf[..., -1:], axis=-1)
        for index, sector in enumerate(model.sectors):
            for name in LACKING[sector]:
                columns[name][chosen == index] = 0.0 if name in ("a_1", "a_2") else np.nan
    return columns


@partial(jax.jit, static_argnums=0)
def _weights_by_sector(model: Model, rows: Columns, params: Mapping[str, Any]) -> jax.Array:
    def at_row(row: Mapping[str, Any], params: Mapping[str, Any]) -> jax.Array:
        alone = [{name: row[name] for name in row if name == kept or name not in LACKING} for kept in model.sectors]
        return jnp.stack([sample_weight(model, each, params) for each in alone])

    return jax.vmap(jax.vmap(jax.vmap(at_row, (0, None)), (0, None)))(rows, params)


def _value(quantity: str, columns: Mapping[str, np.ndarray]) -> np.ndarray:
    if quantity in columns:
        return columns[quantity]
    with jax.enable_x64():
        return value_of(quantity, {name: np.nan_to_num(values) for name, values in columns.items()})
