"""What every method makes of a likelihood, and the `Result` that is built from it."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from tiltjax.data import fingerprint
from tiltjax.inference.evidence.integral import UNKNOWN, Integral
from tiltjax.inference.reweighting import Reweighted
from tiltjax.inference.run.context import Context
from tiltjax.inference.settings import Settings
from tiltjax.likelihood.estimate import Estimate
from tiltjax.likelihood.hierarchical import Likelihood
from tiltjax.likelihood.verification import POINTS
from tiltjax.likelihood.zero_spin import route_of, width_record
from tiltjax.results import Result
from tiltjax.results.model_record import record_of
from tiltjax.results.result import by_event
from tiltjax.results.settings import unused_settings
from tiltjax.weights import effective_size, resampled


@dataclass(frozen=True)
class Fit:
    """`positions` are equally weighted, over (chain, draw). `prior_share` is that which passes the cut.

    R-hat is reported only for `markov_chains`. `estimate` is the full data's at the positions, one chain after
    another, if the sampler has it.
    """

    method: str
    positions: np.ndarray
    converged: bool
    evidence: Integral = UNKNOWN
    prior_share: Integral = UNKNOWN
    sampler_stats: Mapping[str, np.ndarray] = field(default_factory=dict)
    messages: tuple[str, ...] = ()
    markov_chains: bool = False
    estimate: Estimate | None = None
    attrs: Mapping[str, Any] = field(default_factory=dict)


def weighted_fit(context: Context, method: str, draws: Reweighted, evidence: Integral, min_ess: int) -> Fit:
    """One chain of equally weighted draws, twice as many as their effective sample size."""
    random, size = context.random("resampling"), effective_size(draws.log_weights)
    order = random.permutation(len(draws.positions))
    rows = order[resampled(draws.log_weights[order], math.ceil(2 * size), random)]
    converged = evidence.reliable and size >= min_ess
    return Fit(method, draws.positions[rows][None], converged, evidence, estimate=draws.estimate.at(rows))


def make_result(context: Context, fit: Fit, settings: Settings) -> Result:
    """`settings` are as the user gave them, so that a refit can repeat them on another machine."""
    context.progress.update("finishing")
    likelihood, cut = context.likelihood, context.likelihood.cut
    params, shape = likelihood.model.prior.params_at(fit.positions), fit.positions.shape[:2]
    estimate = fit.estimate or context.estimate(fit.positions.reshape(-1, context.size))
    estimate = estimate.at(np.arange(math.prod(shape)).reshape(shape))
    rates = likelihood.draw_rates(params, context.seed, estimate.efficiency)
    margins = cut.margins(estimate)
    stats = {"n_steps": np.zeros(shape, int), "diverging": np.zeros(shape, bool), **fit.sampler_stats}
    for name in ("log_likelihood", "variance", "selection_variance", "injection_n_eff", "efficiency"):
        stats[name] = getattr(estimate, name)
    stats |= {"min_event_n_eff": estimate.event_n_eff.min(-1)}
    stats |= {"cut_margin": margins.min(-1), "nearest_limit": margins.argmin(-1)}
    zero_spin, zero_spin_messages = width_record(likelihood, params, estimate)
    imprecise = _precision_messages(likelihood, fit.positions, estimate)
    attrs = {
        "method": fit.method,
        "markov_chains": fit.markov_chains,
        "seed": context.seed,
        "sampler_settings": asdict(settings),
        "converged": fit.converged and not imprecise,
        "messages": [*fit.messages, *imprecise, *zero_spin_messages, *likelihood.messages],
        "cuts": cut.name,
        "cut_rule": cut.rule,
        "limits": list(cut.limits),
        "likelihood_settings": likelihood.settings,
        "events": list(likelihood.events),
        "fingerprint": fingerprint(likelihood.events, likelihood.injections),
        **_repeats(likelihood),
        "device": str(likelihood.schedule.placement),
        "precision": likelihood.precision,
        **_evidence_attrs(fit.evidence, fit.prior_share),
        **zero_spin,
        **fit.attrs,
    }
    pointwise = by_event(
        estimate.event_log_likelihood - np.log(estimate.efficiency)[..., None], list(likelihood.events)
    )
    return Result(params | ({} if rates is None else {"rate": rates}), stats, attrs, likelihood.model, pointwise)


def _precision_messages(likelihood: Likelihood, positions: np.ndarray, estimate: Estimate) -> list[str]:
    """The check over the prior may have missed a narrow posterior, so it is repeated at the draws."""
    flat = positions.reshape(-1, positions.shape[-1])
    rows = np.arange(POINTS) * len(flat) // POINTS
    events, efficiency = estimate.event_log_likelihood.reshape(len(flat), -1), estimate.efficiency.ravel()
    faults = likelihood.verifier.at(flat[rows], np.column_stack([events[rows], np.log(efficiency[rows])]))
    if not faults.in_values:
        return []
    worst = [*likelihood.events, "the injections"][faults.values.sum(axis=0).argmax()]
    cure = 'Run again with precision = "float64".' if likelihood.precision == "float32" else "Check the model there."
    return [f"In {likelihood.precision}, the likelihood of {worst} is not accurate over this posterior. {cure}"]


def identity(likelihood: Likelihood, **sampler: Any) -> dict[str, Any]:
    """All that must be the same for two runs to be one."""
    record = record_of(likelihood.model)
    unused = unused_settings(route_of(likelihood))
    return {
        "data": fingerprint(likelihood.events, likelihood.injections),
        **_repeats(likelihood),
        "model": record["factors"],
        "priors": [record["priors"], record["fixed"], list(likelihood.model.parameters)],
        "model values": _model_values(likelihood),
        **{name: value for name, value in likelihood.settings.items() if name not in unused},
        **sampler,
    }


def _repeats(likelihood: Likelihood) -> dict[str, int]:
    """Recorded where repeated samples change the cut, so that no such run is mixed with one that counted them all."""
    events = likelihood.events.values()
    matter = any(event.independent_samples < 0.95 * len(event) for event in events)
    return {"independent_samples": round(sum(event.independent_samples for event in events))} if matter else {}


def _model_values(likelihood: Likelihood) -> list[float]:
    """A few values of ln L, by which a change to a user's code shows."""
    positions = np.random.default_rng(0).standard_normal((32, likelihood.model.prior.size))
    events = likelihood.evaluate(likelihood.model.prior.params_at(positions)).event_log_likelihood
    return np.maximum(events, -60).mean(-1).tolist()


def _evidence_attrs(evidence: Integral, share: Integral) -> dict[str, Any]:
    evidence, share = (integral if integral.reliable else UNKNOWN for integral in (evidence, share))
    log_share = min(share.log_value, 0.0)
    return {
        "log_evidence": evidence.log_value,
        "log_evidence_error": evidence.error,
        "log_evidence_method": evidence.method,
        "prior_share": math.exp(log_share),
        "log_prior_share_error": share.error,
        "log_evidence_renormalised": evidence.log_value - log_share,
        "log_evidence_renormalised_error": math.hypot(evidence.error, share.error),
    }
