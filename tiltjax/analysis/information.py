"""The information that Monte Carlo noise takes from a posterior (Heinzel & Vitale 2025, arXiv:2509.07221)."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tiltjax.data import Event, Injections
from tiltjax.inference.likelihood import Likelihood, Weights
from tiltjax.models.factors import SPINNING


class InformationLost(NamedTuple):
    """In bits: `precision` from the noise of the posterior, and `accuracy` from its bias."""

    precision: float
    accuracy: float

    @property
    def total(self) -> float:
        return self.precision + self.accuracy


def weights_at(likelihood: Likelihood, draws: Mapping[str, np.ndarray]) -> Iterator[Weights]:
    """One draw at a time, since the weights of all would fill the memory."""
    names = likelihood.model.parameters
    for values in zip(*(draws[name] for name in names), strict=True):
        yield likelihood.weights(dict(zip(names, values, strict=True)))


def information_lost(likelihood: Likelihood, draws: Mapping[str, np.ndarray]) -> InformationLost:
    """From draws of the posterior, of which a hundred or two are enough."""
    count, events = len(draws[likelihood.model.parameters[0]]), len(likelihood.events)
    mean: dict[tuple[str | None, str], np.ndarray] = {}
    for weights in weights_at(likelihood, draws):
        for key, shares in _runs(weights).items():
            mean[key] = mean.get(key, 0.0) + shares / count
    variance, with_mean, bias = np.zeros((3, count))
    for draw, weights in enumerate(weights_at(likelihood, draws)):
        for (event, sector), shares in _runs(weights).items():
            size = _size(likelihood.injections if event is None else likelihood.events[event], sector)
            own, power = _covariance(shares, shares, size), events**2 if event is None else 1
            variance[draw] += power * own
            with_mean[draw] += power * _covariance(shares, mean[event, sector], size)
            bias[draw] += events * (events + 1) / 2 * own if event is None else 0.0
    per_bit = 2 * np.log(2)
    return InformationLost(float(np.mean(variance - with_mean) / per_bit), float(np.var(with_mean - bias) / per_bit))


def _runs(weights: Weights) -> dict[tuple[str | None, str], np.ndarray]:
    owners: dict[str | None, dict[str, np.ndarray]] = {None: weights.injections}
    owners.update(weights.events)
    return {(owner, sector): shares for owner, runs in owners.items() for sector, shares in runs.items()}


def _size(source: Event | Injections, sector: str) -> float:
    if isinstance(source, Injections):
        return (source if sector == SPINNING else source.zero_spin[sector]).total_generated
    return len((source if sector == SPINNING else source.zero_spin[sector]).columns["prior"])


def _covariance(first: np.ndarray, second: np.ndarray, size: float) -> float:
    """What one independent run adds to the covariance of the logs of two Monte Carlo means."""
    return (size * np.einsum("i,i", first, second) - first.sum() * second.sum()) / max(size - 1, 1)
