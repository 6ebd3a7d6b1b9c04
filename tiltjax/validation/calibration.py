"""`tj.calibrate`: fit catalogs whose truth is drawn from the prior, and see whether the truth ranks uniformly."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from tiltjax.borrowed_settings import borrowed_settings
from tiltjax.errors import TiltjaxError, whole_number
from tiltjax.inference.fit import identity
from tiltjax.inference.run.checkpoint import is_writer, open_checkpoint
from tiltjax.inference.run.progress import show_progress
from tiltjax.inference.sampling import sample
from tiltjax.likelihood.hierarchical import Likelihood
from tiltjax.models import Model
from tiltjax.parameters import by_element, one_point
from tiltjax.simulate import Mock, simulate

SIMULATION: dict[str, Any] = {"events": 10, "samples": 1000, "found_injections": 10_000}
SAMPLER = {"min_ess": 100, "max_rhat": 1.05}
LEAST_P = 0.01
# A draw is near the cut when what the cut limits is within this factor of its limit.
_NEAR = 2.0
_NOTABLE_SHARE = 0.01


class _Trial(NamedTuple):
    """One fitted catalog. `ranks` and `contraction` have an entry for each of `names`."""

    names: Any
    ranks: Any
    contraction: Any
    converged: Any
    near_cut: Any
    truth_passes: Any
    variance: Any


@dataclass(frozen=True, eq=False)
class Calibration:
    """Each table has a row for each catalog. Print it for the verdict.

    `ranks` are the shares of the posterior below the truth, for each parameter, the rate and ln L. `contraction` is
    the posterior's standard deviation over the prior's. `fits` has `converged`, `near_cut` (the share of draws within
    a factor of two of the cut), `truth_passes` (the cut) and `variance` (the median Monte Carlo variance of ln L).
    """

    name: str
    ranks: pd.DataFrame
    contraction: pd.DataFrame
    fits: pd.DataFrame

    @cached_property
    def p_values(self) -> dict[str, float]:
        """Of the Kolmogorov-Smirnov test that each column of `ranks` is uniform."""
        return {str(name): float(stats.kstest(ranks, "uniform").pvalue) for name, ranks in self.ranks.items()}

    @property
    def combined_p(self) -> float:
        """By Fisher's method, as in Bilby's P-P test."""
        return float(stats.combine_pvalues(np.maximum(list(self.p_values.values()), 1e-300)).pvalue)

    @property
    def passed(self) -> bool:
        return self.combined_p > LEAST_P

    def __str__(self) -> str:
        table = pd.DataFrame({"p": self.p_values, "mean rank": self.ranks.mean()})
        table["posterior width / prior width"] = self.contraction.median()
        verdict = "are consistent with uniform" if self.passed else "are NOT uniform"
        lines = [
            f"Calibration of {self.name} on {len(self.ranks)} catalogs",
            table.to_string(float_format="{:.3f}".format, na_rep=""),
            f"The ranks {verdict}: combined p = {self.combined_p:.3g}.",
            f"Var(ln L) has a median of {self.fits['variance'].median():.2g}, and {self.fits['near_cut'].mean():.2%} "
            f"of draws lie within a factor of {_NEAR:g} of the cut.",
        ]
        outside = int((~self.fits["truth_passes"]).sum())
        if outside or self.fits["near_cut"].mean() > _NOTABLE_SHARE:
            lines.append(
                f"The truth fails the cut in {outside} catalogs. A cut that binds bends the ranks by itself: use more "
                "samples and injections, or narrower priors."
            )
        if unconverged := int((~self.fits["converged"]).sum()):
            lines.append(f"{unconverged} fits did not converge. Their ranks count all the same.")
        return "\n".join(lines)


@borrowed_settings()
def calibrate(
    model: Model,
    catalogs: int = 100,
    *,
    seed: int = 0,
    simulation: Mapping[str, Any] | None = None,
    likelihood: Mapping[str, Any] | None = None,
    sampler: Mapping[str, Any] | None = None,
    progress: bool = True,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Calibration:
    """Simulation-based calibration (Talts et al. 2018, arXiv:1804.06788) of a model, its likelihood and the sampler.

    `simulation`, `likelihood` and `sampler` hold keywords of `tj.simulate`, `tj.Likelihood` and `tj.sample`. Each
    catalog has its own injections. With a `checkpoint` folder, the same call resumes, or adds more catalogs.
    """
    catalogs, seed = whole_number("catalogs", catalogs, most=10**5), whole_number("seed", seed, 0)
    if not isinstance(model, Model) or not model.parameters:
        raise TiltjaxError(f"Calibration needs a model with a free parameter, not {model!r}.")
    model = model.frozen()
    simulation, sampler = SIMULATION | dict(simulation or {}), SAMPLER | dict(sampler or {})
    if "seed" in simulation | sampler:
        raise TiltjaxError("Each catalog needs a seed of its own. Give `seed` to tj.calibrate itself.")

    def prepare(index: int) -> tuple[Mock, Likelihood, np.random.Generator]:
        rng = np.random.default_rng([seed, index])
        truth = model.prior.params_at(rng.standard_normal((1, model.prior.size)))
        mock = simulate(model, one_point(truth), seed=int(rng.integers(2**31)), **simulation)
        return mock, Likelihood(model, mock.events, mock.injections, **likelihood or {}), rng

    def fit(index: int) -> _Trial:
        try:
            return _fit(*prepare(index), sampler)
        except TiltjaxError as error:
            raise TiltjaxError(f"Catalog {index + 1}: {error}") from error

    trials = []
    with (
        open_checkpoint(checkpoint, lambda: identity(prepare(0)[1], **sampler)) as saved,
        show_progress(model.name, progress and is_writer()) as display,
    ):
        for index in range(catalogs):
            display.update("calibrating", index / catalogs, f"catalog {index + 1} of {catalogs}")
            trials.append(saved.step(f"catalog/{index}", _Trial, partial(fit, index)))
    names, ranks, contraction, *fits = (np.array(field) for field in zip(*trials, strict=True))
    return Calibration(
        model.name,
        pd.DataFrame(ranks, columns=names[0].tolist()),
        pd.DataFrame(contraction, columns=names[0].tolist()),
        pd.DataFrame(dict(zip(_Trial._fields[3:], fits, strict=True))),
    )


def _fit(mock: Mock, likelihood: Likelihood, rng: np.random.Generator, sampler: Mapping[str, Any]) -> _Trial:
    result = sample(likelihood, int(rng.integers(2**31)), **{**sampler, "evidence": False, "progress": False})
    at_truth = likelihood.evaluate(mock.truth)
    # Ranks of ln L catch a posterior that ignores the data, whose parameters alone would rank uniformly.
    truth: dict[str, Any] = by_element(mock.truth, leading=0) | {"log_likelihood": float(at_truth.log_likelihood)}
    if "rate" in truth:
        # Under the rate's 1 / rate prior, the expected number of detections given N of them follows Gamma(N).
        truth["rate"] = truth["rate"] * rng.gamma(len(mock.events)) / len(mock.events)
    kept = result.rows(sampler["min_ess"])
    draws = by_element(result.draws()) | {"log_likelihood": result.sample_stats["log_likelihood"].values.ravel()}
    # The random fraction makes a uniform rank among a finite number of draws exactly continuous.
    ranks = [(np.sum(draws[name][kept] < value) + rng.random()) / (len(kept) + 1) for name, value in truth.items()]
    widths = _prior_widths(likelihood.model)
    return _Trial(
        names=list(truth),
        ranks=ranks,
        contraction=[draws[name].std() / widths.get(name, np.nan) for name in truth],
        converged=result.converged,
        near_cut=np.mean(result.sample_stats["cut_margin"].values < np.log(_NEAR)),
        truth_passes=bool(likelihood.cut.passes(at_truth)),
        variance=np.median(result.sample_stats["variance"]),
    )


def _prior_widths(model: Model) -> dict[str, float]:
    return {name: float(values.std()) for name, values in by_element(model.prior.sample(1024)).items()}
