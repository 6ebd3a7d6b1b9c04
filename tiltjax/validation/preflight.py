"""`tj.check`: test a model, and its data, before a long run."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from tiltjax.borrowed_settings import borrowed_settings
from tiltjax.columns import columns_in
from tiltjax.errors import TiltjaxError
from tiltjax.inference.evidence.prior_share import prior_share
from tiltjax.inference.explore.exploration import explore
from tiltjax.inference.run.context import Context
from tiltjax.likelihood.hierarchical import Likelihood
from tiltjax.likelihood.mc_covariance import SMOOTHING, shares_at
from tiltjax.models import Model
from tiltjax.models.factors import SPINNING
from tiltjax.models.numerics.checks import FactorCheck, check_factors, require_room_for_secondaries
from tiltjax.parameters import one_point

INJECTIONS = "the injections"
_BUILT_IN_DRAWS = 12
_POSTERIOR_DRAWS = 128
_GRADIENT_DRAWS = 64
_WEIGHT_DRAWS = 16
_SHOWN = 5
_SHARE_ERROR = 0.1


class DataCheck(NamedTuple):
    """Figures from a rough posterior, from the exploration alone. Both tables start with what adds most variance.

    `sources` has a row for each event and one for the injections; `injections` has the single ones that count most,
    by their row among the found injections of their run. `broken_gradients` is a share of prior draws.
    """

    precision: str
    cut_rule: str
    prior_share: float
    broken_gradients: float
    variance: np.ndarray
    sources: pd.DataFrame
    injections: pd.DataFrame


@dataclass(frozen=True, repr=False)
class Check:
    """What a model that passed looked like. Print it."""

    name: str
    factors: tuple[FactorCheck, ...]
    data: DataCheck | None = None

    @property
    def warnings(self) -> tuple[str, ...]:
        """What will slow a run down without making it wrong."""
        found = [doubt for factor in self.factors for doubt in factor.doubts]
        if self.data and self.data.broken_gradients:
            found.append(f"The gradient of ln L is not finite at {self.data.broken_gradients:.0%} of prior draws.")
        return tuple(found)

    def __str__(self) -> str:
        table = pd.DataFrame(
            [(found.name, ", ".join(found.over) or "-", found.integral, found.points) for found in self.factors],
            columns=["factor", "over", "integral farthest from 1", "points"],
        )
        lines = [
            f"Model {self.name} passed: over its prior, each factor is normalised, finite and not negative, and every "
            "prior lies where its factor is defined.",
            table.to_string(index=False, float_format="{:.4f}".format),
            *(_data_lines(self.data) if self.data else ()),
            *([f"Warning: {warning}" for warning in self.warnings] or ["All gradients tested are finite."]),
        ]
        return "\n\n".join(lines)

    __repr__ = __str__


@borrowed_settings()
def check(subject: Model | Likelihood, seed: int = 0) -> Check:
    """Test every factor of a model over its prior, and raise `TiltjaxError` at the first fault.

    Given a likelihood, also find which events and injections will dominate its Monte Carlo variance.
    """
    model = subject.model if isinstance(subject, Likelihood) else subject
    if not isinstance(model, Model):
        raise TiltjaxError(f"{subject!r} is not a model or a likelihood. Wrap a function with tj.model.")
    model = model.frozen()
    users = check_factors(model, [factor for factor in model.factors if not factor.built_in])
    ours = check_factors(model, [factor for factor in model.factors if factor.built_in], _BUILT_IN_DRAWS)
    require_room_for_secondaries(model)
    has_data = isinstance(subject, Likelihood) and model.parameters
    return Check(model.name, (*users, *ours), _check_data(Context(subject, seed)) if has_data else None)  # type: ignore[arg-type]


def _check_data(context: Context) -> DataCheck:
    likelihood, random = context.likelihood, context.random("check")
    positions = random.permutation(explore(context, rough=True).flat)[:_POSTERIOR_DRAWS]
    estimate = context.estimate(positions)
    if (inside := likelihood.cut.passes(estimate)).any():
        positions, estimate = positions[inside], estimate.at(inside)
    variances = np.column_stack([estimate.event_variance, estimate.selection_variance]).mean(axis=0)
    n_eff = np.median(np.column_stack([estimate.event_n_eff, estimate.injection_n_eff]), axis=0)
    sources = pd.DataFrame(
        {"share of variance": variances / variances.sum(), "median N_eff": n_eff}, [*likelihood.events, INJECTIONS]
    )
    slopes = [
        jax.grad(likelihood)(point)
        for point in _points(likelihood, random.standard_normal((_GRADIENT_DRAWS, context.size)))
    ]
    return DataCheck(
        precision=likelihood.precision,
        cut_rule=likelihood.cut.rule,
        prior_share=min(math.exp(prior_share(context, _SHARE_ERROR)[0].log_value), 1.0),
        broken_gradients=float(
            np.mean([not all(np.isfinite(each).all() for each in slope.values()) for slope in slopes])
        ),
        variance=estimate.variance,
        sources=sources.sort_values("share of variance", ascending=False),
        injections=_heaviest_injections(likelihood, positions[:_WEIGHT_DRAWS]),
    )


def _points(likelihood: Likelihood, positions: np.ndarray) -> list[dict[str, Any]]:
    params = likelihood.model.prior.params_at(positions)
    return [one_point(params, row) for row in range(len(positions))]


def _heaviest_injections(likelihood: Likelihood, positions: np.ndarray) -> pd.DataFrame:
    """An injection adds the square of its share of the efficiency to that efficiency's relative variance."""
    squares: dict[str, np.ndarray] = {}
    for shares in shares_at(likelihood, likelihood.model.prior.params_at(positions)):
        for event, run in shares.keys() - SMOOTHING:
            if event is None:
                squares[run] = squares.get(run, 0.0) + shares[event, run] ** 2
    total, rows = sum(square.sum() for square in squares.values()), {}
    for run, square in squares.items():
        columns = (likelihood.injections if run == SPINNING else likelihood.injections.zero_spin[run]).columns
        for row in np.argsort(-square)[:_SHOWN]:
            values = {name: columns[name][row] for name in columns_in(columns)}
            rows[run, row] = {"share of their variance": square[row] / total, **values}
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["run", "row"])
    return table.nlargest(_SHOWN, "share of their variance")


def _data_lines(data: DataCheck) -> list[str]:
    low, median, high = np.quantile(data.variance, (0.05, 0.5, 0.95))
    three_figures = "{:.3g}".format
    return [
        f"On the data, in {data.precision}, about {data.prior_share:.0%} of the prior passes the cut "
        f"({data.cut_rule}). Near the posterior, Var(ln L) will be about {median:.2g} (90% within {low:.2g} to "
        f"{high:.2g}). It comes mostly from:",
        data.sources.head(_SHOWN).to_string(float_format=three_figures),
        "The single injections that add most:",
        data.injections.to_string(float_format=three_figures, na_rep=""),
    ]
