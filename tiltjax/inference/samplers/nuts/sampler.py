"""NUTS as a `Sampler`: chains, and then the evidence from their draws."""

import numpy as np

from tiltjax.inference.evidence.bridge import bridge_evidence
from tiltjax.inference.evidence.integral import UNKNOWN, Integral
from tiltjax.inference.explore.exploration import Explored
from tiltjax.inference.explore.proposal import Proposal
from tiltjax.inference.fit import Fit
from tiltjax.inference.reweighting import reweighted
from tiltjax.inference.run.context import Context, Points
from tiltjax.inference.samplers.base import Sampler
from tiltjax.inference.samplers.nested.sampler import Nested
from tiltjax.inference.samplers.nuts.chains import Sampled, run_chains
from tiltjax.inference.samplers.nuts.rounds import compile_rounds
from tiltjax.inference.samplers.nuts.warm_up import first_chains, warm_up
from tiltjax.inference.settings import Settings
from tiltjax.likelihood.subsample.choice import placeholder
from tiltjax.likelihood.subsample.surrogate import SoftCut, Surrogate

_RECORDED = ("n_steps", "step_size", "energy", "jumped")
# The most that the reweighting may take of the error in ln Z.
_REWEIGHTING_PART = 0.85


class Nuts(Sampler):
    """BlackJAX's NUTS, with an independence move after each transition."""

    options = ("chains", "max_rhat", "max_draws", "max_tree_depth", "target_acceptance", "start", "explore")

    def prepare(self, context: Context, settings: Settings) -> None:
        surrogate = Surrogate(placeholder(context.likelihood.estimator), SoftCut.of(context.likelihood.cut))
        prior = Proposal.prior(context.size)
        particles = prior.draw(context.random("compiling"), 2)[None]
        compile_rounds(settings, first_chains(context, Explored(surrogate, prior, particles), settings))

    def run(self, context: Context, explored: Explored, settings: Settings, evidence_error: float | None) -> Fit:
        sampled = run_chains(context, explored, warm_up(context, explored, settings), settings)
        trace, exact, messages, evidence = sampled.trace, sampled.exact, sampled.messages, UNKNOWN
        if evidence_error is not None:
            # A run that resumes with a higher max_draws must not take these steps for its own.
            evidence = _evidence(
                context.within(f"after {trace.n_steps.shape[1]} draws"), explored, sampled, evidence_error
            )
            if not evidence.reliable:
                messages = [*messages, "There is no ln Z, because no estimate of it passed its reliability check."]
        stats = {name: exact.take(getattr(trace, name)) for name in _RECORDED}
        # A draw answers for all the transitions since the one before it.
        divergences = np.diff(exact.take(np.cumsum(trace.diverging, 1)), prepend=0)
        return Fit(
            "nuts",
            exact.take(trace.position),
            sampled.converged,
            evidence,
            sampler_stats=stats | {"diverging": divergences > 0},
            messages=tuple(messages),
            markov_chains=True,
            estimate=exact.estimate,
            attrs={"transitions": trace.diverging.size, "divergences": int(trace.diverging.sum())},
        )


def _evidence(context: Context, explored: Explored, sampled: Sampled, error: float) -> Integral:
    """The cheapest estimate for the surrogate that passes its check, times the ratio from reweighting."""
    rounds, ratio, evidence = sampled.latest, sampled.exact.ratio, UNKNOWN
    offered = Points.join([each.offered for each in rounds])
    if ratio.error > (goal := _REWEIGHTING_PART * error):
        # The jumps' weighted draws are there already, and cost far less than longer chains would.
        rest = (goal**-2 - ratio.error**-2) ** -0.5
        ratio = ratio.averaged_with(
            reweighted(context, explored, offered.positions, offered.log_weights, 0, rest).ratio
        )
    error = ratio.error_left_of(error)
    if sampled.converged:
        draws, log_density = [
            np.concatenate([getattr(each.trace, name) for each in rounds], 1) for name in ("moved", "log_density")
        ]
        evidence = bridge_evidence(
            context, explored.surrogate, draws, log_density, rounds[-1].chains.proposal, offered, error
        )
    if not evidence.reliable:
        evidence = explored.integrate(context, error).integral
    if not evidence.reliable and sampled.converged:
        # jaxns is slow to import, and NUTS seldom needs it.
        from tiltjax.inference.samplers.nested.runs import run_nested

        evidence = run_nested(context, explored, 1, max(error, Nested.evidence_error))[2]
    return evidence.times(ratio)
