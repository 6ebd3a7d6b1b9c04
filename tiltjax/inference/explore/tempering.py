"""Sequential Monte Carlo on subsamples: populations cool side by side, and never exchange a particle."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from tiltjax.inference.explore.anchors import Anchors, Errors, errors_at, fit_subsample
from tiltjax.inference.explore.empty_prior import no_point_passes
from tiltjax.inference.explore.mixture_fit import fit_proposal
from tiltjax.inference.explore.particles import Moved, Particles, Path, Temperature, move
from tiltjax.inference.explore.proposal import Proposal
from tiltjax.inference.run.context import Context
from tiltjax.likelihood.subsample.choice import is_whole
from tiltjax.likelihood.subsample.surrogate import SoftCut, Surrogate
from tiltjax.weights import effective_size, resampled

_EFFECTIVE_SHARE = 0.5
_MOST_STAGES, _LEAST_STEP = 200, 1e-12
_MOST_FIRST_BATCHES, _FEWEST_FIRST_PARTICLES = 32, 24
_STAGES_PER_SUBSAMPLE = 4
_ANCHORS = 48
# The wall starts this wide in the log of what the cut limits, and narrows until this share of the particles pass.
_WALL_WIDTH = {"variance": 0.15, "n_eff": 0.3}
_PASSING_SHARE = 0.65
_LEAST_WALL_WIDTH = 0.004
_WALL_WIDTH_IN_ERRORS = 1.5
# With more scatter in ln L, a third of the draws would be lost in reweighting.
_TOLERANCE = 0.65
_DRIFT_IN_ERRORS = 4.0


class Effort(NamedTuple):
    """`mixing` is in correlation lengths for each stage. The rest describe the last subsample."""

    shape: tuple[int, int]  # populations, and particles in each
    mixing: float
    anchors: int
    scale: int


class Cooling:
    """Populations on their way from draws of `start` to a target. The last subsample also serves for `known` points.

    Each stage raises the weight of the target as far as half of the particles still count, fits each population a
    proposal, resamples and moves. Every few stages, a new subsample is chosen for where the particles have got to.
    """

    moved: Moved
    proposals: list[Proposal]
    errors: Errors

    def __init__(self, context: Context, soft_cut: SoftCut, start: Proposal, effort: Effort, known: np.ndarray) -> None:
        self._context, self._effort, self._known, self._soft_cut = context, effort, known, soft_cut
        positions = start.draw(context.random("start"), math.prod(effort.shape))
        self.anchors, self.scale = Anchors.at(context, "anchors", positions[:_ANCHORS]), effort.scale
        self.path = Path(context, start, Surrogate(fit_subsample(context, self.anchors, _ANCHORS // 2, 1), soft_cut))
        particles = context.step("start", Particles, partial(self._first_particles, positions))
        if not np.isfinite(particles.log_likelihood).any():
            raise no_point_passes(context, soft_cut.cut, positions)
        self.temperature, self._width = Temperature(0.0, 0.0), _WALL_WIDTH[soft_cut.cut.kind]
        self._particles, self._history, self._step, self._independent = particles, particles, 0.5, 1.0

    def _first_particles(self, positions: np.ndarray) -> Particles:
        """Where the likelihood is nearly always zero, more draws take the places of those that have none."""
        shape, random = self._effort.shape, self._context.random("more starts")
        particles = self.path.particles_at(positions.reshape(*shape, -1))
        for _ in range(_MOST_FIRST_BATCHES):
            if np.isfinite(particles.log_likelihood).sum(1).min() >= _FEWEST_FIRST_PARTICLES:
                break
            more = self.path.particles_at(self.path.start.draw(random, len(positions)).reshape(*shape, -1))
            both = Particles.join([particles, more])
            particles = both.at(np.argsort(np.isneginf(both.log_likelihood), kind="stable")[:, : shape[1]])
        return particles

    @property
    def surrogate(self) -> Surrogate:
        """With the wall as it stands."""
        return Surrogate(
            self.path.surrogate.subsample, replace(self._soft_cut, stiffness=np.array(self.temperature.stiffness))
        )

    def run(self) -> None:
        for index in range(_MOST_STAGES):
            stage, goal = self._context.within(f"stage {index}"), Temperature(1.0, self._width**-2)
            new = _next_temperature(self.temperature, goal, self._particles)
            stage.progress.update("exploring", detail=f"stage {index + 1}, with {new.beta:.2g} of ln L")
            is_last = new == goal or index + 1 == _MOST_STAGES
            start = self._advance(stage, goal if is_last else new, is_last, (index + 1) % _STAGES_PER_SUBSAMPLE == 0)
            if is_last and self._is_good_enough(stage) and not _are_drifting(start, self._particles):
                break
        if not self._soft_cut.cut.passes(self.anchors.estimate).any():
            raise no_point_passes(self._context, self._soft_cut.cut, self.anchors.positions)

    def _advance(self, stage: Context, new: Temperature, is_last: bool, is_due: bool) -> Particles:
        """One stage. It returns the particles as they were before its moves."""
        old, particles, history = self.temperature, self._particles, self._history
        weights = softmax(new.log_density(history) - old.log_density(history), axis=1)
        self.proposals = [
            stage.step(f"fit {number}", Proposal, partial(fit_proposal, *own, self._independent))
            for number, own in enumerate(zip(history.positions, weights, strict=True))
        ]
        log_weights = new.log_density(particles) - old.log_density(particles)
        if is_last or is_due:
            self._renew_subsample(stage, weights, is_last)
            before, particles = (
                particles,
                stage.step("anew", Particles, partial(self.path.particles_at, particles.positions)),
            )
            # No particle may take over through the noise between two subsamples.
            change = new.log_density(particles) - new.log_density(before)
            log_weights += np.minimum(change, np.median(change) + 2)
        random = stage.random("resampling")
        particles = particles.at(np.array([resampled(own, len(own), random) for own in log_weights]))
        moves = (self.path, new, particles, self.proposals, self._step, self._effort.mixing, stage.random("moves"))
        self.temperature, self.moved = new, stage.step("moves", Moved, partial(move, *moves))
        self._particles, self._history = self.moved.last, self.moved.history
        self._step, self._independent = float(self.moved.step), self.moved.independent
        return particles

    def _renew_subsample(self, stage: Context, weights: np.ndarray, is_last: bool) -> None:
        """New anchors come from the weighted history. Small components get more than their share."""
        count, known = (self._effort.anchors, self._known) if is_last else (_ANCHORS, self._known[:0])
        pairs = zip(self.proposals, self._history.positions, strict=True)
        favours = [(1 / each.shares) @ each.memberships(own) for each, own in pairs]
        chances = np.concatenate([(weights * favours).ravel(), np.full(len(known), 1 / max(len(known), 1))])
        order = np.argsort(-np.log(chances + 1e-300) - stage.random("anchors").gumbel(size=len(chances)))
        new = Anchors.at(stage, "anchors", np.concatenate([self._history.flat, known])[order[:count]])
        self.anchors = new.before(self.anchors, 2 * count if self.temperature.beta == 1 else _ANCHORS)
        subsample = fit_subsample(stage, self.anchors, max(count // 3, _ANCHORS // 2), self.scale if is_last else 1)
        self.path = replace(self.path, surrogate=Surrogate(subsample, self._soft_cut))

    def _is_good_enough(self, stage: Context) -> bool:
        """Test the surrogate at new points. If it falls short, aim for another wall or a larger subsample."""
        fresh = Anchors.at(stage, "test", stage.random("test").permutation(self._particles.flat)[:_ANCHORS])
        self.errors = errors_at(stage, self.path.surrogate, fresh)
        self.anchors = fresh.before(self.anchors, len(self.anchors.positions))
        least, passing = (
            max(_WALL_WIDTH_IN_ERRORS * self.errors.margin, _LEAST_WALL_WIDTH),
            np.mean(self._particles.wall == 0),
        )
        # A wall narrower than the margin's error would hide points that pass.
        hides = self._soft_cut.power > 0 and least > 1.5 * self._width and passing < 0.95
        if (hides or self.errors.log_likelihood > _TOLERANCE) and not is_whole(stage.likelihood.estimator, self.scale):
            self.scale *= 2
        elif passing < _PASSING_SHARE and self._width > 1.5 * least:
            self._width = max(self._width * max(0.8 * passing, 0.2), least)
        else:
            return True
        return False


def _are_drifting(before: Particles, after: Particles) -> bool:
    """A new subsample can open a region in which the last one was zero. The particles need time to fill it."""
    centres, widths = ([moment(each.flat, axis=0) for each in (before, after)] for moment in (np.mean, np.std))
    changes = np.abs([centres[1] - centres[0], widths[1] - widths[0]]) / widths[1]
    return bool(changes.max() > _DRIFT_IN_ERRORS * 2 / math.sqrt(len(after.flat)))


def _next_temperature(now: Temperature, goal: Temperature, particles: Particles) -> Temperature:
    change = (goal.log_density(particles) - now.log_density(particles)).ravel()

    def surplus(log_step: float) -> float:
        return effective_size(math.exp(log_step) * change) - _EFFECTIVE_SHARE * len(change)

    least = math.log(_LEAST_STEP)
    if surplus(0.0) >= 0:
        return goal
    return now.towards(goal, math.exp(brentq(surplus, least, 0.0, xtol=1e-3) if surplus(least) > 0 else least))
