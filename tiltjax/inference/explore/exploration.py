"""The first stage of every run: find the posterior's modes, and have independent populations agree on them."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tiltjax.inference.evidence.importance import ImportanceSample, integrate
from tiltjax.inference.explore.mixture_fit import fit_proposal, fit_to_both
from tiltjax.inference.explore.particles import Moved, move
from tiltjax.inference.explore.proposal import Proposal
from tiltjax.inference.explore.tempering import Cooling, Effort
from tiltjax.inference.run.context import Context, Points
from tiltjax.inference.run.progress import Progress
from tiltjax.likelihood.cuts import Cut
from tiltjax.likelihood.subsample.choice import SAMPLING_SCALE
from tiltjax.likelihood.subsample.surrogate import SoftCut, Surrogate

POPULATIONS = 2
# In each population: for each parameter whose modes remain to be found, and for each whose are known.
_PARTICLES_TO_SEARCH, _PARTICLES_TO_FOLLOW = 48, 16
_FEWEST_PARTICLES = 384
_ANCHORS = 192
_ATTEMPTS = 3
_PILOT_ERROR = 0.1
# Shares of a mode may differ by this, and by half of their mean. Values of ln Z may by this, and by three errors.
_SHARE_TOLERANCE = 0.05
_EVIDENCE_TOLERANCE = 0.2


class Explored(NamedTuple):
    """`positions`, over (population, particle), follow the posterior of the `surrogate`, which `proposal` fits.

    `scale` is the size of its subsample, and `doubts` say where the populations disagree.
    """

    surrogate: Surrogate
    proposal: Proposal
    positions: np.ndarray
    scale: int = SAMPLING_SCALE
    doubts: tuple[str, ...] = ()

    @property
    def flat(self) -> np.ndarray:
        return self.positions.reshape(-1, self.positions.shape[-1])

    def integrate(self, context: Context, error: float, min_ess: float = 0) -> ImportanceSample:
        """The surrogate's evidence by importance sampling."""
        return integrate(context, self.surrogate, self.proposal, self.flat, error, min_ess)


def particle_count(size: int, unknown: int) -> int:
    """For each population, if `unknown` of the `size` parameters start from their prior."""
    return max(_PARTICLES_TO_SEARCH * unknown, _PARTICLES_TO_FOLLOW * size, _FEWEST_PARTICLES // (1 if unknown else 2))


def explore(
    context: Context,
    start: Proposal | None = None,
    cut: Cut | None = None,
    scale: int = SAMPLING_SCALE,
    known: np.ndarray | None = None,
    rough: bool = False,
    unknown: int = 0,
) -> Explored:
    """Find the posterior inside a cut, by default the run's own, from the prior or another `start`.

    If the populations disagree, it begins again with more effort. Modes that an earlier attempt has found stay in the
    proposal, as do any at the `known` positions. A `rough` exploration fits its subsample to fewer anchors.
    `unknown` counts the parameters for which a `start` is only their prior.
    """
    soft_cut, count = (
        SoftCut.of(cut or context.likelihood.cut),
        particle_count(context.size, unknown if start else context.size),
    )
    known = np.zeros((0, context.size)) if known is None else known
    for attempt in range(_ATTEMPTS):
        within, effort = (
            context.within(f"exploring {attempt}"),
            Effort((POPULATIONS, count << attempt), 1 + attempt / 2, _ANCHORS // (3 if rough else 1), scale),
        )
        cooling = Cooling(within, soft_cut, start or Proposal.prior(context.size), effort, known)
        cooling.run()
        if not (explored := _pooled(within, cooling, known)).doubts:
            break
        known, scale = explored.flat, explored.scale
    return explored


def _pooled(context: Context, cooling: Cooling, known: np.ndarray) -> Explored:
    """Let all particles move among the modes that any has found, and compare them with before."""
    before = cooling.moved
    positions = np.concatenate([before.history.flat, known])
    pooled = context.step(
        "pooled fit", Proposal, partial(fit_proposal, positions, np.ones(len(positions)), before.independent)
    )
    moves = (cooling.path, cooling.temperature, before.last, [pooled] * POPULATIONS, float(before.step), 1.0)
    after = context.step("pooled moves", Moved, partial(move, *moves, context.random("pooled moves")))
    # Weighted draws owe nothing to the particles' own noise.
    quiet = replace(context, progress=Progress())
    pilots = [
        integrate(quiet.within(f"pilot {index}"), cooling.surrogate, *own, _PILOT_ERROR)
        for index, own in enumerate(zip(cooling.proposals, before.last.positions, strict=True))
    ]
    states, pilot = (
        np.concatenate([before.history.flat, after.history.flat]),
        Points.join([each.points for each in pilots]),
    )
    fit = partial(fit_to_both, states, after.independent, pilot.positions, pilot.log_weights)
    doubts = (*_doubts_about_modes(pooled, before, after), *_doubts_about_evidence(pilots))
    return Explored(cooling.surrogate, context.step("fit", Proposal, fit), after.last.positions, cooling.scale, doubts)


def _doubts_about_modes(pooled: Proposal, before: Moved, after: Moved) -> list[str]:
    """The components of the pooled proposal stand for the modes."""
    shares = np.array([pooled.memberships(each).mean(1) for each in (*before.positions, after.history.flat)])
    least, most = shares.min(0), shares.max(0)
    excess = most - least - (most + least) / 4
    if excess[worst := excess.argmax()] <= _SHARE_TOLERANCE:
        return []
    return [f"they give one mode from {least[worst]:.0%} to {most[worst]:.0%} of the posterior"]


def _doubts_about_evidence(pilots: list[ImportanceSample]) -> list[str]:
    """Each population's ln Z comes from draws of its own proposal, so it lacks what that population lacks."""
    evidences = [each.integral for each in pilots]
    gap = np.ptp([each.log_value for each in evidences])
    agree = gap < _EVIDENCE_TOLERANCE + 3 * math.hypot(*(each.error for each in evidences))
    return [] if agree else [f"their values of ln Z differ by {gap:.2g}"]
