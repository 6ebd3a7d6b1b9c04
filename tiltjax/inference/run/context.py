"""What every stage of a run needs: the likelihood, random numbers, a checkpoint and a progress display."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from tiltjax.errors import TiltjaxError, whole_number
from tiltjax.inference.explore.proposal import Proposal, log_prior
from tiltjax.inference.run.checkpoint import Checkpoint
from tiltjax.inference.run.progress import Progress
from tiltjax.likelihood.estimate import Estimate
from tiltjax.likelihood.hierarchical import Likelihood
from tiltjax.likelihood.subsample.estimator import Subsample
from tiltjax.likelihood.subsample.surrogate import Surrogate
from tiltjax.models import Model
from tiltjax.parameters import listed

_ROWS_TO_CHECK = 16


class Points(NamedTuple):
    """Draws from a proposal, with ln L after the cut."""

    positions: np.ndarray
    log_proposal: np.ndarray
    log_likelihood: np.ndarray

    @staticmethod
    def join(parts: "Sequence[Points]") -> "Points":
        return Points(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def log_weights(self) -> np.ndarray:
        return log_prior(self.positions) + self.log_likelihood - self.log_proposal


@dataclass(frozen=True)
class Context:
    """Each step has a `key`, which names its record in the checkpoint and seeds its random numbers."""

    likelihood: Likelihood
    seed: int = 0
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    progress: Progress = field(default_factory=Progress)
    scope: str = ""

    def __post_init__(self) -> None:
        whole_number("seed", self.seed, 0)
        require_parameters(self.likelihood.model)

    def within(self, scope: str) -> "Context":
        """The same context for steps whose keys may be in use already."""
        return replace(self, scope=f"{self.scope}{scope}/")

    def step[Record: tuple](self, key: str, kind: type[Record], compute: Callable[[], Record]) -> Record:
        return self.checkpoint.step(self.scope + key, kind, compute)

    @property
    def size(self) -> int:
        """The number of free parameters, counting each element of an array."""
        return self.likelihood.model.prior.size

    def random(self, key: str) -> np.random.Generator:
        # Models in one comparison get independent numbers, so that their errors add in quadrature.
        return np.random.default_rng(
            [self.seed, zlib.crc32(f"{self.likelihood.model.name}/{self.scope}{key}".encode())]
        )

    def draw(self, key: str, proposal: Proposal, count: int, surrogate: Surrogate | None = None) -> Points:
        """A step that draws points and evaluates them, on all of the data unless a `surrogate` is given."""

        def compute() -> Points:
            positions = proposal.draw(self.random(key), count)
            return Points(positions, proposal.log_prob(positions), self.log_likelihood(positions, surrogate))

        return self.step(key, Points, compute)

    def log_likelihood(self, positions: np.ndarray, surrogate: Surrogate | None = None) -> np.ndarray:
        """After the cut."""
        if surrogate is not None:
            return surrogate.soft_cut.log_likelihood(self.estimate(positions, surrogate.subsample))
        estimate = self.estimate(positions)
        return np.where(self.likelihood.cut.passes(estimate), estimate.log_likelihood, -np.inf)

    def saved_estimate(self, key: str, positions: np.ndarray) -> Estimate:
        """`estimate` on all of the data, as a step. Its record shows whether the model's code has changed since."""
        key = f"{key} {checksum(positions)}"
        if (saved := self.checkpoint.get(self.scope + key)) is not None:
            rows = np.flatnonzero(self.likelihood.cut.passes(Estimate(**saved)))[:_ROWS_TO_CHECK]
            params = self.likelihood.model.prior.params_at(positions[rows]) if len(rows) else None
            if params and not self.likelihood.gives(params, saved["log_likelihood"][rows]):
                raise TiltjaxError(
                    f"The code of model {self.likelihood.model.name!r} has changed since its checkpoint was saved. "
                    "Restore it, choose another folder, or delete the checkpoint to start afresh."
                )
        return self.step(key, Estimate, lambda: self.estimate(positions))

    def estimate(self, positions: np.ndarray, subsample: Subsample | None = None) -> Estimate:
        """At positions of shape (count, size), on all of the data unless a `subsample` is given."""
        model = self.likelihood.model
        params: Any = model.prior.params_at(positions)
        estimate = (subsample or self.likelihood.estimator).evaluate(params)
        if (broken := np.isnan(estimate.log_likelihood)).any():
            where = listed({name: values[broken][0] for name, values in params.items()}, params)
            raise TiltjaxError(
                f"Model {model.name!r} is NaN, infinite or negative on the data at {where}. Fix it there, or narrow "
                "its priors."
            )
        return estimate


def checksum(positions: np.ndarray) -> int:
    """For the keys of steps that hold at these positions alone. Another machine's rounding seldom changes it."""
    return zlib.crc32(positions.astype(np.float16).tobytes())


def require_parameters(model: Model) -> None:
    if not model.parameters:
        raise TiltjaxError(f"Model {model.name!r} has no free parameter, so there is nothing to sample. Free one.")
