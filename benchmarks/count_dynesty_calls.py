"""Count the likelihood calls that dynesty, at its defaults, needs for a config's model, priors and cut.

It runs on tiltjax's likelihood, which gives the same count as any other and takes minutes, not hours.
`time_to_posterior.py` reads the JSON.
"""

import common
import dynesty
import jax
import jax.numpy as jnp
import numpy as np

import tiltjax as tj
from tiltjax.bench.calls import problem


def log_likelihood_after_cut(likelihood: tj.Likelihood, unit: jax.Array) -> jax.Array:
    estimate = likelihood.estimator.estimate(likelihood.model.prior.from_unit(unit))
    return jnp.where(likelihood.cut.passes(estimate), estimate.log_likelihood, -jnp.inf)


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--live-points", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    config = common.config_of(arguments)
    likelihood = config.build_likelihood(config.build_model(), config.load_data())
    compiled, calls = jax.jit(log_likelihood_after_cut), 0

    def counted(unit: np.ndarray) -> float:
        nonlocal calls
        calls += 1
        return float(compiled(likelihood, unit))

    with jax.enable_x64():
        sampler = dynesty.NestedSampler(
            counted,
            lambda unit: unit,
            len(likelihood.model.parameters),
            nlive=arguments.live_points,
            rstate=np.random.default_rng(arguments.seed),
        )
        sampler.run_nested()
    figures = {
        "calls": calls,
        "log_evidence": float(sampler.results.logz[-1]),
        "log_evidence_error": float(sampler.results.logzerr[-1]),
        "effective_draws": float(sampler.n_effective),
        "live_points": arguments.live_points,
        "seed": arguments.seed,
        "dynesty": dynesty.__version__,
        "problem": problem(likelihood),
    }
    print(f"\n{calls} calls, ln Z = {figures['log_evidence']:.2f} +- {figures['log_evidence_error']:.2f}")
    common.save(figures, arguments.json)


if __name__ == "__main__":
    common.run(main)
