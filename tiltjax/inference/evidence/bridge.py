"""Bridge sampling between the chains' draws and the proposal's (Meng & Wong 1996)."""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from tiltjax.inference.evidence.integral import LARGEST_RELIABLE_ERROR, UNKNOWN, Integral
from tiltjax.inference.explore.proposal import Proposal
from tiltjax.inference.run.context import Context, Points
from tiltjax.likelihood.subsample.surrogate import Surrogate
from tiltjax.results.diagnostics import ess_mean

_MOST_TOP_UPS = 3
_LEAST_OVERLAP = 50


def bridge_evidence(
    context: Context,
    surrogate: Surrogate,
    draws: np.ndarray,
    log_density: np.ndarray,
    proposal: Proposal,
    offered: Points,
    goal: float,
) -> Integral:
    """From a surrogate's `draws` and their `log_density`, over (chain, draw), and those `offered` by the proposal.

    It makes more of those only while the error is above `goal`.
    """
    log_proposal = proposal.log_prob(draws.reshape(-1, context.size)).reshape(log_density.shape)
    chain_log_weights, count = log_density - log_proposal, len(offered.positions)
    integral = bridge(chain_log_weights, offered.log_weights)
    for index in range(_MOST_TOP_UPS):
        if not integral.error > goal:
            break
        context.progress.update("evidence", index / _MOST_TOP_UPS)
        more = math.ceil(count * min(1.2 * (integral.error / goal) ** 2 - 1, 1))
        offered = Points.join([offered, context.draw(f"bridge/{index}", proposal, more, surrogate)])
        integral = bridge(chain_log_weights, offered.log_weights)
    return integral


def bridge(chain_log_weights: np.ndarray, log_weights: np.ndarray) -> Integral:
    """From ln(posterior / proposal) at the chains' draws, over (chain, draw), and at the proposal's own.

    The error is that of Fruhwirth-Schnatter (2004), with the chains' autocorrelation.
    """
    effective = float(np.nan_to_num(ess_mean(chain_log_weights), nan=1.0))
    balance = math.log(len(log_weights) / min(effective, chain_log_weights.size))

    def terms(log_evidence: float) -> tuple[np.ndarray, np.ndarray]:
        return expit(log_weights - log_evidence - balance), expit(log_evidence + balance - chain_log_weights)

    def mismatch(log_evidence: float) -> float:
        of_proposal, of_chains = terms(log_evidence)
        return float(of_proposal.mean() * math.exp(balance) - of_chains.mean())

    low, high = chain_log_weights.min() - 100, chain_log_weights.max() + 100
    if not mismatch(low) > 0 > mismatch(high):
        return UNKNOWN
    log_evidence = brentq(mismatch, low, high)
    of_proposal, of_chains = terms(log_evidence)
    variance = of_proposal.var() / of_proposal.mean() ** 2 / len(log_weights)
    variance += of_chains.var() / of_chains.mean() ** 2 / np.nan_to_num(ess_mean(of_chains), nan=effective)
    overlaps = of_proposal.sum() >= _LEAST_OVERLAP or of_chains.mean() > 0.5
    return Integral(
        log_evidence, math.sqrt(variance), "bridge sampling", bool(overlaps and variance <= LARGEST_RELIABLE_ERROR**2)
    )
