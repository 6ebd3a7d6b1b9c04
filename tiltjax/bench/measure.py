"""`tj.benchmark`: timing one likelihood in every way that a run will use it."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral

import jax
import numpy as np
import pandas as pd

from tiltjax.bench import timing
from tiltjax.bench.calls import KINDS, Call, factor_call, likelihood_call, problem
from tiltjax.bench.speed import Speed
from tiltjax.errors import TiltjaxError, unknown_name
from tiltjax.kernel.parallel import streams_of
from tiltjax.likelihood.hierarchical import Likelihood
from tiltjax.models.factors import multiplicands

PRECISIONS = ("float32", "float64")
_ROUNDS = 3
# Roughly what a run takes. The subsample's many values count as a quarter of a gradient each.
_FULL_VALUES, _GRADIENTS_PER_PARAMETER = 2000, 4000


def benchmark(
    likelihood: Likelihood,
    *,
    batches: Sequence[int] | None = None,
    precisions: Sequence[str] = PRECISIONS,
    factors: bool = True,
    duration: float = 0.2,
    progress: bool = True,
) -> Speed:
    """Compile and time the value and gradient by batch size and precision, and the gradient of each factor alone.

    `batches` are points per call, by default 1 and the schedule's own. The likelihood's own precision is always timed.
    Each figure is the median of three turns of `duration` seconds, with every core in use.
    """
    _check(likelihood, batches or (), precisions, duration)
    batches = sorted(set(batches or (1, likelihood.schedule.batch)))
    own, streams = likelihood.precision, streams_of(likelihood.schedule)
    variants = {own: likelihood}
    for precision in set(precisions) - {own}:
        variant = likelihood.with_settings(precision=precision)
        variants.setdefault(variant.precision, variant)
    makers: dict[tuple[str, str, int], Callable[[], Call]] = {
        (kind, precision, batch): partial(likelihood_call, variant, kind, batch)
        for precision, variant in variants.items()
        for kind in KINDS[:2]
        for batch in batches
    }
    # A CPU core takes one chain at a time, and a GPU many.
    chains = batches[0 if likelihood.schedule.on_cpu else -1]
    makers["sampler gradient", own, chains] = partial(likelihood_call, likelihood, "sampler gradient", chains)
    for node in multiplicands(likelihood.model.root) if factors else ():
        name = f"{', '.join(node.over)}: {node.name}"
        makers[name, own, chains] = partial(factor_call, likelihood, likelihood.model.part(*node.over), chains)

    calls = {}
    for key, make in makers.items():
        if progress:
            print("Compiling {}, {}, batch {}".format(*key), file=sys.stderr, flush=True)
        calls[key] = make()
    timers = {key: partial(call.seconds_per_point, duration, streams) for key, call in calls.items()}
    table = pd.DataFrame(
        [
            (*key, np.median(times), calls[key].compile_seconds, calls[key].scratch_bytes)
            for key, times in timing.interleaved(timers, _ROUNDS).items()
        ],
        columns=["kind", "precision", "batch", "seconds", "compile_seconds", "scratch_bytes"],
    )
    whole = table["kind"].isin(KINDS)
    device = likelihood.schedule.placement.devices[0]
    data_bytes = sum(array.nbytes for array in jax.tree.leaves(likelihood))
    return Speed(
        problem=problem(likelihood) | {"precision": own, "schedule": likelihood.schedule.name, "streams": streams},
        hardware=timing.hardware(device),
        timings=table[whole].reset_index(drop=True),
        factors=table[~whole].rename(columns={"kind": "factor"}).reset_index(drop=True),
        memory_gb={"data": data_bytes / 1e9, "peak": timing.peak_memory(device)},
        projection=_projection(table[whole & (table["precision"] == own)], likelihood.model.prior.size),
    )


def _projection(timings: pd.DataFrame, parameters: int) -> dict[str, float]:
    counts = pd.Series({"value": _FULL_VALUES, "sampler gradient": parameters * _GRADIENTS_PER_PARAMETER})
    fastest = timings.sort_values("seconds").groupby("kind").first().loc[counts.index]
    return {
        "values": int(counts["value"]),
        "gradients": int(counts["sampler gradient"]),
        "seconds": float((counts * fastest["seconds"] + fastest["compile_seconds"]).sum()),
    }


def _check(likelihood: Likelihood, batches: Sequence[int], precisions: Sequence[str], duration: float) -> None:
    if not isinstance(likelihood, Likelihood):
        raise TiltjaxError(f"{likelihood!r} is not a likelihood. Pass tj.Likelihood(model, events, injections).")
    if not likelihood.model.parameters:
        raise TiltjaxError(f"Model {likelihood.model.name!r} has no free parameter, so there is no gradient to time.")
    if not all(isinstance(batch, Integral) and batch > 0 for batch in batches):
        raise TiltjaxError(f"The batch sizes are {list(batches)}: they must be positive whole numbers.")
    if not 0 < duration < np.inf:
        raise TiltjaxError(f"duration is {duration}: it must be a positive number of seconds.")
    for precision in precisions:
        if precision not in PRECISIONS:
            raise unknown_name("precision", precision, PRECISIONS)
