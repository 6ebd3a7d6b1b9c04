"""Events and injections as the kernel's groups: one for each independent run of samples."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tiltjax.columns import DOMAINS, SPIN_COLUMNS
from tiltjax.data.catalog import Event, Events, Injections, Table
from tiltjax.data.repeats import first_copies, independent_samples
from tiltjax.data.zero_spin import checked_zero_spin
from tiltjax.kernel.tiles import WEIGHT
from tiltjax.likelihood.columns import left_out, sampling_density
from tiltjax.likelihood.selection.dependence import Selection, SpinDependence
from tiltjax.likelihood.selection.quadrature import Quadrature, make_quadrature
from tiltjax.likelihood.spin_prior import spins_of
from tiltjax.likelihood.stand_in import Widths, half_normal, stand_in
from tiltjax.models import Model
from tiltjax.models.factors import SPINNING, SPINS_IGNORED, absent

# Densities are about 1e-5, so this puts typical weights near 10, with room for their squares in float32.
_HEADROOM = 2.0**20


@dataclass(frozen=True, eq=False)
class SampleSet:
    """Rows whose weights, summed and times exp(`log_scale`), add to the mean weight of `owner`.

    Owners are the events in order, and then the injections. Beside the sample columns and the weight, `rows` has a
    column for each sector, which says how much of that sector's density a row stands for. The first copy of a repeated
    sample has the weight of all. `draws` is the number of independent draws, missed injections included.

    With smoothed selection, the last set holds the points of a `quadrature`, whose weights are not simply summed.
    """

    owner: int
    sector: str
    rows: Mapping[str, np.ndarray]
    draws: float
    log_scale: float
    quadrature: Quadrature | None = None


def make_sample_sets(
    model: Model, events: Events, injections: Injections, widths: Widths, selection: Selection
) -> list[SampleSet]:
    """The sets of each event in turn, and then those of the injections."""
    checked_zero_spin(dict(events), check_values=False)
    has_spins = any(column in model.over for column in SPIN_COLUMNS)
    smoothed = selection.dependence and make_quadrature(model, injections, selection.dependence)
    ignores_spins = smoothed[0].is_average if smoothed else has_spins and not selection.with_spins
    builder = _Builder(model, events, injections, widths, ignores_spins)
    sets = [each for owner, event in enumerate(events.values()) for each in builder.of_event(owner, event)]
    if ignores_spins:
        sets.append(builder.without_spins(selection.dependence))
    elif smoothed:
        sets += builder.of_zero_spin_campaigns()
    else:
        sets += [builder.of_injections(), *builder.of_zero_spin_campaigns()]
    return [*sets, builder.of_quadrature(*smoothed)] if smoothed else sets


@dataclass(frozen=True)
class _Builder:
    model: Model
    events: Events
    injections: Injections
    widths: Widths
    ignores_spins: bool

    def of_event(self, owner: int, event: Event) -> list[SampleSet]:
        shares = {sector: stand_in(event, sector, self.widths) for sector in self._stood_in_for(event)}
        runs = [(sector, run) for sector, run in event.zero_spin.items() if sector in self._sectors]
        return [
            self._of_table(owner, SPINNING, event.columns, {SPINNING: 1.0, **shares}),
            *(self._of_table(owner, kind, run.columns, {kind: 1.0}, 0, run.log_evidence_ratio) for kind, run in runs),
        ]

    def of_injections(self) -> SampleSet:
        columns, width = self.injections.columns, self.widths.injections
        shares = {sector: half_normal(columns, sector, width) for sector in self._stood_in_for(self.injections)}
        return self._of_campaign(SPINNING, self.injections, {SPINNING: 1.0, **shares})

    def of_zero_spin_campaigns(self) -> list[SampleSet]:
        campaigns = self.injections.zero_spin.items()
        return [self._of_campaign(kind, each, {kind: 1.0}) for kind, each in campaigns if kind in self._sectors]

    def without_spins(self, dependence: SpinDependence | None) -> SampleSet:
        """The injections weighted to the spins of the fit, or else to uniform magnitudes and isotropic tilts."""
        columns = self.injections.columns
        spans = {name: np.ptp(DOMAINS[name]) for name in SPIN_COLUMNS if name in columns}
        uniform = 1 / math.prod(spans.values())
        density = dependence.regression.spin_prior.density(spins_of(columns)) if dependence else uniform
        # `sampling_density` takes the spins that the model leaves out as uniform, which is undone here.
        left_out_volume = math.prod(span for name, span in spans.items() if name not in self.model.over)
        return self._of_campaign(SPINNING, self.injections, {SPINS_IGNORED: density * left_out_volume})

    def of_quadrature(self, quadrature: Quadrature, tables: list[Table]) -> SampleSet:
        parts = [self._rows(table, {sector: 1.0}) for sector, table in zip(quadrature.sectors, tables, strict=True)]
        prior = np.concatenate([sampling_density(table, self._uniform) for table in tables])
        generated, typical = self.injections.total_generated, _typical(prior[: len(quadrature.rows)])
        rows = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]} | {WEIGHT: typical / prior}
        draws = generated / len(self.injections) * independent_samples(self.injections.columns)
        return SampleSet(len(self.events), SPINNING, rows, draws, -math.log(typical * generated), quadrature)

    def _of_campaign(self, sector: str, campaign: Injections, shares: Mapping[str, Any]) -> SampleSet:
        log_time = math.log(campaign.analysis_time / self.injections.analysis_time)
        return self._of_table(len(self.events), sector, campaign.columns, shares, campaign.total_generated, log_time)

    def _of_table(
        self,
        owner: int,
        sector: str,
        table: Table,
        shares: Mapping[str, Any],
        generated: float = 0,
        log_factor: float = 0,
    ) -> SampleSet:
        prior = sampling_density(table, self._uniform)
        typical, count = _typical(prior), generated or len(prior)
        weights = typical / prior
        if (first := first_copies(table)) is not None:
            weights = np.bincount(first, weights, len(weights))
        draws = count if first is None else count / len(prior) * independent_samples(table)
        rows = self._rows(table, shares) | {WEIGHT: weights}
        return SampleSet(owner, sector, rows, draws, log_factor - math.log(typical * count))

    def _rows(self, table: Table, shares: Mapping[str, Any]) -> dict[str, np.ndarray]:
        # Where a table lacks a column, any harmless value will do, since what needs it does not count there.
        values = {name: table.get(name, harmless) for name, harmless in self._harmless.items()}
        kinds = (*self._sectors, *[SPINS_IGNORED] * self.ignores_spins)
        values |= {name: shares.get(name, np.float32(0)) for name in kinds}
        values |= {absent(name): np.float32(name not in table) for name in self._may_be_absent}
        return {name: np.broadcast_to(value, table["prior"].shape) for name, value in values.items()}

    def _stood_in_for(self, source: Event | Injections) -> list[str]:
        return [sector for sector in self._sectors if sector != SPINNING and sector not in source.zero_spin]

    @cached_property
    def _sectors(self) -> tuple[str, ...]:
        return self.model.sectors

    @cached_property
    def _uniform(self) -> Mapping[str, tuple[float, float]]:
        return left_out(self.model, self.events, self.injections)

    @cached_property
    def _harmless(self) -> dict[str, Any]:
        names, support = (*self.model.over, *self.model.given), self.model.support
        return {name: 0.5 if name in DOMAINS else np.mean(support.get(name, 0.5)) for name in names}

    @cached_property
    def _may_be_absent(self) -> list[str]:
        campaigns = (self.injections, *self.injections.zero_spin.values())
        own = [name for name in self.model.over if name not in DOMAINS]
        return [name for name in own if any(name not in each.columns for each in campaigns)]


def _typical(prior: np.ndarray) -> float:
    return float(np.median(prior[:: max(1, len(prior) // 1000)])) * _HEADROOM
