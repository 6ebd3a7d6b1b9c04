"""Nested sampling as a `Sampler`."""

from tiltjax.inference.explore.exploration import Explored
from tiltjax.inference.fit import Fit, weighted_fit
from tiltjax.inference.reweighting import reweighted
from tiltjax.inference.run.context import Context
from tiltjax.inference.samplers.base import Sampler
from tiltjax.inference.settings import Settings

# Of the error in ln Z, what falls to nested sampling and what to the reweighting.
_PARTS = 0.8, 0.6
_SURROGATE_DRAWS_PER_DRAW = 2


class Nested(Sampler):
    """jaxns, started from the fitted proposal. It gives ln Z whether or not that is asked for."""

    evidence_error = 0.07
    max_ess = 10**5

    def run(self, context: Context, explored: Explored, settings: Settings, evidence_error: float | None) -> Fit:
        # jaxns is slow to import, and NUTS seldom needs it.
        from tiltjax.inference.samplers.nested.runs import run_nested

        min_ess, (own, rest) = (
            settings.min_weighted_ess,
            [(evidence_error or self.evidence_error) * part for part in _PARTS],
        )
        positions, log_weights, evidence = run_nested(context, explored, _SURROGATE_DRAWS_PER_DRAW * min_ess, own)
        draws = reweighted(context.within("nested"), explored, positions, log_weights, min_ess, rest)
        return weighted_fit(context, "nested", draws, evidence.times(draws.ratio), min_ess)
