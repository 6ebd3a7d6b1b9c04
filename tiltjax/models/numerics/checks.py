"""Numerical tests that the factors of a model are densities over the whole prior."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from tiltjax.columns import DOMAINS, SPIN_COLUMNS
from tiltjax.errors import TiltjaxError
from tiltjax.models.constraints import Between
from tiltjax.models.definition import Model
from tiltjax.models.factors import Factor, Mixture, walk
from tiltjax.models.numerics.dependence import hidden_edges, require_dependence
from tiltjax.models.numerics.terms import (
    CHUNK,
    Columns,
    Values,
    evaluate,
    gradients,
    has_finite_gradients,
    product_of,
    ranges_of,
    terms_of,
)
from tiltjax.models.numerics.vegas import Vegas, WeightedPoints, plausible_range
from tiltjax.parameters import listed, one_point

TOLERANCE = 0.01
_PRIOR_DRAWS = 48
_ROUND_OFF = 1e-9
_passed: "WeakKeyDictionary[Model, list[FactorCheck]]" = WeakKeyDictionary()


class FactorCheck(NamedTuple):
    """A factor that passed: the integral that lay farthest from 1, its error, and the number of points tested.

    `doubts` says what may slow NUTS down without making its draws wrong. `scatter` is the root mean square of the
    integrals' distances from 1.
    """

    name: str
    over: tuple[str, ...]
    integral: float
    error: float
    points: int
    doubts: tuple[str, ...]
    scatter: float


def check_model(model: Model) -> list[FactorCheck]:
    """Stop unless each factor that is not built in is normalised, non-negative, finite and differentiable."""
    if (model := model.frozen()) not in _passed:
        checks = check_factors(model, [factor for factor in model.factors if not factor.built_in])
        for doubt in (doubt for found in checks for doubt in found.doubts):
            warnings.warn(doubt, stacklevel=3)
        require_room_for_secondaries(model)
        _passed[model] = checks
    return _passed[model]


def check_factors(model: Model, factors: list[Factor], prior_draws: int = _PRIOR_DRAWS) -> list[FactorCheck]:
    """Test these factors of the model at points spread over the prior; raise `TiltjaxError` at the first fault."""
    if not factors:
        return []
    rng = np.random.default_rng(0)
    points = prior_points(model, prior_draws, rng)
    return [_check_factor(model, _as_checked(factor), points, rng) for factor in dict.fromkeys(factors)]


def _as_checked(factor: Factor) -> Factor:
    """Spins reach every value of one effective spin, so a user's density in it is integrated in that alone."""
    is_one_spin = len({"chi_eff", "chi_p"} & set(factor.variables)) == 1 and "mass_2" not in factor.variables
    return replace(factor, as_written=True) if is_one_spin and not factor.built_in else factor


def require_room_for_secondaries(model: Model) -> None:
    """The built-in mass ratio is a density only for primaries above its least mass, which others' may not respect."""
    for ratio in (factor for factor in model.factors if factor.least_secondary):
        least = ratio.arguments[str(ratio.least_secondary)]
        tied = {least, *(name for rule in model.constraints if least in rule.names for name in rule.names)}
        primaries = [factor for factor in model.factors if (*factor.over, *factor.given) == ("mass_1",)]
        for primary in (factor for factor in primaries if not (factor.built_in and tied & set(factor.parameters))):
            rng = np.random.default_rng(0)
            masses = sample_space(model, ("mass_1",), rng)["mass_1"]
            for values in prior_points(model, _PRIOR_DRAWS, rng):
                weights = masses * evaluate(primary, {"mass_1": masses}, values)
                if (lost := weights[masses < values[least]].sum()) > TOLERANCE * weights.sum():
                    raise TiltjaxError(
                        f"The masses are not normalised: factor {primary.name!r} puts {lost / weights.sum():.0%} of "
                        f"primaries below {listed(values, [least])}, where {ratio.name!r} allows no secondary. "
                        f"Make it start at {least}, or fix {least} at its least mass."
                    )


def prior_points(model: Model, count: int, rng: np.random.Generator) -> list[Values]:
    """A Latin hypercube, so that every slice of each prior is visited, and a quarter of the points near corners."""
    size, corners = model.prior.size, count // 4
    inner = qmc.LatinHypercube(size, scramble=False, seed=rng).random(count - corners)
    outer = np.where(rng.random((corners, size)).argsort(axis=0) % 2, 0.004, 0.996)
    draws = model.prior.params_at(ndtri(np.vstack([inner, outer])))
    return [one_point(draws, row) | model.fixed for row in range(count)]


def _check_factor(model: Model, factor: Factor, points: list[Values], rng: np.random.Generator) -> FactorCheck:
    free = [name for name in factor.parameters if name in model.parameters]
    points = points if free or factor.given else points[:1]
    anywhere = sample_space(model, (*factor.over, *factor.given), rng, factor)
    for values in points:
        _refuse(factor, values, anywhere, ~np.isfinite(evaluate(factor, anywhere, values)), "is NaN or infinite")
    if not factor.built_in:
        # A hub may serve only to bound other parameters.
        hubs = {rule.hub for rule in model.constraints if isinstance(rule, Between)}
        require_dependence(factor, [name for name in free if name not in hubs], points, anywhere)
    integrals, broken_slopes = [], []
    for values in points:
        broken_slopes += _broken_slopes(factor, free, values, anywhere)[:1]
        if not factor.over:
            _require_fractions(model, factor, values, rng)
        for given in _conditions(model, factor, values, rng) if factor.over else ():
            weighted = _integrate(factor, {**values, **given}, rng)
            integrals.append((weighted.integral, weighted.error))
    # NUTS only stalls where slopes are broken, which some of JAX's own densities are far in their tails.
    if len(broken_slopes) > len(points) / 2:
        raise TiltjaxError(broken_slopes[0])
    doubts = [f"{fault} NUTS will be slow there." for fault in broken_slopes[:1]]
    doubts += hidden_edges(factor, free, points, anywhere) if free and not factor.built_in else []
    integral, error = max(integrals, key=lambda pair: abs(pair[0] - 1), default=(math.nan, math.nan))
    scatter = math.sqrt(sum((each - 1) ** 2 for each, _ in integrals) / max(len(integrals), 1))
    return FactorCheck(factor.name, factor.over, integral, error, len(integrals), tuple(doubts), scatter)


def _require_fractions(model: Model, weight: Factor, values: Values, rng: np.random.Generator) -> None:
    for mixture in (node for node in walk(model.root) if isinstance(node, Mixture) and weight in node.varying.values()):
        for share in mixture.share_factors:
            columns = sample_space(model, share.given, rng, share)
            if (negative := evaluate(share, columns, values) < -_ROUND_OFF).any():
                raise TiltjaxError(
                    f"The weights of {mixture.name} must lie in [0, 1] and sum to at most 1, but the {share.name} is "
                    f"negative at {_first_place(share, values, columns, negative)}."
                )


def sample_space(
    model: Model, names: tuple[str, ...], rng: np.random.Generator, factor: Factor | None = None
) -> dict[str, np.ndarray]:
    """Points wherever samples may lie, whether the density is zero there or not."""
    columns = {}
    for name in names:
        low, high = plausible_range(name, *(model.support.get(name) or DOMAINS.get(name) or factor.range_of(name)))  # type: ignore[union-attr]
        unit = (rng.permutation(CHUNK) + rng.random(CHUNK)) / CHUNK
        columns[name] = low * (high / low) ** unit if name == "mass_1" else low + (high - low) * unit
    return columns


def _first_place(factor: Factor, values: Values, columns: Columns, bad: np.ndarray) -> str:
    sample = {name: float(np.broadcast_to(column, bad.shape)[bad.argmax()]) for name, column in columns.items()}
    return listed({**values, **sample}, (*factor.over, *factor.given, *factor.parameters))


def _refuse(factor: Factor, values: Values, columns: Columns, bad: np.ndarray, fault: str) -> None:
    if bad.any():
        raise TiltjaxError(
            f"Factor {factor.name!r} {fault} at {_first_place(factor, values, columns, bad)}. "
            "Correct the formula, or exclude that region with support= or narrower priors."
        )


def _broken_slopes(factor: Factor, free: list[str], values: Values, columns: Columns) -> list[str]:
    """A message for each parameter by which the derivative is not finite somewhere."""
    if not free:
        return []
    try:
        if has_finite_gradients(factor, columns, values):
            return []
        slopes = gradients(factor, columns, values)
    except (ValueError, NotImplementedError) as error:
        raise TiltjaxError(f"JAX cannot differentiate factor {factor.name!r}: {error}") from error
    return [
        f"Factor {factor.name!r} has a NaN or infinite derivative by {name} at "
        f"{_first_place(factor, values, columns, bad)}. jnp.where also differentiates the branch that it drops: keep "
        "that finite, for example with jnp.clip. tj.models.truncated_normal is safe far from its mean."
        for name in free
        if (bad := ~np.isfinite(slopes[:, factor.parameters.index(name)])).any()
    ]


def _conditions(model: Model, factor: Factor, values: Values, rng: np.random.Generator) -> Iterator[dict[str, float]]:
    """Values of the columns that the factor is given, from the factors that describe them."""
    if not factor.given:
        yield {}
        return
    term = next(
        term
        for term in terms_of(model.root, values)
        if any(other.function == factor.function and other.variables == factor.variables for other in term.factors)
    )
    needed = set(factor.given)
    for _ in term.factors:
        parents = [other for other in term.factors if needed & set(other.over)]
        needed.update(column for parent in parents for column in (*parent.over, *parent.given))
    columns = sample_space(model, tuple(sorted(needed)), rng, factor)
    weights = product_of(parents, values)(columns) if parents else np.ones(CHUNK)
    weights = np.where(np.isfinite(weights) & (weights > 0), weights * columns.get("mass_1", 1.0), 0.0)
    if weights.any():
        shares = weights / weights.sum()
        for row in rng.choice(CHUNK, 2 if len(factor.over) == 1 else 1, p=shares):
            yield {name: float(columns[name][row]) for name in factor.given}


def _integrate(factor: Factor, values: Values, rng: np.random.Generator) -> WeightedPoints:
    """Weighted points whose integral agrees with 1. Effort rises while it does not, since a peak may be hiding."""
    given = {name: np.array(values[name]) for name in factor.given}

    def density(columns: Columns) -> np.ndarray:
        heights = evaluate(factor, {**columns, **given}, values)
        heights = np.where(np.isfinite(heights), heights, 0.0)
        _refuse(factor, values, columns, heights < -_ROUND_OFF * max(heights.max(), 1e-3), "is negative")
        return np.maximum(heights, 0.0)

    dimensions = len(factor.over)
    hints = [values[name] for name in (*factor.parameters, *factor.given) if np.ndim(values[name]) == 0]
    proposal = Vegas(density, ranges_of([factor]), rng, hints if dimensions == 1 else ())
    weighted = proposal.adapt(CHUNK * (1 + dimensions // 3), rounds=2 + min(dimensions, 4))
    if weighted.error > TOLERANCE / 2:
        weighted = proposal.even(CHUNK * min(8, math.ceil((weighted.error / TOLERANCE) ** 2 * 4)))
    for count in (16 * CHUNK, 128 * CHUNK):
        if abs(weighted.integral - 1) < TOLERANCE + min(2 * weighted.error, 2 * TOLERANCE):
            return weighted
        if count > 16 * CHUNK:
            proposal = Vegas(density, ranges_of([factor]), rng, hints)
        weighted = proposal.adapt(count, rounds=6, enough=0.5)
    if abs(weighted.integral - 1) > TOLERANCE + 5 * weighted.error:
        raise _not_normalised(factor, values, weighted.integral)
    return weighted


def _not_normalised(factor: Factor, values: Values, integral: float) -> TiltjaxError:
    region = ", ".join(f"{name} in [{low:g}, {high:g}]" for name, (low, high) in ranges_of([factor]).items())
    where = listed(values, (*factor.parameters, *factor.given))
    if {"chi_eff", "chi_p"} <= set(factor.variables):
        advice = (
            "Normalise it where spins can reach: |chi_eff| <= (sqrt(1 - chi_p^2) + q) / (1 + q), for the mass ratio q."
        )
    elif "mass_2" in factor.variables:
        advice = "Normalise it in mass_2 up to mass_1; tiltjax applies the Jacobian to the mass ratio."
    else:
        advice = (
            "Divide it by its integral. If it ends sooner, declare support=; if it is conditional on a column, given=."
        )
        meant = "chi_eff or chi_p" if set(SPIN_COLUMNS) <= set(factor.variables) else None
        meant = meant or (
            "mass_2" if "mass_ratio" in factor.over and "mass_1" in (*factor.over, *factor.given) else None
        )
        if meant:
            advice = (
                f"If it is a density in {meant}, take that as its argument: tiltjax then applies the Jacobian, "
                f"for which no constant can stand. Otherwise: {advice}"
            )
    return TiltjaxError(
        f"Factor {factor.name!r} is not normalised: its integral over {region} is {integral:.4g}"
        f"{' at ' + where if where else ''}. {advice}"
    )
