"""Why no point of the prior gives a likelihood."""

import jax
import numpy as np

from tiltjax.errors import TiltjaxError
from tiltjax.inference.run.context import Context
from tiltjax.likelihood.cuts import Cut
from tiltjax.likelihood.hierarchical import Likelihood
from tiltjax.models.factors import SPINNING

_DRAWS_TO_EXAMINE = 64


def no_point_passes(context: Context, cut: Cut, positions: np.ndarray) -> TiltjaxError:
    """The error to raise, which names the event and factor, or the limit, at fault at the best positions found."""
    likelihood, nearest = context.likelihood, positions[:_DRAWS_TO_EXAMINE]
    estimate = context.estimate(nearest)
    estimate = estimate.at(np.argsort(-cut.margins(estimate).min(-1), kind="stable"))
    if not np.isfinite(estimate.log_likelihood).any():
        empty = np.isneginf(estimate.event_log_likelihood).mean(0)
        if empty.max() < np.mean(estimate.efficiency == 0):
            return TiltjaxError(f"No injection lies inside model {likelihood.model.name!r}. Widen its priors.")
        name = list(likelihood.events)[empty.argmax()]
        return TiltjaxError(
            f"{name} has no sample inside model {likelihood.model.name!r} at any point tried: "
            f"{_blame(likelihood, name, nearest)}. Widen the priors, or exclude the event."
        )
    if cut.max_variance is None:
        worst = cut.margins(estimate)[0].argmin()
        n_eff = np.append(estimate.injection_n_eff[0], estimate.event_n_eff[0])[worst]
        closest = f"the {cut.limits[worst]} is {n_eff:.3g} and needs {cut.min_n_eff[worst]:.3g}"
    else:
        parts = np.append(estimate.selection_variance[0], estimate.event_variance[0])
        largest = ("the injections", *likelihood.events)[parts.argmax()]
        closest = f"the variance is {estimate.variance[0]:.3g}, with {parts.max():.3g} from {largest}"
    return TiltjaxError(
        f'No point of the prior of {likelihood.model.name!r} passes the cut "{cut.name}" ({cut.rule}). At the best '
        f"found, {closest}. Use more samples or injections, or a looser cut."
    )


def _blame(likelihood: Likelihood, event: str, positions: np.ndarray) -> str:
    """Which factor is most often zero at all of the event's samples."""
    model, columns = likelihood.model, likelihood.events[event].columns
    params, zeros = model.prior.params_at(positions), {}
    with jax.enable_x64():
        for part in {model.part(column).over: model.part(column) for column in model.over}.values():
            if SPINNING in part.sectors:
                largest = jax.vmap(lambda point, part=part: part.density(columns, point).max())(params)
                zeros[part.name] = np.mean(largest == 0)
    if not zeros or max(zeros.values()) == 0:
        return "its factors are nowhere all above zero"
    return f"factor {max(zeros, key=zeros.__getitem__)!r} is zero there"
