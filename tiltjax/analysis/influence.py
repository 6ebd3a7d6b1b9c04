"""The posterior without each event in turn, from one run."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from tiltjax.analysis import matching
from tiltjax.data import Events
from tiltjax.data.names import select
from tiltjax.errors import TiltjaxError
from tiltjax.likelihood.cuts import Cut
from tiltjax.likelihood.estimate import Estimate
from tiltjax.likelihood.hierarchical import Likelihood
from tiltjax.models.names import unknown_parameter
from tiltjax.parameters import by_element
from tiltjax.results import Result
from tiltjax.results.cut_effect import CLOSE_RATIO, SHAPING_SHARE
from tiltjax.results.diagnostics import RELIABLE_PARETO_K, pareto_smooth
from tiltjax.results.summary import LEVELS
from tiltjax.weights import kish_size

_FEWEST_EFFECTIVE = 50


@dataclass(frozen=True, repr=False)
class LeaveOneOut:
    """`events` has, for each event: `pareto_k`; `effective_draws`; `cut_share`, the share of draws at a limit that
    this event sets; whether the row is `reliable` or comes from a `refit`; and `log_evidence_change`, which is ln Z
    without it minus ln Z with it.

    `intervals` has each parameter's median and 90% interval without each event, and `shifts` the change in its mean,
    in standard deviations of the full posterior. `refits` holds the new runs.
    """

    events: pd.DataFrame
    shifts: pd.DataFrame
    intervals: pd.DataFrame
    refits: dict[str, Result]
    fingerprint: str | None = None
    cut_rule: str | None = None

    def drivers(self, parameter: str, count: int = 5) -> pd.DataFrame:
        """The events whose removal moves a parameter most."""
        if parameter not in self.shifts:
            raise unknown_parameter(parameter, self.shifts.columns)
        table = self.intervals.xs(parameter, level="parameter").assign(shift=self.shifts[parameter])
        return table.join(self.events["reliable"]).sort_values("shift", key=abs, ascending=False).head(count)

    def table(self) -> pd.DataFrame:
        """Each event with the parameter that it moves most, the most influential event first."""
        moved = self.shifts.abs().idxmax(axis=1)
        shift = [self.shifts.loc[event, parameter] for event, parameter in moved.items()]
        table = pd.DataFrame({"moves_most": moved, "shift": shift}).join(self.events)
        return table.sort_values("shift", key=abs, ascending=False)

    def __str__(self) -> str:
        return self.table().head(10).to_string(float_format="{:.2f}".format)

    __repr__ = __str__


def leave_one_out(
    result: Result,
    likelihood: Likelihood,
    refit: bool | str | Collection[str] = True,
    draws: int = matching.DRAWS,
    keep: str | Path | None = None,
) -> LeaveOneOut:
    """Reweight up to `draws` draws by efficiency / event likelihood, with Pareto smoothing, for every event.

    That is unreliable where Pareto k exceeds 0.7, where few draws carry the weight, and where the event itself holds
    the posterior against the cut. Such events get a run of their own unless `refit` is false; or `refit` names events.
    Those runs are saved in the folder `keep`, and found there the next time.
    """
    if len(likelihood.events) < 2:
        raise TiltjaxError("Leaving one event out needs at least two.")
    named = [] if isinstance(refit, bool) else select(likelihood.events, refit, None)
    likelihood = matching.matched(result, likelihood)
    posterior, estimate = matching.estimates_of(result, likelihood, draws)
    posterior = by_element(posterior)
    without = _with_one_detection_fewer(posterior, len(likelihood.events))
    rows, distributions, refits = {}, {}, {}
    for index, event in enumerate(likelihood.events):
        rows[event], weights = _reweight(estimate, index, likelihood.cut)
        distributions[event] = without, weights
        if event in named or (refit is True and not rows[event]["reliable"]):
            others = {name: samples for name, samples in likelihood.events.items() if name != event}
            catalog = Events(others, likelihood.events.far_threshold)
            fewer = likelihood.with_settings(events=catalog, selection=likelihood.selection)
            refits[event] = again = matching.refit(result, fewer, keep)
            distributions[event] = by_element(again.draws()), np.full(again.size, 1 / again.size)
            change = again.log_evidence - result.log_evidence
            rows[event] |= {"reliable": again.converged, "refit": True, "log_evidence_change": change}
    shifts = {
        event: {name: (weights @ values[name] - full.mean()) / (full.std() or 1.0) for name, full in posterior.items()}
        for event, (values, weights) in distributions.items()
    }
    intervals = {
        (event, name): np.quantile(values[name], LEVELS, weights=weights, method="inverted_cdf")
        for event, (values, weights) in distributions.items()
        for name in posterior
    }
    index = pd.MultiIndex.from_tuples(intervals, names=["event", "parameter"])
    return LeaveOneOut(
        pd.DataFrame.from_dict(rows, orient="index").rename_axis("event"),
        pd.DataFrame.from_dict(shifts, orient="index").rename_axis("event"),
        pd.DataFrame(list(intervals.values()), index, ["median", "low", "high"]),
        refits,
        result.attrs.get("fingerprint"),
        likelihood.cut.rule,
    )


def bayes_factor_shifts(model: LeaveOneOut, reference: LeaveOneOut) -> pd.DataFrame:
    """How ln(Z of the model / Z of the reference) changes without each event, largest change first."""
    if (model.fingerprint, model.cut_rule) != (reference.fingerprint, reference.cut_rule):
        raise TiltjaxError("These results come from different data or cuts, so they have no Bayes factor.")
    change = model.events["log_evidence_change"] - reference.events["log_evidence_change"]
    reliable = model.events["reliable"] & reference.events["reliable"]
    return pd.DataFrame({"shift": change, "reliable": reliable}).sort_values("shift", key=abs, ascending=False)


def _reweight(estimate: Estimate, index: int, cut: Cut) -> tuple[dict[str, float | bool], np.ndarray]:
    log_ratio = np.log(estimate.efficiency) - estimate.event_log_likelihood[:, index]
    log_weights, shape = pareto_smooth(log_ratio)
    weights = np.exp(log_weights)
    effective, cut_share = kish_size(weights), weights @ _held_by(estimate, index, cut)
    row = {"pareto_k": shape, "effective_draws": effective, "cut_share": cut_share}
    row["reliable"] = bool(shape < RELIABLE_PARETO_K and effective >= _FEWEST_EFFECTIVE and cut_share < SHAPING_SHARE)
    return row | {"refit": False, "log_evidence_change": -logsumexp(log_weights - log_ratio)}, weights


def _held_by(estimate: Estimate, index: int, cut: Cut) -> np.ndarray:
    """The draws that are close to a limit which would recede without this event. Pareto k cannot see past those."""
    close = cut.margins(estimate) < np.log(CLOSE_RATIO)
    if cut.max_variance is None:
        return close[:, 1 + index]
    return close[:, 0] & (estimate.event_variance[:, index] > (1 - 1 / CLOSE_RATIO) * cut.max_variance)


def _with_one_detection_fewer(posterior: dict[str, np.ndarray], count: int) -> dict[str, np.ndarray]:
    """The rate is Gamma(N) / VT, and a Gamma(N) variable times a Beta(N - 1, 1) one is Gamma(N - 1)."""
    if "rate" not in posterior:
        return posterior
    return posterior | {"rate": posterior["rate"] * np.random.default_rng(0).beta(count - 1, 1, len(posterior["rate"]))}
