"""Populations of particles at some temperature, and the moves that keep them there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tiltjax.inference.explore.proposal import Proposal, log_prior, log_total
from tiltjax.inference.run.context import Context
from tiltjax.likelihood.subsample.surrogate import Surrogate

_ACCEPTANCE = 0.3
_SNAPSHOTS = 3


class Particles(NamedTuple):
    """Each field is over (population, particle). The last two are the `parts` of a soft cut."""

    positions: np.ndarray
    log_start: np.ndarray
    log_likelihood: np.ndarray
    wall: np.ndarray

    @staticmethod
    def join(parts: "Sequence[Particles]") -> "Particles":
        return Particles(*(np.concatenate(field, axis=1) for field in zip(*parts, strict=True)))

    def at(self, rows: Any) -> "Particles":
        """`rows` has the particles to take from each population."""
        return Particles(*(field[np.arange(len(field))[:, None], rows] for field in self))

    @property
    def flat(self) -> np.ndarray:
        """The positions of all populations."""
        return self.positions.reshape(-1, self.positions.shape[-1])


class Temperature(NamedTuple):
    """The density start^(1 - beta) (prior L)^beta, under a wall of some stiffness. Its log is linear in both."""

    beta: float
    stiffness: float

    def towards(self, goal: "Temperature", share: float) -> "Temperature":
        return (
            goal
            if share == 1
            else Temperature(*(now + share * (end - now) for now, end in zip(self, goal, strict=True)))
        )

    def log_density(self, particles: Particles) -> np.ndarray:
        log_target = log_prior(particles.positions) + np.maximum(particles.log_likelihood, -1e15)
        return particles.log_start + self.beta * (log_target - particles.log_start) - self.stiffness * particles.wall


@dataclass(frozen=True)
class Path:
    """The way from a `start` to a surrogate's posterior."""

    context: Context
    start: Proposal
    surrogate: Surrogate

    def particles_at(self, positions: np.ndarray) -> Particles:
        flat = positions.reshape(-1, positions.shape[-1])
        parts = self.surrogate.soft_cut.parts(self.context.estimate(flat, self.surrogate.subsample))
        return Particles(
            positions, *(each.reshape(positions.shape[:2]) for each in (self.start.log_prob(flat), *parts))
        )


class Moved(NamedTuple):
    """A few states of each particle side by side, the last one last; the tuned `step`; and how far they have come."""

    positions: np.ndarray
    log_start: np.ndarray
    log_likelihood: np.ndarray
    wall: np.ndarray
    step: Any
    mixing: Any

    @property
    def history(self) -> Particles:
        return Particles(*self[:4])

    @property
    def last(self) -> Particles:
        return Particles(*(np.split(field, _SNAPSHOTS, axis=1)[-1] for field in self.history))

    @property
    def independent(self) -> float:
        """The share of the history that counts as independent draws."""
        return min((0.4 + 0.4 * self.mixing) / _SNAPSHOTS, 1.0)


def move(
    path: Path,
    temperature: Temperature,
    particles: Particles,
    proposals: Sequence[Proposal],
    step: float,
    effort: float,
    random: np.random.Generator,
) -> Moved:
    """Metropolis-Hastings moves, with a proposal for each population, until `effort` correlation lengths are covered.

    Independent draws carry particles between modes, and keep those in proportion. Local steps reach where the
    proposal is thin.
    """
    terms = [proposal.log_terms(own) for proposal, own in zip(proposals, particles.positions, strict=True)]
    states: list[Particles] = []
    mixing, jump_share = 0.0, 0.5
    while len(states) < _SNAPSHOTS or (mixing < effort and len(states) < 10 * effort):
        jumps = random.random(particles.wall.shape) < jump_share
        positions = np.stack(
            [
                np.where(jump[:, None], each.draw(random, len(own)), each.draw_near(random, own, own_terms, step))
                for each, own, own_terms, jump in zip(proposals, particles.positions, terms, jumps, strict=True)
            ]
        )
        offered = path.particles_at(positions)
        new_terms = [proposal.log_terms(own) for proposal, own in zip(proposals, positions, strict=True)]
        gain = temperature.log_density(offered) - temperature.log_density(particles)
        accepted = -random.exponential(size=jumps.shape) < gain - _log_proposal(new_terms, jumps) + _log_proposal(
            terms, jumps
        )
        particles = Particles(
            np.where(accepted[..., None], positions, particles.positions),
            *(np.where(accepted, new, old) for new, old in zip(offered[1:], particles[1:], strict=True)),
        )
        terms = [np.where(*each) for each in zip(accepted, new_terms, terms, strict=True)]
        states.append(particles)
        by_jumps, by_steps = accepted[jumps].mean(), accepted[~jumps].mean() * (1 - math.sqrt(1 - step**2))
        mixing += jump_share * by_jumps + (1 - jump_share) * by_steps
        jump_share = float(np.clip(by_jumps / (by_jumps + 2 * by_steps + 1e-9), 0.2, 0.8))
        step = min(step * math.exp(accepted[~jumps].mean() - _ACCEPTANCE), 0.9)
    kept = [states[len(states) * (index + 1) // _SNAPSHOTS - 1] for index in range(_SNAPSHOTS)]
    return Moved(*Particles.join(kept), step, mixing)


def _log_proposal(terms: Sequence[np.ndarray], jumps: np.ndarray) -> np.ndarray:
    """The density that each move leaves unchanged. Only the jumps draw from the prior too."""
    return np.where(jumps, [log_total(each) for each in terms], [log_total(each[:-1]) for each in terms])
