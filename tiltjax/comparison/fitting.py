"""`tj.compare`: fit the reference in full, and every other model from it."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tiltjax.borrowed_settings import borrowed_settings
from tiltjax.comparison.across_models import data_errors, lifted_maxima
from tiltjax.comparison.other_cuts import under_other_cuts
from tiltjax.comparison.store import Store, require_distinct
from tiltjax.comparison.table import Comparison
from tiltjax.comparison.warm_start import WarmStart, carry_over, shared_run
from tiltjax.data import load_events, load_injections
from tiltjax.data.redshifts import in_planck15
from tiltjax.errors import TiltjaxError, unknown_name
from tiltjax.files import exclusive_use
from tiltjax.inference.explore.anchors import precompile
from tiltjax.inference.explore.proposal import Proposal
from tiltjax.inference.fit import identity, make_result
from tiltjax.inference.optimize.maximum import maximise
from tiltjax.inference.run.checkpoint import is_writer
from tiltjax.inference.run.context import Context, checksum, require_parameters
from tiltjax.inference.run.progress import show_progress
from tiltjax.inference.sampling import Proposals, full_run
from tiltjax.inference.settings import Settings
from tiltjax.inference.start import position_in_prior, require_known
from tiltjax.likelihood.hierarchical import Likelihood, checked_model
from tiltjax.models import Model, preset
from tiltjax.results import Result

# Every row of the table carries the reference's error, so it gets the smaller part.
_REFERENCE_PART = 0.4
_ROWS_KEPT_IN_MEMORY = 10**7


@borrowed_settings()
def compare(
    models: Sequence[Model | str | Result] | Mapping[str, Model | str | Result],
    events: Any = None,
    injections: Any = None,
    *,
    reference: str | None = None,
    error: float = 0.05,
    share_work: bool = True,
    seed: int = 0,
    sampler: Mapping[str, Any] | None = None,
    folder: str | os.PathLike[str] | None = None,
    only: str | None = None,
    overwrite: bool = False,
    attrs: Mapping[str, Any] | None = None,
    progress: bool = True,
    **likelihood_settings: Any,
) -> Comparison:
    """Bayes factors of models or presets against `reference`, by default the first; or those of finished results.

    `error` is the sampling error to reach in each ln Bayes factor. Without `share_work`, each model gets a full run.
    `sampler` holds the method and settings of `tj.sample`; a `start` there covers the parameters of every model. Other
    keywords are those of `tj.Likelihood`. Each result is saved in `folder` when it is finished, with any `attrs`, and
    the same call resumes. `only` fits just that model.
    """
    named = _by_name(models)
    if all(isinstance(entry, Result) for entry in named.values()):
        return Comparison(named, reference)
    if events is None or injections is None or any(isinstance(entry, Result) for entry in named.values()):
        raise TiltjaxError("Compare either models, with events and injections, or finished results alone.")
    reference = reference or next(iter(named))
    for name in (reference, only or reference):
        if name not in named:
            raise unknown_name("model", name, named)
    if not 0 < error <= 0.2:
        raise TiltjaxError(f"error is {error}: it must lie in (0, 0.2].")
    settings = _settings_by_model(sampler or {}, named)
    events, injections = in_planck15(load_events(events), load_injections(injections))
    order = [only] if only else [reference, *(name for name in named if name != reference)]
    for name in order:
        named[name] = checked_model(named[name], events, injections)
        require_parameters(named[name])

    @lru_cache(max(3, _ROWS_KEPT_IN_MEMORY // (len(injections) + sum(map(len, events.values())))))
    def likelihood_of(name: str) -> Likelihood:
        return Likelihood(named[name], events, injections, **likelihood_settings)

    store = Store(None if folder is None else Path(folder), overwrite, attrs or {})
    runner = _Runner(store, error, share_work, seed, settings, progress and is_writer())
    with exclusive_use(store.folder) if store.folder and not only and is_writer() else nullcontext():
        results: dict[str, Result] = {}
        for index, (name, likelihood) in enumerate(_prepared_ahead(order, likelihood_of), 1):
            title = f"{name} ({index} of {len(order)}) on {likelihood.schedule.placement}, {likelihood.precision}"
            results[name] = runner.fit(likelihood, title, name == reference, results.get(reference))
        if only:
            return Comparison(results)
        with show_progress("comparison", runner.progress) as display:
            for name, lifted in lifted_maxima(results, likelihood_of, seed, display).items():
                results[name] = store.save(name, lifted)
            errors = data_errors(results, reference, likelihood_of, display)
        return Comparison({name: results[name] for name in named}, reference, errors)


@dataclass(frozen=True)
class _Runner:
    store: Store
    error: float
    share_work: bool
    seed: int
    settings: Mapping[str, Settings]
    progress: bool

    def fit(self, likelihood: Likelihood, title: str, is_reference: bool, reference: Result | None) -> Result:
        model, settings = likelihood.model, self.settings[likelihood.model.name]
        settings.check(likelihood)
        error = self.error * (_REFERENCE_PART if is_reference else math.sqrt(1 - _REFERENCE_PART**2))
        path = settings.identity(likelihood.schedule)
        # A finished result stands whatever number of chains its machine chose.
        own = identity(likelihood, seed=self.seed, share_work=self.share_work, **path | {"chains": settings.chains})
        if (finished := self.store.finished(likelihood, own, error, settings)) is not None:
            return finished.with_model(model)
        start = _learnt(reference, model) if self.share_work else None
        with (
            self.store.checkpoint(model.name, own | path | {"error": error}) as saved,
            show_progress(title, self.progress) as display,
        ):
            if saved:
                display.update("resuming from the checkpoint")
            context = Context(likelihood, self.seed, saved, display)
            # Steps saved from another start must not be taken for these.
            from_start = context.within(f"shared {checksum(start.proposals.posterior.means) if start else ''}")
            if start and (shared := shared_run(from_start, start, error, settings.min_weighted_ess)):
                context, (fit, proposals), learnt = from_start, shared, {}
            else:
                fit, proposals = full_run(context, settings, error, error)
                learnt = {"proposals": proposals}
            result = make_result(context, fit, settings)
            other_cuts = under_other_cuts(context, fit, proposals.posterior)
            best = maximise(
                context, fit.positions.reshape(-1, context.size), result.sample_stats["log_likelihood"].values.ravel()
            )
        extra: dict[str, Any] = {"identity": own, "error_goal": error, "other_cuts": other_cuts, **learnt}
        extra |= {"max_log_likelihood": best.log_likelihood, "max_likelihood_params": best.params}
        return self.store.save(model.name, result.with_attrs(**extra))


def _settings_by_model(sampler: Mapping[str, Any], models: Mapping[str, Model]) -> dict[str, Settings]:
    """Each model takes its own parameters from a `start`."""
    settings = Settings.of(sampler)
    if not settings.explore:
        raise TiltjaxError("A comparison needs evidences, and they need the exploration. Remove explore = false.")
    if settings.start is None:
        return dict.fromkeys(models, settings)
    require_known(settings.start, *models.values())
    by_model = {}
    for name, model in models.items():
        own = {key: value for key, value in settings.start.items() if key in model.parameters}
        position_in_prior(model, own)
        by_model[name] = replace(settings, start=own)
    return by_model


def _learnt(reference: Result | None, model: Model) -> WarmStart | None:
    if reference is None or not reference.converged or "proposals" not in reference.attrs:
        return None
    proposals = Proposals(*(Proposal(*map(np.array, stored)) for stored in reference.attrs["proposals"]))
    return carry_over(proposals, reference.model, model)


def _by_name(models: Any) -> dict[str, Any]:
    if isinstance(models, str | Model | Result) or not len(models):
        raise TiltjaxError("tj.compare needs a list of models, or a dict of them by name.")
    given = list(models.values() if isinstance(models, Mapping) else models)
    entries = [preset(entry) if isinstance(entry, str) else entry for entry in given]
    if strays := [entry for entry in entries if not isinstance(entry, Model | Result)]:
        raise TiltjaxError(f"{strays[0]!r} is not a model. Name a preset, or wrap your function with tj.model.")
    names = [str(name) for name in models] if isinstance(models, Mapping) else [entry.name for entry in entries]
    require_distinct(names)
    pairs = zip(names, entries, strict=True)
    return {
        name: entry.named(name) if isinstance(entry, Model) and entry.name != name else entry for name, entry in pairs
    }


def _prepared_ahead(names: Iterable[str], build: Callable[[str], Likelihood]) -> Iterator[tuple[str, Likelihood]]:
    """Compile each likelihood while the one before it is sampled. Several processes must keep in step, so do not."""

    def prepare(name: str) -> tuple[str, Likelihood]:
        likelihood = build(name)
        if len(likelihood.schedule.placement.devices) == 1:
            precompile(likelihood)
        return name, likelihood

    if jax.process_count() > 1:
        yield from map(prepare, names)
        return
    background, waiting = ThreadPoolExecutor(1), []
    try:
        for name in names:
            waiting.append(background.submit(prepare, name))
            if len(waiting) > 1:
                yield waiting.pop(0).result()
        yield waiting.pop().result()
    finally:
        background.shutdown(wait=False, cancel_futures=True)
