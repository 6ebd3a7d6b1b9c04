"""A mock catalog: detected binaries, their posterior samples, and matching injections."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from numbers import Real
from operator import mul
from typing import Any

import jax
import numpy as np
from scipy.special import ndtri

from tiltjax.borrowed_settings import borrowed_settings
from tiltjax.columns import DOMAINS, REQUIRED_COLUMNS, SPIN_COLUMNS, ZERO_SPIN_COLUMNS
from tiltjax.data.catalog import Event, Events, Injections, Origin, ZeroSpinRun
from tiltjax.errors import TiltjaxError, whole_number
from tiltjax.models import flat
from tiltjax.models.definition import Model
from tiltjax.models.domain import require_defined
from tiltjax.models.joint_prior import Params
from tiltjax.models.names import unknown_parameter
from tiltjax.models.numerics.checks import check_model
from tiltjax.models.numerics.draws import BinarySource, Weighting, values_of
from tiltjax.models.typical import typical_params
from tiltjax.simulate import detector
from tiltjax.simulate.injections import CAMPAIGN, MASS_EDGES, MOST_ROWS, simulate_injections
from tiltjax.simulate.posterior import log_evidence, posterior_samples

_NOISE_RANGE = (0.2, 5.0)
_MOST_EVENTS, _MOST_SAMPLES = 10**5, 10**6
_EVENTS_PER_YEAR = 100
_LEAST_CANDIDATES = 8192
_ORIGIN = Origin(source=CAMPAIGN.source, max_spin=1.0)


@dataclass(frozen=True, eq=False)
class Mock:
    """`truth` holds the free parameters and, if the model defines one, the `rate` at z = 0 in Gpc^-3 yr^-1.

    `sources` holds each event's true columns and observed `snr`; `efficiency` is the share of mergers that is found.
    """

    events: Events
    injections: Injections
    truth: dict[str, Any]
    sources: dict[str, np.ndarray]
    efficiency: float


@borrowed_settings()
def simulate(
    model: Model,
    params: Mapping[str, Any] | None = None,
    *,
    events: int = 30,
    found_injections: int = 20_000,
    samples: int = 2000,
    seed: int = 0,
    noise: float = 1.0,
    zero_spin: bool | None = None,
    injections: Injections | None = None,
) -> Mock:
    """Detect and measure `events` binaries from the population at `params` (by default, typical values).

    `noise` scales the widths of mass and spin measurements, not the selection. `zero_spin` adds zero-spin samples,
    evidence ratios and injections: by default where the model has such binaries. Pass the `injections` of any
    earlier mock to reuse them. The true rate is the one at which `events` detections are expected.
    """
    events, samples = (
        whole_number("events", events, most=_MOST_EVENTS),
        whole_number("samples", samples, most=_MOST_SAMPLES),
    )
    whole_number("events times samples", events * samples, most=MOST_ROWS)
    whole_number("found_injections", found_injections, most=MOST_ROWS)
    if not isinstance(noise, Real) or not _NOISE_RANGE[0] <= noise <= _NOISE_RANGE[1]:
        raise TiltjaxError(f"noise must lie between {_NOISE_RANGE[0]} and {_NOISE_RANGE[1]}, not {noise!r}.")
    model = _with_all_columns(model).frozen()
    truth = _checked_truth(model, params)
    check_model(model)
    kinds = _zero_spin_kinds(model, zero_spin)
    source_rng, injection_rng, event_rng = np.random.default_rng(whole_number("seed", seed, 0)).spawn(3)
    if injections is None:
        years = events / _EVENTS_PER_YEAR
        injections = simulate_injections(found_injections, seed=injection_rng, analysis_time=years, zero_spin=kinds)
    _require_matching(injections, kinds)
    sources, efficiency = _detected(model, truth, events, source_rng)
    catalog = {
        f"mock-{row + 1:04d}": _event({name: sources[name][row] for name in sources}, kinds, samples, noise, event_rng)
        for row in range(events)
    }
    if (volume := _volume(model, truth)) is not None:
        truth["rate"] = events / (injections.analysis_time * volume * efficiency)
    return Mock(Events(catalog), injections, truth, sources, efficiency)


def _with_all_columns(model: Model) -> Model:
    """Spins that the model leaves out are uniform and isotropic, as the likelihood takes them."""
    if missing := [column for column in REQUIRED_COLUMNS if column not in model.over]:
        raise TiltjaxError(
            f"Model {model.name!r} does not describe {', '.join(missing)}. Multiply in factors for them."
        )
    if unknown := ["a transform"] if model.transform else [column for column in model.over if column not in DOMAINS]:
        raise TiltjaxError(f"The mock detector measures masses, redshift and spins, and cannot simulate {unknown[0]}.")
    return reduce(mul, (flat(column) for column in SPIN_COLUMNS if column not in model.over), model)


def _checked_truth(model: Model, params: Params | None) -> dict[str, Any]:
    """A value for each free parameter, where its factor is defined and its constraints hold, if not in the prior."""
    given = typical_params(model) if params is None else params
    for name in (name for name in given if name not in ("rate", *model.priors)):
        raise unknown_parameter(name, model.priors)
    values = values_of(model, given)
    require_defined(model, values, strictly=True)
    return {name: np.asarray(values[name]).tolist() for name in model.parameters if name in values}


def _zero_spin_kinds(model: Model, wanted: bool | None) -> tuple[str, ...]:
    kinds = tuple(sector for sector in model.sectors if sector in ZERO_SPIN_COLUMNS)
    if wanted is None:
        return kinds
    return (kinds or ("both",)) if wanted else ()


def _require_matching(injections: Injections, kinds: tuple[str, ...]) -> None:
    if not isinstance(injections, Injections) or injections.campaign.source != CAMPAIGN.source:
        raise TiltjaxError("Only the injections of another mock share this detector's selection. Leave them out.")
    if missing := [kind for kind in kinds if kind not in injections.zero_spin]:
        raise TiltjaxError(f"These injections lack zero-spin campaigns ({', '.join(missing)}). Simulate new ones.")


def _detected(model: Model, truth: Params, count: int, rng: np.random.Generator) -> tuple[dict[str, np.ndarray], float]:
    """Binaries whose noisy SNR passed the threshold, and the share of all mergers that does.

    That share can be 1e-8, so candidates are drawn given that they would pass with the most favourable spins.
    """
    favoured = Weighting(("mass_1", "mass_ratio", "redshift"), lambda at: detector.detection_probability(at, 1.0))
    sampler, chances = BinarySource(model, truth, rng, favoured), []
    batches: list[dict[str, np.ndarray]] = []
    while sum(len(batch["snr"]) for batch in batches) < count:
        candidates = sampler.draw(max(_LEAST_CANDIDATES, 3 * count))
        spin, best = detector.effective_spin(candidates), favoured.function(candidates)
        scatter = -detector.SNR_SCATTER * ndtri(best * (1 - rng.random(best.size)))
        candidates["snr"] = detector.SNR_THRESHOLD * np.exp(detector.loudness(candidates, spin) + scatter)
        found = candidates["snr"] > detector.SNR_THRESHOLD
        batches.append({name: values[found] for name, values in candidates.items()})
        chances.append(np.mean(detector.detection_probability(candidates, spin) / best))
    masses = batches[0]["mass_1"]
    if np.mean((masses < MASS_EDGES[0]) | (masses > MASS_EDGES[-1])) > 1e-3:
        raise TiltjaxError(
            f"The mock detector covers primary masses from {MASS_EDGES[0]:g} to {MASS_EDGES[-1]:g} only."
        )
    sources = {name: np.concatenate([batch[name] for batch in batches])[:count] for name in batches[0]}
    return sources, sampler.integral * float(np.mean(chances))


def _event(
    source: dict[str, np.ndarray], kinds: tuple[str, ...], samples: int, noise: float, rng: np.random.Generator
) -> Event:
    # A stream per run keeps the data and the spinning samples the same whatever else is asked for.
    data_rng, spinning_rng, zero_rng = rng.spawn(3)
    data = detector.observe(source, math.log(source["snr"]), noise, data_rng)
    spinning_evidence = log_evidence(data, ()) if kinds else 0.0
    runs = {
        kind: ZeroSpinRun(
            posterior_samples(data, ZERO_SPIN_COLUMNS[kind], samples, zero_rng),
            log_evidence(data, ZERO_SPIN_COLUMNS[kind]) - spinning_evidence,
        )
        for kind in kinds
    }
    return Event(posterior_samples(data, (), samples, spinning_rng), runs, _ORIGIN)


def _volume(model: Model, truth: Params) -> float | None:
    with jax.enable_x64():
        volume = model.volume(truth)
    return None if volume is None else float(volume)
