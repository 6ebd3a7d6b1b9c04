"""The true parameters of a mock population."""

import re

import jax.numpy as jnp
import numpy as np

from tiltjax.errors import TiltjaxError, unknown_name
from tiltjax.models.constraints import Between
from tiltjax.models.definition import Model
from tiltjax.models.draws import listed, values_of
from tiltjax.models.joint_prior import Params

_ROUND_OFF = 1e-6
# Round values near today's measurements.
TYPICAL = {
    "alpha": 3.4,
    "beta": 1.1,
    "mmin": 5.0,
    "mmax": 87.0,
    "lam": 0.04,
    "mpp": 34.0,
    "sigpp": 4.0,
    "delta_m": 4.8,
    "lamb": 2.9,
    "gamma": 2.7,
    "kappa": 5.6,
    "z_peak": 1.9,
    "mu_chi": 0.28,
    "var_chi": 0.03,
    "sigma_chi": 0.3,
    "xi_spin": 0.6,
    "sigma_spin": 1.0,
    "lambda_0": 0.3,
    "cos_tilt_min": -0.5,
    "mu_chi_eff": 0.06,
    "sigma_chi_eff": 0.12,
    "mu_chi_p": 0.2,
    "sigma_chi_p": 0.16,
    "alpha_1": 1.7,
    "alpha_2": 4.5,
    "break_mass": 36.0,
    "mpp_1": 9.8,
    "sigpp_1": 0.65,
    "mpp_2": 33.0,
    "sigpp_2": 3.9,
    "lam_0": 0.36,
    "lam_1": 0.59,
    "mlow_1": 5.1,
    "mlow_2": 3.6,
    "delta_m_1": 4.3,
    "delta_m_2": 4.9,
}


def typical_params(model: Model) -> dict[str, float]:
    """Values near today's measurements where the model has such parameters, and the middle of the prior elsewhere."""
    names = model.prior.names
    middle = {name: float(value[0]) for name, value in model.prior.params_at(np.zeros((1, len(names)))).items()}
    known = {name: TYPICAL.get(name, TYPICAL.get(re.sub("_[12]$", "", name))) for name in names}
    ours = {name for factor in model.factors if factor.built_in for name in factor.parameters} | set(model.weights)
    typical = {
        name: value
        for name, value in known.items()
        if value is not None and name in ours and model.priors[name].low < value < model.priors[name].high  # type: ignore[union-attr]
    }
    return middle | typical


def checked_truth(model: Model, params: Params | None) -> dict[str, float]:
    """A value for each free parameter, where its factor is defined and its constraints hold, if not in the prior."""
    given = typical_params(model) if params is None else params
    for name in (name for name in given if name != "rate"):
        if name not in model.priors:
            raise unknown_name("parameter", name, model.priors)
        if name in model.fixed and given[name] != model.fixed[name]:
            raise TiltjaxError(f"{model.name!r} fixes {name} at {model.fixed[name]:g}. Change that with .fix().")
    values = values_of(model, given)
    for factor in model.factors:
        for name in (name for name in factor.parameters if name in factor.support):
            low, high = factor.support[name]
            if not low <= values[name] <= high:
                raise TiltjaxError(
                    f"{listed(values, [name])} is outside [{low:g}, {high:g}], where {factor.name} is defined."
                )
    for rule in (rule for rule in model.constraints if isinstance(rule, Between) and set(rule.names) <= set(values)):
        for name, bounds in rule.bounds.items():
            low, high = (float(bound) for bound in bounds(jnp.asarray(values[rule.hub])))
            if not low - _ROUND_OFF <= values[name] <= high + _ROUND_OFF:
                raise TiltjaxError(
                    f"Cannot simulate at {listed(values, rule.names)}: the model needs that {rule.text}."
                )
    return {name: values[name] for name in model.parameters if name in values}
