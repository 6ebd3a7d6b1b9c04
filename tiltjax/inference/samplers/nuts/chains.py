"""Running the chains until their reweighted draws converge, or cannot."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from tiltjax.errors import TiltjaxError
from tiltjax.inference.evidence.integral import Integral, has_light_tail
from tiltjax.inference.explore.exploration import Explored
from tiltjax.inference.explore.mixture_fit import fit_to_both
from tiltjax.inference.explore.proposal import Proposal
from tiltjax.inference.reweighting import Reweighting
from tiltjax.inference.run.context import Context, Points
from tiltjax.inference.samplers.nuts.rounds import FEWEST_DRAWS_PER_JUMP, ITERATIONS, Chains, Round, advance
from tiltjax.inference.samplers.nuts.transitions import Trace
from tiltjax.inference.settings import Settings
from tiltjax.likelihood.estimate import Estimate
from tiltjax.parameters import by_element
from tiltjax.results.diagnostics import ess_bulk, ess_mean, rhat
from tiltjax.weights import resampled

_FIRST_DRAWS = 50
_TRIAL_DRAWS = 200
# Chains that yield fewer effective draws than this share are examined.
_POOR_YIELD = 0.06
_PROBES = 128
_FEWEST_RATIOS = 40
# After these rounds, a poor proposal is fitted again. Each stretch between leaves the posterior unchanged.
_REFITS = (5, 15, 60)
# Thinning keeps at least this many draws for each effective one. With fewer, the noise of resampling adds more to the
# chains' length than it saves in evaluations of the full data.
_DRAWS_PER_EFFECTIVE = 3


class Exact(NamedTuple):
    """Equally weighted draws of the full likelihood: the `iterations` that the `chains` keep, and their `estimate`.

    A chain with no draw inside the cut is left out. `ratio` is that of their evidence to the surrogate's.
    """

    chains: np.ndarray
    iterations: np.ndarray
    estimate: Estimate
    ratio: Integral

    def take(self, values: np.ndarray) -> np.ndarray:
        """From values over (chain, iteration)."""
        return values[self.chains[:, None], self.iterations]


class Sampled(NamedTuple):
    """`trace` is over (chain, iteration), on the surrogate. The `latest` rounds share one proposal."""

    trace: Trace
    latest: list[Round]
    exact: Exact
    converged: bool
    messages: list[str]


def run_chains(context: Context, explored: Explored, chains: Chains, settings: Settings) -> Sampled:
    """The chains must come near their goals on the surrogate first. Only then are the full data evaluated."""
    rounds: list[Round] = []
    reweighting, thinning = None, 1
    length, params_at = _FIRST_DRAWS, context.likelihood.model.prior.params_at
    context.progress.update("sampling")
    while True:
        while len(rounds) * ITERATIONS < min(length, settings.max_draws):
            if len(rounds) in _REFITS and chains.draws_per_jump > FEWEST_DRAWS_PER_JUMP:
                chains = chains._replace(proposal=_refitted(context, explored, rounds))
            rounds.append(advance(context, settings, f"chains/{len(rounds)}", chains))
            chains = rounds[-1].chains
        trace = _joined(rounds, settings.max_draws)
        length, frozen = trace.n_steps.shape[1], False
        if reweighting is None:
            ess, worst_rhat = _worst(params_at(trace.position))
            if length >= _TRIAL_DRAWS and ess < _POOR_YIELD * trace.n_steps.size:
                frozen = bool(np.mean(trace.n_steps >= 2**settings.max_tree_depth) > 0.5)
                # A chain may have stuck on a fluke of the subsample.
                some = trace.position[:, :: length * len(trace.position) // _PROBES + 1].reshape(-1, context.size)
                Reweighting(context.within(f"probe {length}"), explored).extend_to(some)
            if frozen or length >= settings.max_draws or settings.is_met(ess, worst_rhat):
                thinning = max(int(trace.n_steps.size / max(ess, settings.min_ess) / _DRAWS_PER_EFFECTIVE), 1)
                reweighting = Reweighting(context.within(f"every {thinning}"), explored)
        if reweighting is not None:
            exact = _exact(context, trace, thinning, reweighting)
            params = params_at(exact.take(trace.position))
            efficiency = exact.estimate.efficiency.reshape(exact.iterations.shape)
            rates = context.likelihood.draw_rates(params, context.seed, efficiency)
            ess, worst_rhat = _worst(params if rates is None else params | {"rate": rates})
            converged = (
                settings.is_met(ess, worst_rhat) and exact.ratio.reliable and len(exact.chains) == len(trace.position)
            )
            if converged or frozen or length >= settings.max_draws:
                messages = [] if converged else [_why_stopped(settings, ess, worst_rhat, frozen, exact.ratio.reliable)]
                latest = [each for each in rounds if each.chains.proposal is chains.proposal]
                return Sampled(trace, latest, exact, converged, messages)
        done = min(ess / settings.min_ess, (settings.max_rhat - 1) / max(worst_rhat - 1, 1e-9))
        context.progress.update("sampling", done, f"{length} draws a chain, ESS {ess:.0f}, R-hat {worst_rhat:.3f}")
        length = math.ceil(length * np.clip(max(done, 1e-9) ** -0.4, 1.08, 2.0))


def _refitted(context: Context, explored: Explored, rounds: Sequence[Round]) -> Proposal:
    """The chains linger where the proposal is too thin, and so teach it those places."""
    offered = Points.join([each.offered for each in rounds])
    states = np.concatenate([explored.flat, *(each.trace.moved.reshape(-1, context.size) for each in rounds)])
    return context.step(
        f"fit/{len(rounds)}", Proposal, partial(fit_to_both, states, 0.7, offered.positions, offered.log_weights)
    )


def _exact(context: Context, trace: Trace, thinning: int, reweighting: Reweighting) -> Exact:
    """Reweight every `thinning`th draw, and resample each chain by itself."""
    count, length = trace.n_steps.shape
    kept = np.arange(0, length, thinning)
    # Iteration after iteration, so that longer chains only add rows.
    positions = trace.position[:, kept].swapaxes(0, 1).reshape(-1, context.size)
    context.progress.update("reweighting")
    reweighting.extend_to(positions)
    ratios, random = reweighting.log_ratios.reshape(-1, count).T, context.random(f"resampling/{length}")
    if not len(chains := np.flatnonzero(np.isfinite(ratios).any(axis=1))):
        raise TiltjaxError(
            f'After {length} draws, no chain has one inside the cut "{context.likelihood.cut.name}". Raise max_draws, '
            "or loosen the cut."
        )
    draws = np.stack([resampled(own, len(own), random) for own in ratios[chains]])
    estimate = reweighting.estimate.at((draws * count + chains[:, None]).ravel())
    return Exact(chains, kept[draws], estimate, _mean_over_chains(ratios))


def _mean_over_chains(log_ratios: np.ndarray) -> Integral:
    """A few draws cannot show their own scatter."""
    log_mean = float(logsumexp(log_ratios) - math.log(log_ratios.size))
    ratios = np.exp(log_ratios - log_mean)
    error = ratios.std() / math.sqrt(np.nan_to_num(ess_mean(ratios), nan=len(ratios)))
    return Integral(
        log_mean, float(error) if ratios.size >= _FEWEST_RATIOS else math.inf, "", has_light_tail(log_ratios)
    )


def _joined(rounds: Sequence[Round], most: int) -> Trace:
    fields = zip(*(each.trace for each in rounds), strict=True)
    return Trace(*(np.concatenate(parts, axis=1)[:, :most] for parts in fields))


def _worst(params: Mapping[str, np.ndarray]) -> tuple[float, float]:
    """The smallest bulk ESS and the largest R-hat. A chain that never moved gives neither."""
    ess, rhats = zip(*((ess_bulk(draws), rhat(draws)) for draws in by_element(params, leading=2).values()), strict=True)
    return float(np.nan_to_num(ess).min()), float(np.nan_to_num(rhats, nan=np.inf).max())


def _why_stopped(settings: Settings, ess: float, worst_rhat: float, frozen: bool, weights_hold: bool) -> str:
    state = f"ESS {ess:.0f} (goal {settings.min_ess:g}) and R-hat {worst_rhat:.3f} (goal below {settings.max_rhat:g})"
    state += "" if weights_hold else ", and with a few draws that far outweigh the rest"
    if frozen:
        return (
            f"Stopped early, with {state}: most NUTS trees reach their limit of {2**settings.max_tree_depth} steps. "
            "The usual cause is a hard edge that is not declared with tj.edge. Declare it, raise max_tree_depth, or "
            'use method="nested".'
        )
    return (
        f"Stopped at the limit of max_draws = {settings.max_draws} a chain, with {state}. Raise that limit: a run "
        "with a checkpoint then carries on from here."
    )
