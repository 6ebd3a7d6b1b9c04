"""The likelihood behind a result: finding it again, checking it and using it."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from tiltjax.data import Events, Injections, fingerprint, load_events, load_injections
from tiltjax.data.pairing import CHECKS
from tiltjax.data.redshifts import in_planck15, unconverted
from tiltjax.errors import TiltjaxError
from tiltjax.inference.fit import identity
from tiltjax.inference.settings import repeated_on
from tiltjax.likelihood.estimate import Estimate, same_log_likelihoods
from tiltjax.likelihood.hierarchical import Likelihood
from tiltjax.results import Result, load_result
from tiltjax.results.settings import WIDTH_SETTINGS

DRAWS = 2000
# The audit and leave-one-out need the same estimates.
_ESTIMATES: WeakKeyDictionary[Result, dict[tuple[int, tuple[str, ...]], Estimate]] = WeakKeyDictionary()


def require_same_data(result: Result, events: Events, injections: Injections) -> None:
    recorded, found = result.attrs.get("fingerprint"), fingerprint(events, injections)
    if recorded is None or recorded == found:
        return
    then = set(result.attrs.get("events", events))
    changes = [f"they lack {', '.join(sorted(then - set(events))[:5])}"] if then - set(events) else []
    changes += [f"they add {', '.join(sorted(set(events) - then)[:5])}"] if set(events) - then else []
    change = " and ".join(changes) or "samples or injections differ"
    raise TiltjaxError(
        f"These are not the data of the result of {result.name!r}: {change} (fingerprint {found}, not {recorded}). "
        "Use the original data, or run again on these."
    )


def likelihood_of(result: Result, events: Any, injections: Any) -> Likelihood:
    """The likelihood that was sampled, from the result's own model and settings and the same data."""
    from_result = result.attrs.get("likelihood_settings", {})
    events, injections = _as_sampled(result, load_events(events), load_injections(injections))
    # Whether these data belong together was settled when the run was made.
    waived = replace(injections.converted_from or injections, allow_mismatch=frozenset(CHECKS))
    return Likelihood(result.model, events, waived, **from_result)


def _as_sampled(result: Result, events: Events, injections: Injections) -> tuple[Events, Injections]:
    """The data in the form that the run used. tiltjax 0.1.0 did not bring them into one cosmology."""
    converted, recorded = in_planck15(events, injections), result.attrs.get("fingerprint")
    if recorded not in (None, fingerprint(*converted)) and recorded == fingerprint(*(bare := unconverted(*converted))):
        return bare
    require_same_data(result, *converted)
    return converted


def matched(result: Result, likelihood: Likelihood) -> Likelihood:
    """The likelihood, which must be the one that was sampled, with its data and estimators as the run had them."""
    events, injections = _as_sampled(result, likelihood.events, likelihood.injections)
    result.with_model(likelihood.model)
    recorded, own = result.attrs.get("likelihood_settings", {}), likelihood.settings
    changed = {
        name: recorded[name] for name in own if name != "precision" and recorded.get(name, own[name]) != own[name]
    }
    for name in (name for name in changed if name not in ("selection", *WIDTH_SETTINGS)):
        raise TiltjaxError(
            f"The result was made with {name} = {recorded[name]!r}, but this likelihood has {own[name]!r}."
        )
    is_same = events is likelihood.events and injections is likelihood.injections and not changed
    return likelihood if is_same else likelihood.with_settings(events=events, injections=injections, **changed)


def estimates_of(result: Result, likelihood: Likelihood, count: int = DRAWS) -> tuple[dict[str, np.ndarray], Estimate]:
    """Up to `count` draws of the result, and the estimate at each of a likelihood that has been `matched`."""
    kept = _ESTIMATES.setdefault(result, {})
    if (key := (count, tuple(likelihood.events))) not in kept:
        estimate = likelihood.evaluate(result.draws(count))
        _require_same_values(result, result.rows(count), estimate)
        kept[key] = estimate
    return result.draws(count), kept[key]


def _require_same_values(result: Result, rows: np.ndarray, estimate: Estimate) -> None:
    """No record shows an edit to the body of a user's function, but ln L does."""
    if "log_likelihood" not in result.sample_stats:
        return
    saved = result.sample_stats["log_likelihood"].values.ravel()[rows]
    # Among thousands of draws, rounding moves a sample across a hard edge at a few.
    if not same_log_likelihoods(saved, estimate.log_likelihood, strays=0.05):
        change = np.abs(saved - estimate.log_likelihood).max()
        raise TiltjaxError(
            f"ln L differs by up to {change:.2g} from the values saved with {result.name!r}, so the model's code has "
            "changed since that run. Restore it, or run again."
        )


def refit(result: Result, likelihood: Likelihood, keep: str | Path | None = None) -> Result:
    """A new run on another likelihood, with the result's sampler settings. The folder `keep` saves it for next time."""
    from tiltjax.inference.sampling import sample

    settings = {"seed": result.attrs.get("seed", 0)} | repeated_on(likelihood, result.attrs.get("sampler_settings", {}))
    if keep is None:
        return sample(likelihood, **settings)
    record = json.dumps(identity(likelihood, **settings), sort_keys=True)
    path = Path(keep) / f"{hashlib.sha256(record.encode()).hexdigest()[:16]}.nc"
    if not path.exists():
        sample(likelihood, **settings).save(path)
    return load_result(path, likelihood.model)
