"""A starting point that the user gives."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from tiltjax.errors import TiltjaxError, unknown_name
from tiltjax.inference.explore.proposal import Proposal
from tiltjax.inference.explore.warp import no_warp
from tiltjax.likelihood.hierarchical import Likelihood
from tiltjax.models import Model

_WIDTH = 0.3  # of the prior's


def as_numbers(start: Any) -> dict[str, Any]:
    """`start` as plain floats and lists of them, which a result can store."""
    try:
        return {name: np.asarray(value, float).tolist() for name, value in start.items()}
    except (AttributeError, TypeError, ValueError) as error:
        raise TiltjaxError(f"start must be a dict of numbers by parameter, not {start!r}.") from error


def require_known(start: Mapping[str, Any], *models: Model) -> None:
    """`rate` is let through, so that a draw of a result can serve as a start."""
    known = [name for model in models for name in model.priors]
    for name in start:
        if name not in (*known, "rate"):
            raise TiltjaxError(f"start: {unknown_name('parameter', name, known)}")


def position_in_prior(model: Model, start: Mapping[str, Any]) -> np.ndarray:
    """Where `start` lies in the samplers' space. It must give every free parameter, inside the prior."""
    try:
        params = model.values(model.parameters, start, np.asarray)
    except TiltjaxError as error:
        raise TiltjaxError(f"start: {error}") from error
    for name, shape in model.prior.shapes.items():
        if params[name].shape != shape:
            raise TiltjaxError(f"start: {name} must have the shape {shape}, not {params[name].shape}.")
    with jax.enable_x64():
        position, inside = np.asarray(model.prior.to_normal(params)), np.isfinite(float(model.prior.log_prob(params)))
    if not inside:
        # The way there and back moves just the values that the prior forbids.
        nearest = model.prior.params_at(position[None])
        moved = [name for name in params if not np.allclose(nearest[name][0], params[name], rtol=1e-6, atol=1e-9)]
        where = ", ".join(f"{name} = {start[name]}" for name in moved or params)
        raise TiltjaxError(f"start lies outside the prior of model {model.name!r}, at {where}. Move it inside.")
    return position


def start_position(likelihood: Likelihood, start: Mapping[str, Any]) -> np.ndarray:
    """`position_in_prior`, for a start that must also pass the cut."""
    model, cut = likelihood.model, likelihood.cut
    require_known(start, model)
    position = position_in_prior(model, start)
    estimate = likelihood.evaluate(model.prior.params_at(position[None]))
    if not np.isfinite(estimate.log_likelihood[0]):
        raise TiltjaxError(f"start has ln L = {estimate.log_likelihood[0]} under model {model.name!r}. Choose another.")
    if not cut.passes(estimate)[0]:
        margins = cut.margins(estimate)[0]
        raise TiltjaxError(
            f'start lies outside the cut "{cut.name}" ({cut.rule}) of model {model.name!r}: the '
            f"{cut.limits[margins.argmin()]} misses its limit by a factor of {np.exp(-margins.min()):.3g}. Choose "
            "another start, or leave it out."
        )
    return position


def around(position: np.ndarray) -> Proposal:
    """In place of the prior, a narrow start for the exploration, from which it spreads over one mode."""
    size = len(position)
    return Proposal(np.array([0.0, -np.inf]), position[None], np.eye(size)[None] / _WIDTH, no_warp(size))
