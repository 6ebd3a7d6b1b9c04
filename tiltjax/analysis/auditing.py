"""How far the finite samples and injections limit a result, and what would cure it."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from tiltjax.analysis.information import InformationLost, information_lost
from tiltjax.analysis.matching import DRAWS, estimates_of, matched, refit, require_same_data
from tiltjax.borrowed_settings import borrowed_settings
from tiltjax.errors import TiltjaxError
from tiltjax.likelihood.cuts import CUTS, Cut, make_cut
from tiltjax.likelihood.estimate import Estimate
from tiltjax.likelihood.hierarchical import Likelihood
from tiltjax.parameters import by_element
from tiltjax.results import Result
from tiltjax.results.cut_effect import cut_effect
from tiltjax.results.summary import FEWEST_FOR_INTERVAL, LEVELS

ADVISED_BITS = 0.2
_COVERED = 0.95
_INFORMATION_DRAWS = 150


@dataclass(frozen=True, repr=False)
class Audit:
    """`sources` has a row for the injections and for each event, weakest first. `variance` is that of ln L.

    `cuts` says what share of the draws passes each cut, and `intervals` gives each parameter's median and 90% interval
    among those draws. They are the draws of the looser run, if there was one; `removed` is then the share of its
    posterior that this result's cut takes away, else NaN. `cure` holds the factors by which the data must grow for
    95% of this result's draws to have a variance below 1.
    """

    sources: pd.DataFrame
    variance: np.ndarray
    information: InformationLost
    cuts: pd.DataFrame
    intervals: pd.DataFrame
    removed: float
    cure: dict[str, float]
    findings: tuple[str, ...]

    def __str__(self) -> str:
        return "\n".join([*self.findings, "", self.sources.head(8).to_string(float_format="{:.3g}".format)])

    __repr__ = __str__


@borrowed_settings()
def audit(
    result: Result,
    likelihood: Likelihood,
    looser: Result | bool = False,
    draws: int = DRAWS,
    keep: str | Path | None = None,
) -> Audit:
    """Audit a result at up to `draws` of its draws.

    No reweighting shows what a cut removed. For that, give a `looser` run of the same model and data, or True to
    make one. A run made here is saved in the folder `keep`, and found there the next time.
    """
    likelihood = matched(result, likelihood)
    own_draws, estimate = estimates_of(result, likelihood, draws)
    if looser is True:
        looser = refit(
            result,
            likelihood.with_settings(cuts="variance", max_variance=_looser_variance(estimate, likelihood.cut)),
            keep,
        )
    widest_draws, widest = _looser_estimates(looser, likelihood, estimate) if looser else (own_draws, estimate)
    cuts = _cuts(likelihood)
    passing = {name: cut.passes(widest) for name, cut in cuts.items()}
    table = pd.DataFrame(
        {
            name: {"rule": cut.rule, "draws": int(passing[name].sum()), "share": passing[name].mean()}
            for name, cut in cuts.items()
        }
    ).T.rename_axis("cut")
    removed = 1 - float(likelihood.cut.passes(widest).mean()) if looser else math.nan
    cure, information = _cure(estimate), information_lost(likelihood, result.draws(_INFORMATION_DRAWS))
    sources = _sources(likelihood, estimate)
    findings = (
        *_cut_findings(result, looser, removed),
        _variance_finding(estimate, sources),
        _information_finding(information),
        _cure_finding(cure, likelihood.cut),
    )
    return Audit(
        sources, estimate.variance, information, table, _intervals(widest_draws, passing), removed, cure, findings
    )


def _cuts(likelihood: Likelihood) -> dict[str, Cut]:
    named = {name: likelihood.cut_named(name) for name in CUTS}
    return named if likelihood.cut in named.values() else {"this run's": likelihood.cut} | named


def _looser_variance(estimate: Estimate, cut: Cut) -> float:
    """The default limit of 4 if the run kept clear of it, else twice the run's own limit or what it reached."""
    reached = cut.max_variance or float(estimate.variance.max())
    return 4.0 if reached < 3.2 else float(math.ceil(2 * reached))


def _looser_estimates(looser: Result, likelihood: Likelihood, own: Estimate) -> tuple[dict[str, np.ndarray], Estimate]:
    require_same_data(looser, likelihood.events, likelihood.injections)
    looser.with_model(likelihood.model)
    settings = looser.attrs.get("likelihood_settings", {})
    cut = make_cut(settings.get("cuts", "variance"), likelihood.events, settings.get("max_variance"))
    if cut == likelihood.cut or cut.passes(own).mean() < 0.99:
        raise TiltjaxError(f"The run given as looser has the cut {cut.rule}, which is not looser than this result's.")
    draws = looser.draws(4000)
    return draws, likelihood.evaluate(draws)


def _intervals(draws: dict[str, np.ndarray], passing: dict[str, np.ndarray]) -> pd.DataFrame:
    rows = {
        (name, cut): np.quantile(values[kept], LEVELS) if kept.sum() >= FEWEST_FOR_INTERVAL else np.full(3, np.nan)
        for name, values in by_element(draws).items()
        for cut, kept in {"all draws": np.ones(len(values), bool), **passing}.items()
    }
    index = pd.MultiIndex.from_tuples(rows, names=["parameter", "cut"])
    return pd.DataFrame(list(rows.values()), index, ["median", "low", "high"])


def _sources(likelihood: Likelihood, estimate: Estimate) -> pd.DataFrame:
    variance = np.column_stack([estimate.selection_variance, estimate.event_variance])
    n_eff = np.column_stack([estimate.injection_n_eff, estimate.event_n_eff])
    counts = [round(event.independent_samples) for event in likelihood.events.values()]
    samples = np.array([len(likelihood.injections), *counts])
    table = {
        "samples": samples,
        "variance": variance.mean(axis=0),
        "share": variance.mean(axis=0) / estimate.variance.mean(),
        "n_eff_median": np.median(n_eff, axis=0),
        "n_eff_low": np.quantile(n_eff, 1 - _COVERED, axis=0),
        "samples_needed": np.ceil(samples * _cheapest_growth(variance, samples)).astype(int),
    }
    return pd.DataFrame(table, pd.Index(["injections", *likelihood.events], name="source")).sort_values(
        "variance", ascending=False
    )


def _cheapest_growth(variance: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """The factors, none below 1, that bring the variance under 1 with the fewest rows in all.

    Each term falls as 1 / rows, so rows are best spent in proportion to the root of the variance per row.
    """
    shape = np.sqrt(variance.mean(axis=0) / samples)
    for scale in np.geomspace(1, 1e6, 600) / shape.max():
        growth = np.maximum(scale * shape, 1.0)
        if np.quantile(variance @ (1 / growth), _COVERED) < 1:
            break
    return np.round(growth, 9)


def _cure(estimate: Estimate) -> dict[str, float]:
    def factor(growing: np.ndarray, fixed: np.ndarray | float) -> float:
        room = np.maximum(1 - fixed, 1e-300)
        needed = np.where(fixed < 1, growing / room, np.inf)
        return max(1.0, float(np.quantile(needed, _COVERED, method="inverted_cdf")))

    events, selection = estimate.event_variance.sum(axis=-1), estimate.selection_variance
    return {
        "both": factor(events + selection, 0.0),
        "samples": factor(events, selection),
        "injections": factor(selection, events),
    }


def _cut_findings(result: Result, looser: Result | bool, removed: float) -> list[str]:
    effect = cut_effect(result.sample_stats, result.attrs)
    if isinstance(looser, Result):
        doubt = "" if looser.converged else " That run did not converge."
        return [f"The cut removes {removed:.0%} of the posterior under {looser.attrs.get('cut_rule')}.{doubt}"]
    if effect and effect.shapes_result:
        return [
            f"The cut shapes this result, with {effect.close_share:.0%} of the draws close to a limit. Only a looser "
            "run can tell how much it removes: `tiltjax report --looser`, or looser=True."
        ]
    return []


def _variance_finding(estimate: Estimate, sources: pd.DataFrame) -> str:
    median, low, high = np.quantile(estimate.variance, LEVELS)
    weakest = ", ".join(f"{name} ({share:.0%})" for name, share in sources["share"].drop("injections").head(3).items())
    return (
        f"The variance of ln L is {median:.2f} [{low:.2f}, {high:.2f}], {sources.loc['injections', 'share']:.0%} of it "
        f"from the injections. The weakest events are {weakest}."
    )


def _information_finding(lost: InformationLost) -> str:
    side = "below" if lost.total < ADVISED_BITS else "above"
    return (
        f"Monte Carlo noise costs {lost.total:.2g} bits of information ({lost.precision:.2g} in precision, "
        f"{lost.accuracy:.2g} in accuracy), {side} the {ADVISED_BITS} to aim for."
    )


def _cure_finding(cure: dict[str, float], cut: Cut) -> str:
    if cure["both"] <= 1:
        return f"Over {_COVERED:.0%} of the draws have a variance below 1: the samples and injections suffice for them."
    ways = [f"{cure['both']:.1f} times the samples and the injections"]
    ways += [
        f"{cure[name]:.1f} times the {name} alone" for name in ("samples", "injections") if math.isfinite(cure[name])
    ]
    scaled = ' More samples do not relax "gwtc3-scaled" itself, whose limits grow with them.' * (
        cut.name == "gwtc3-scaled"
    )
    return (
        f"A variance below 1 for {_COVERED:.0%} of these draws takes {', or '.join(ways)}. Whatever the cut removed "
        f"needs more.{scaled}"
    )
