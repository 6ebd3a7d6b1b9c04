"""Fitting a surrogate to the full data where the particles are, and judging how well it holds."""

from typing import NamedTuple

import numpy as np

from tiltjax.inference.run.context import Context
from tiltjax.likelihood.estimate import Estimate
from tiltjax.likelihood.hierarchical import Likelihood
from tiltjax.likelihood.subsample.calibration import calibrated
from tiltjax.likelihood.subsample.choice import choose_rows, placeholder, plan_shape
from tiltjax.likelihood.subsample.estimator import Rows, Subsample
from tiltjax.likelihood.subsample.surrogate import Surrogate

# Calibration holds a few copies of w at each anchor and row, so a very large subsample gets fewer anchors.
_MOST_VALUES, _FEWEST_ANCHORS = 4 * 10**7, 4


class Anchors(NamedTuple):
    """Positions, the newest first, at which the full data have been evaluated."""

    positions: np.ndarray
    estimate: Estimate

    @classmethod
    def at(cls, context: Context, key: str, positions: np.ndarray) -> "Anchors":
        return cls(positions, context.saved_estimate(key, positions))

    def before(self, older: "Anchors", count: int) -> "Anchors":
        """These, and then `count` of the older ones."""
        estimate = Estimate.join([self.estimate, older.estimate.at(slice(count))])
        return Anchors(np.concatenate([self.positions, older.positions[:count]]), estimate)


class Errors(NamedTuple):
    """The scatter of a surrogate's ln L about the full data's, and its error in the cut's margin near the wall."""

    log_likelihood: float
    margin: float


def fit_subsample(context: Context, anchors: Anchors, guides: int, scale: int) -> Subsample:
    """The first few anchors, the `guides`, decide which rows it keeps, and all decide their weights."""
    estimator, params_at = context.likelihood.estimator, context.likelihood.model.prior.params_at

    def compute() -> Rows:
        shape = plan_shape(estimator, scale)
        rows, chances = choose_rows(
            estimator,
            context.likelihood.mass_orders,
            shape,
            params_at(anchors.positions[:guides]),
            context.random("subsample"),
        )
        used = slice(max(_MOST_VALUES // shape.rows, _FEWEST_ANCHORS))
        points, full = params_at(anchors.positions[used]), anchors.estimate.at(used)
        return calibrated(Subsample.build(estimator, rows), rows, chances, points, full)

    return Subsample.build(estimator, context.step("subsample", Rows, compute))


def precompile(likelihood: Likelihood) -> None:
    """Compile what an exploration will evaluate, ahead of its use."""
    estimator, point = likelihood.estimator, likelihood.model.prior.sample(1)
    estimator.evaluate(point)
    choose_rows(estimator, likelihood.mass_orders, plan_shape(estimator), point, np.random.default_rng(0))
    for subsample in (placeholder(estimator, 1), placeholder(estimator)):
        subsample.evaluate(point)


def errors_at(context: Context, surrogate: Surrogate, anchors: Anchors) -> Errors:
    """At anchors to which the surrogate was not fitted."""
    estimates, soft_cut = (
        (context.estimate(anchors.positions, surrogate.subsample), anchors.estimate),
        surrogate.soft_cut,
    )
    own, full = (soft_cut.parts(each)[0].clip(-1e6) for each in estimates)
    own_margin, margin = (soft_cut.cut.margins(each).min(-1) for each in estimates)
    counted = margin > min(np.median(margin), 0.0) - 1e-9
    nearness = np.exp(-np.abs(margin) / 0.5) + 1e-9
    margin_error = np.sqrt(np.average((own_margin - margin).clip(-1, 1) ** 2, weights=nearness))
    return Errors(float(np.std((full - own)[counted].clip(-1e3, 1e3))), float(margin_error))
