"""Fitting a model from what the run of another has learnt, by importance sampling alone."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from tiltjax.errors import TiltjaxError
from tiltjax.inference.evidence.prior_share import prior_share
from tiltjax.inference.explore.exploration import explore
from tiltjax.inference.fit import Fit
from tiltjax.inference.run.context import Context
from tiltjax.inference.samplers.importance import importance_fit
from tiltjax.inference.sampling import Proposals, with_good_surrogate
from tiltjax.models import Model
from tiltjax.results.model_record import record_of

# Another model's posterior may lie to one side of the reference's.
_WIDENING = 1.2


class WarmStart(NamedTuple):
    """Proposals for a model, of whose parameters `unknown` start from their prior."""

    proposals: Proposals
    unknown: int


def carry_over(proposals: Proposals, source: Model, model: Model) -> WarmStart:
    """Parameters keep their fit where their whole factor is the same in both models. The rest start from the prior."""

    def describe(part: Model) -> dict:
        return record_of(part.named("part"))

    shared = [column for column in model.over if column in source.over]
    same = [model.part(column) for column in shared if describe(model.part(column)) == describe(source.part(column))]
    places = {label: index for index, label in enumerate(source.prior.labels)}
    kept = {name for part in same for name in part.parameters}
    sources = [places[label] if {label, label.rpartition("[")[0]} & kept else None for label in model.prior.labels]
    carried = Proposals(*(proposal.widened(_WIDENING).carried_over(sources) for proposal in proposals))
    return WarmStart(carried, sources.count(None))


def shared_run(context: Context, start: WarmStart, error: float, min_ess: int) -> tuple[Fit, Proposals] | None:
    """None if the result cannot be trusted, or falls short of `error`."""
    try:
        explored = explore(context, start.proposals.posterior, unknown=start.unknown)
    except TiltjaxError:
        return None  # the full run starts from the prior, and raises this again if it stands
    fit, explored = with_good_surrogate(context, explored, partial(importance_fit, error=error, min_ess=min_ess))
    if fit is None or explored.doubts:
        return None
    share, inside_cut = prior_share(context, error, start.proposals.inside_cut)
    return replace(fit, prior_share=share), Proposals(inside_cut, explored.proposal)
