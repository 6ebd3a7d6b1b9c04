"""The maximum of the likelihood inside the prior and the cut."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from tiltjax.borrowed_settings import borrowed_settings
from tiltjax.errors import TiltjaxError
from tiltjax.inference.optimize.local_search import LocalSearch, unit_points
from tiltjax.inference.optimize.special_cases import guesses
from tiltjax.inference.run.context import Context
from tiltjax.likelihood.hierarchical import Likelihood
from tiltjax.models import Model
from tiltjax.parameters import one_point
from tiltjax.results import Result

_MOST_STARTS = 6
_VALUES_FOR_STARTS = 1500
_STEPS, _POLISHING_STEPS = 30, 15
_SCANS = 3
_GUESSES, _LEAST_GUESSES = 192, 12  # in all, and for each model
_MOST_SEARCHES = 2
_DRAWS = 500
# Two models' values of ln L for one population agree this well.
_ROUNDING = 1e-3
# A smaller gain is not worth another round of lifting.
_LEAST_GAIN = 0.01


class Best(NamedTuple):
    """The free parameters at the maximum, and ln L there."""

    params: dict[str, Any]
    log_likelihood: float


class _Peak(NamedTuple):
    point: np.ndarray
    height: float


@borrowed_settings()
def maximum_likelihood(likelihood: Likelihood, result: Result, seed: int = 0) -> Best:
    """The maximum of ln L inside the prior and the cut, searched for from the draws of `result`."""
    if not (isinstance(likelihood, Likelihood) and isinstance(result, Result)):
        raise TiltjaxError("maximum_likelihood takes a tj.Likelihood, and then the result of tj.sample for it.")
    model, context = likelihood.model, Context(likelihood, seed)
    if missing := [name for name in model.parameters if name not in result.posterior]:
        raise TiltjaxError(
            f"The result of {result.name!r} has no draws of {', '.join(missing)}. Pass one of model {model.name!r}."
        )
    rows = result.rows(_DRAWS)
    if "log_likelihood" in result.sample_stats:
        rows = np.append(rows, result.sample_stats["log_likelihood"].values.argmax())
    draws = {name: values[rows] for name, values in result.draws().items()}
    positions = ndtri(unit_points(model.prior, draws).clip(1e-9, 1 - 1e-9))
    if not (inside := np.isfinite(log_likelihoods := context.log_likelihood(positions))).any():
        raise TiltjaxError(f"No draw of the result passes {likelihood.cut.rule}. Sample this likelihood first.")
    return maximise(context, positions[inside], log_likelihoods[inside])


def maximise(context: Context, positions: np.ndarray, log_likelihoods: np.ndarray) -> Best:
    """From posterior draws of shape (count, parameters), in the space where the prior is standard normal."""

    def compute() -> _Peak:
        points, random = ndtr(positions), context.random("maximum")
        widths = np.maximum(points.std(0), 1e-4) if len(points) > context.size else np.full(context.size, 0.05)
        search = LocalSearch(context.likelihood, points[log_likelihoods.argmax()], float(log_likelihoods.max()))
        for start in _starts(points / widths, log_likelihoods):
            if search.spent < _VALUES_FOR_STARTS:
                context.progress.update("maximising", search.spent / (2 * _VALUES_FOR_STARTS))
                search.ascend(points[start], widths, _STEPS)
        for _ in range(_SCANS):
            before = search.height
            search.scan(widths, random)
            if search.height > before + _LEAST_GAIN:
                search.ascend(search.point, widths, _POLISHING_STEPS)
            elif search.spent > _VALUES_FOR_STARTS:
                break
        return _Peak(search.point, search.height)

    return _best_of(
        LocalSearch(context.likelihood, *context.step(f"maximum from {len(positions)} draws", _Peak, compute))
    )


def lift(context: Context, best: Best, others: Sequence[tuple[Model, Best]]) -> Best:
    """`best` itself, or a higher point found from the optima of other models on the same data and cut.

    A model that is nested in this one then scores no higher.
    """
    higher = [(other, peak) for other, peak in others if peak.log_likelihood > best.log_likelihood]
    if not higher:
        return best
    model, random = context.likelihood.model, context.random("lift")
    search = LocalSearch(context.likelihood, np.empty(0), best.log_likelihood)
    matched, leads = [], []
    for other, peak in sorted(higher, key=lambda pair: -pair[1].log_likelihood):
        tried = guesses(model, best.params, other, peak.params, max(_GUESSES // len(higher), _LEAST_GUESSES), random)
        points = unit_points(model.prior, {name: np.array([row[name] for row in tried]) for name in model.parameters})
        heights, margins = search.measure(points, room=0.0)
        if (same := (np.abs(heights - peak.log_likelihood) < _ROUNDING) & (margins.min(-1) > 0)).any():
            matched.append(_Peak(points[same.argmax()], peak.log_likelihood))
        elif other.prior.size <= context.size and np.isfinite(heights).any():
            leads.append(_Peak(points[heights.argmax()], heights.max()))
    # The same population gets the same score, whichever way it was rounded.
    if matched and matched[0].height > search.height:
        search.point, search.height = matched[0]
    # A nesting that no guess hit, such as one between two users' functions, may be near one.
    starts = [search.point] if search.height > best.log_likelihood else []
    starts += [lead.point for lead in sorted(leads, key=lambda lead: -lead.height)]
    for start in starts[:_MOST_SEARCHES]:
        search.ascend(start, search.widths_at(start), _POLISHING_STEPS)
    reached = any(peak.log_likelihood <= search.height for _, peak in higher)
    return _best_of(search) if reached or search.height > best.log_likelihood + _LEAST_GAIN else best


def _starts(points: np.ndarray, heights: np.ndarray) -> list[int]:
    """The best draw, and then, of the best fifth, each time the one farthest from those so far: for other modes."""
    good = np.argsort(-heights)[: max(len(heights) // 5, _MOST_STARTS)]
    starts = [good[0]]
    while len(starts) < _MOST_STARTS:
        offsets = points[good, None] - points[starts]
        distances = np.linalg.norm(offsets, axis=-1).min(1)
        if distances.max() == 0:
            break
        starts.append(good[distances.argmax()])
    return starts


def _best_of(search: LocalSearch) -> Best:
    params = search.params(search.point[None])
    return Best(one_point(params), float(search.height))
