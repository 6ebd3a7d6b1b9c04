"""The posterior for users' own NumPyro and BlackJAX scripts."""

from collections.abc import Mapping
from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from tiltjax.inference.explore.proposal import log_prior
from tiltjax.likelihood.cuts import Cut
from tiltjax.likelihood.estimator import Estimator
from tiltjax.likelihood.guided import FORBIDDEN, guided_estimate
from tiltjax.likelihood.hierarchical import Likelihood
from tiltjax.models.domain import breaks_constraints
from tiltjax.models.joint_prior import Params


@dataclass(frozen=True)
class _GuidedQuantity:
    cut: Cut
    exact: bool

    def __call__(self, estimator: Estimator, params: Mapping[str, Array]) -> Array:
        penalty = jnp.where(breaks_constraints(estimator.model, params), FORBIDDEN, 0.0)
        return guided_estimate(estimator, self.cut, params, self.exact) - penalty


def guided_log_likelihood(likelihood: Likelihood, params: Params, exact: bool = True) -> Array:
    """ln L after the cut and the model's constraints, for Hamiltonian samplers.

    Outside either it is at least 800 lower, which is zero probability.
    Its gradient is that of a smooth surrogate, with ramps for hard edges and a soft wall for the cut. Draws stay exact.
    Unless `exact`, the value is the surrogate's too: use that to tune a step size, and never to sample.
    """
    return likelihood.compute(_GuidedQuantity(likelihood.cut, bool(exact)), params)


def log_density(likelihood: Likelihood, position: Array, exact: bool = True) -> Array:
    """The log posterior of a vector whose prior is standard normal; `model.prior.from_normal` gives its parameters."""
    position = jnp.asarray(position)
    return guided_log_likelihood(likelihood, likelihood.model.prior.from_normal(position), exact) + log_prior(position)


def numpyro_model(likelihood: Likelihood, exact: bool = True) -> dict[str, Array]:
    """A NumPyro model with the likelihood as its argument. It has a site for each parameter, and returns them.

    The first call explores the prior, so that NumPyro's default start lies inside the cut. With
    `init_params={"position": start}`, chains move instead in the space of `log_density`, and the parameters are
    deterministic sites.
    """
    import numpyro

    from tiltjax.inference.numpyro_sites import sample_parameters

    prior = likelihood.model.prior
    # This site has a value only if the sampler's state holds one of that name.
    if (position := numpyro.param("position")) is None:
        params = sample_parameters(likelihood)
        # NumPyro traces this case first, and records no deterministic site in either case unless it sees one here.
        numpyro.factor("prior", numpyro.deterministic("log_prior", prior.log_prob(params)))
    else:
        params = {name: numpyro.deterministic(name, value) for name, value in prior.from_normal(position).items()}
        numpyro.factor("prior", log_prior(position))
    numpyro.factor("log_likelihood", guided_log_likelihood(likelihood, params, exact))
    return params
