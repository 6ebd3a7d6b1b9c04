"""What every sampler offers."""

from abc import abstractmethod
from typing import Protocol

from tiltjax.inference.explore.exploration import Explored
from tiltjax.inference.fit import Fit
from tiltjax.inference.run.context import Context
from tiltjax.inference.settings import Settings


class Sampler(Protocol):
    """A subclass needs only `run`.

    Attributes
    ----------
    options
        The fields of `Settings` that it reads, beside `method` and `min_ess`. Others are refused or ignored.
    evidence_error
        The error in ln Z that `tj.sample` asks it to reach.
    max_ess
        The largest `min_ess` that it accepts.
    """

    options: tuple[str, ...] = ()
    evidence_error: float = 0.04
    max_ess: int = 10**6

    def prepare(self, context: Context, settings: Settings) -> None:
        """Compile ahead of `run`. This is called in another thread, during the exploration."""
        return

    @abstractmethod
    def run(self, context: Context, explored: Explored, settings: Settings, evidence_error: float | None) -> Fit:
        """Draw from the posterior inside the cut, as positions in the space where the prior is standard normal.

        `explored` has a cheap surrogate of the likelihood, particles that follow it, and a proposal fitted to them.
        `context` evaluates either likelihood, and gives random numbers and checkpointed steps.
        If `evidence_error` is None, nobody needs ln Z.
        """
