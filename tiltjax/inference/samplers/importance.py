"""Importance sampling from the proposal that the exploration has fitted."""

from tiltjax.inference.evidence.integral import Integral
from tiltjax.inference.explore.exploration import Explored
from tiltjax.inference.fit import Fit, weighted_fit
from tiltjax.inference.reweighting import Reweighted, reweighted
from tiltjax.inference.run.context import Context
from tiltjax.inference.samplers.base import Sampler
from tiltjax.inference.samplers.nuts.sampler import Nuts
from tiltjax.inference.settings import Settings

# Draws of the surrogate are cheap, so they take the smaller part of the error.
_SURROGATE_PART = 0.6
_SURROGATE_DRAWS_PER_DRAW = 2.5


class Importance(Sampler):
    """It needs no gradient. If its weights fail their checks, NUTS takes over, and the options are for that case."""

    options = ("chains", "max_rhat", "max_draws", "max_tree_depth", "target_acceptance")

    def run(self, context: Context, explored: Explored, settings: Settings, evidence_error: float | None) -> Fit:
        error = evidence_error or self.evidence_error
        fit = importance_fit(context.within("importance"), explored, error, settings.min_weighted_ess)
        return fit or Nuts().run(context, explored, settings, evidence_error)


def importance_fit(context: Context, explored: Explored, error: float, min_ess: int) -> Fit | None:
    """A posterior and its evidence. None if they cannot be trusted, or fall short of `error` or `min_ess`."""
    evidence, draws = importance_sample(context, explored, error, min_ess)
    fit = draws and weighted_fit(context, "importance", draws, evidence, min_ess)
    return fit if fit and fit.converged and evidence.error <= error else None


def importance_sample(
    context: Context, explored: Explored, error: float, min_ess: int = 0
) -> tuple[Integral, Reweighted | None]:
    """The evidence on the full data and, unless the surrogate's has failed its checks, weighted draws."""
    integral, points = explored.integrate(context, _SURROGATE_PART * error, _SURROGATE_DRAWS_PER_DRAW * min_ess)
    if not integral.reliable:
        return integral, None
    rest = integral.error_left_of(error)
    draws = reweighted(context, explored, points.positions, points.log_weights, min_ess, rest)
    return integral.times(draws.ratio), draws
