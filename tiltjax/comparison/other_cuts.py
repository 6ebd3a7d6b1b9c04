"""A model's evidence under the cuts that its run did not use."""

import math
from contextlib import suppress
from functools import partial

import numpy as np

from tiltjax.errors import TiltjaxError
from tiltjax.inference.evidence.integral import UNKNOWN, Integral
from tiltjax.inference.explore.exploration import explore
from tiltjax.inference.explore.proposal import Proposal
from tiltjax.inference.fit import Fit
from tiltjax.inference.run.context import Context
from tiltjax.inference.samplers.importance import importance_sample
from tiltjax.inference.sampling import with_good_surrogate
from tiltjax.likelihood.cuts import CUTS, Cut
from tiltjax.results.diagnostics import ess_mean

_ERROR = 0.1
_WIDENING = 1.1
# If fewer draws than this share lie so near the run's own cut, too little lies beyond it to matter.
_NEGLIGIBLE, _NEAR = 0.01, 0.5


def under_other_cuts(context: Context, fit: Fit, posterior: Proposal) -> dict[str, dict]:
    """ln Z under each named cut, or NaN where it is out of reach. `posterior` is a proposal for the run's own."""
    found = {}
    for name in CUTS:
        cut = context.likelihood.cut_named(name)
        # A run without an evidence of its own may lack a mode, and so may all that starts from it.
        integral = _from_draws(context, fit, cut) if fit.evidence.reliable else UNKNOWN
        integral = integral or _from_new_run(context.within(f"under {name}"), cut, posterior)
        integral = integral if integral.reliable else UNKNOWN
        found[name] = {"rule": cut.rule, "log_evidence": integral.log_value, "log_evidence_error": integral.error}
    return found


def _from_draws(context: Context, fit: Fit, cut: Cut) -> Integral | None:
    """The run's evidence times the share of its draws that pass, if all that passes this cut passes the run's own."""
    own = context.likelihood.cut
    if cut.rule == own.rule:
        return fit.evidence
    estimate = fit.estimate or context.estimate(fit.positions.reshape(-1, context.size))
    passes, margins = cut.passes(estimate), own.margins(estimate).min(-1)
    if not passes.any():
        return None
    is_tighter = (cut.max_variance or math.inf) < (own.max_variance or 0)
    if not is_tighter and np.mean(margins[passes] < _NEAR) > _NEGLIGIBLE:
        return None
    draws = np.nan_to_num(ess_mean(passes.reshape(fit.positions.shape[:2])), nan=len(passes))
    error = math.sqrt((1 / passes.mean() - 1) / draws)
    return fit.evidence.times(Integral(math.log(passes.mean()), error, "")) if error <= _ERROR else None


def _from_new_run(context: Context, cut: Cut, posterior: Proposal) -> Integral:
    with suppress(TiltjaxError):
        explored = explore(context, posterior.widened(_WIDENING), cut, rough=True)
        (integral, _), explored = with_good_surrogate(context, explored, partial(importance_sample, error=_ERROR))
        return UNKNOWN if explored.doubts else integral
    return UNKNOWN
