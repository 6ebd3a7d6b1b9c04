"""`tj.sample`: a posterior and its evidence."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from tiltjax.borrowed_settings import borrowed_settings
from tiltjax.errors import TiltjaxError
from tiltjax.inference.evidence.integral import UNKNOWN
from tiltjax.inference.evidence.prior_share import prior_share
from tiltjax.inference.explore.exploration import Explored, explore
from tiltjax.inference.explore.proposal import Proposal
from tiltjax.inference.fit import Fit, identity, make_result
from tiltjax.inference.reweighting import PoorSurrogate
from tiltjax.inference.run.checkpoint import is_writer, open_checkpoint
from tiltjax.inference.run.context import Context, checksum
from tiltjax.inference.run.progress import show_progress
from tiltjax.inference.samplers import sampler_named
from tiltjax.inference.settings import Settings
from tiltjax.inference.start import around, start_position
from tiltjax.likelihood.hierarchical import Likelihood
from tiltjax.results import Result

_WIDENING = 1.2
_SHARE_ERROR = 0.08
_UNEXPLORED = (
    "The exploration was skipped, so the chains may have missed modes far from their start. For that reason there is "
    "no ln Z and no prior share."
)


class Proposals(NamedTuple):
    """What a run has learnt, for other models to start from."""

    inside_cut: Proposal
    posterior: Proposal


@borrowed_settings()
def sample(
    likelihood: Likelihood,
    seed: int = 0,
    method: str = Settings.method,
    *,
    chains: int | None = None,
    min_ess: int = Settings.min_ess,
    max_rhat: float = Settings.max_rhat,
    max_draws: int = Settings.max_draws,
    max_tree_depth: int = Settings.max_tree_depth,
    target_acceptance: float = Settings.target_acceptance,
    start: Mapping[str, Any] | None = None,
    explore: bool = True,
    evidence: bool = True,
    progress: bool = True,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Result:
    """Sample the posterior inside the likelihood's cut, and estimate the evidence.

    The arguments from `chains` to `explore`, but for `min_ess`, are those of NUTS. Nested sampling ignores the
    first three and refuses the rest. Importance sampling refuses `start` and `explore`, and keeps the others in case
    NUTS must take over.

    Parameters
    ----------
    likelihood
        A `tj.Likelihood`, whose model holds the priors.
    seed
        The same seed gives the same draws on the same machine, versions and number of chains.
    method
        "nuts"; "nested", with jaxns; or "importance", which gives way to NUTS if its weights fail their checks.
    chains
        The number of chains. Default: 4 to 8 on a CPU, by its cores, and 16 on a GPU.
    min_ess
        The bulk effective sample size that every parameter must reach.
    max_rhat
        The chains run until every parameter's R-hat is below this.
    max_draws
        The iterations of each chain, before thinning, at which NUTS gives up. `result.converged` is then false.
    max_tree_depth
        A trajectory has fewer than 2**max_tree_depth leapfrog steps.
    target_acceptance
        The mean acceptance probability, with ramps for hard edges, to which warm-up tunes the step size.
    start
        A value for each free parameter, inside the prior and the cut. Every chain begins its warm-up there.
        Default: particles of the exploration.
    explore
        If false, explore only around `start`, which must be given, and not the whole prior. Modes far from it
        may be missed, so the result has no evidence and no prior share.
    evidence
        If false, skip the prior share, and the work for ln Z after NUTS.
    progress
        Show a bar in a terminal or notebook, and plain lines in a log.
    checkpoint
        A folder for the run's state. The same call then resumes a stopped run.

    Returns
    -------
    Result
        The draws, their diagnostics and ln Z. See `result.summary()`.
    """
    if not isinstance(likelihood, Likelihood):
        raise TiltjaxError(f"{likelihood!r} is not a likelihood. Use tj.Likelihood(model, events, injections).")
    settings = Settings(
        method, chains or 0, min_ess, max_rhat, max_draws, max_tree_depth, target_acceptance, start, explore
    )
    error = sampler_named(method).evidence_error if evidence else None
    title = f"{likelihood.model.name} on {likelihood.schedule.placement}, {likelihood.precision}"
    settings.check(likelihood)
    with (
        open_checkpoint(checkpoint, lambda: run_identity(likelihood, seed, evidence, **vars(settings))) as saved,
        show_progress(title, progress and is_writer()) as display,
    ):
        if saved:
            display.update("resuming from the checkpoint")
        context = Context(likelihood, seed, saved, display)
        fit = full_run(context, settings, error)[0] if explore else _unexplored_run(context, settings)
        result = make_result(context, fit, settings)
    return result if checkpoint is None else result.with_attrs(identity=saved.identity)


def run_identity(likelihood: Likelihood, seed: int = 0, evidence: bool = True, **settings: Any) -> dict[str, Any]:
    """All that must be the same for a call of `sample` to resume another. `settings` are its other keywords."""
    return identity(likelihood, seed=seed, evidence=evidence, **Settings(**settings).identity(likelihood.schedule))


def full_run(
    context: Context, settings: Settings, evidence_error: float | None, share_error: float = _SHARE_ERROR
) -> tuple[Fit, Proposals]:
    """From the prior to a posterior and, unless `evidence_error` is None, an evidence and a prior share."""
    sampler, background = sampler_named(settings.method), ThreadPoolExecutor(1)
    preparing = background.submit(sampler.prepare, context, settings)
    background.shutdown(wait=False)
    if len(context.likelihood.schedule.placement.devices) > 1:
        preparing.result()  # several devices must all get their calls in one order
    explored = explore(context)
    share, inside_cut = (UNKNOWN, explored.proposal) if evidence_error is None else prior_share(context, share_error)
    if not preparing.done():
        context.progress.update("compiling")
    preparing.result()
    fit, explored = with_good_surrogate(
        context, explored, partial(sampler.run, settings=settings, evidence_error=evidence_error)
    )
    return replace(with_doubts(fit, explored), prior_share=share), Proposals(inside_cut, explored.proposal)


def with_good_surrogate[Outcome](
    context: Context, explored: Explored, run: Callable[[Context, Explored], Outcome]
) -> tuple[Outcome, Explored]:
    """`run`, and again with a larger subsample whenever reweighting shows the need, up to all of the data."""
    while True:
        try:
            return run(context, explored), explored
        except PoorSurrogate as poor:
            context, cut = (
                context.within(f"larger subsample {checksum(poor.positions)}"),
                explored.surrogate.soft_cut.cut,
            )
            nearby = explore(context, explored.proposal.widened(_WIDENING), cut, 2 * explored.scale, poor.positions)
            explored = nearby._replace(doubts=explored.doubts or nearby.doubts)


def with_doubts(fit: Fit, explored: Explored) -> Fit:
    """A run has not converged, and has no evidence, if its independent populations disagree."""
    if not explored.doubts:
        return fit
    message = (
        f"Independent populations of particles still disagree after more effort: {' and '.join(explored.doubts)}. "
        "Modes may be missing or out of proportion, so there is no ln Z. Fit each mode apart, with narrower priors."
    )
    return replace(fit, converged=False, evidence=UNKNOWN, messages=(*fit.messages, message))


def _unexplored_run(context: Context, settings: Settings) -> Fit:
    assert settings.start is not None
    nearby = explore(context, around(start_position(context.likelihood, settings.start)))
    run = partial(sampler_named(settings.method).run, settings=settings, evidence_error=None)
    fit = with_doubts(*with_good_surrogate(context, nearby, run))
    return replace(fit, evidence=UNKNOWN, messages=(*fit.messages, _UNEXPLORED))
