"""Which rows a subsample keeps: each with a chance in proportion to its typical share of its owner's sum."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import groupby
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltjax.kernel.parallel import in_parallel, streams_of
from tiltjax.kernel.tiles import unpack
from tiltjax.likelihood.estimator import Estimator
from tiltjax.likelihood.population import Population
from tiltjax.likelihood.subsample.estimator import FIT_ERRORS, TILE, Rows, Shape, Subsample
from tiltjax.likelihood.totals import Totals

# At a scale of 1, which is enough to explore with.
_EVENT_ROWS = 4096  # for all events together, unless that leaves one under a `TILE`
_INJECTION_ROWS, _INJECTION_ROWS_PER_EVENT = 2048, 6
_SPIN_ROWS = 512
SAMPLING_SCALE = 2
# Rows that no anchor needs keep this part of the mean chance.
_LEAST_CHANCE = 0.1
_STREAMS = 4


def plan_shape(estimator: Estimator, scale: int = 1) -> Shape:
    """The usual size times `scale`, but no more rows than there are."""
    sizes, integral = estimator.kernel.layout.sizes, estimator.spin_integral
    sizes += integral.kernel.layout.sizes if integral and not integral.is_average else ()
    *events, injections = np.bincount(np.asarray(estimator.totals.owner_of_run), sizes)

    def rows(wanted: float, most: float) -> int:
        return TILE * min(max(round(wanted / TILE), 1) * scale, math.ceil(most / TILE))

    wanted = max(_INJECTION_ROWS, _INJECTION_ROWS_PER_EVENT * len(events))
    spin_rows = rows(_SPIN_ROWS, integral.errors.shape[1]) if integral else 0
    # Where spins stay in the injections' sum, it is noisier.
    injection_rows = rows(wanted * (1 if integral and integral.is_average else 1.5), injections)
    return Shape(len(events), rows(_EVENT_ROWS / len(events), max(events)), injection_rows, spin_rows)


def is_whole(estimator: Estimator, scale: int) -> bool:
    """Whether no larger subsample can be had."""
    return plan_shape(estimator, scale) == plan_shape(estimator, 2 * scale)


def placeholder(estimator: Estimator, scale: int = SAMPLING_SCALE) -> Subsample:
    """A subsample of the right shape, for compiling before its rows have been chosen."""
    shape = plan_shape(estimator, scale)
    zeros = np.zeros(shape.rows)
    rows = _uncalibrated(shape, zeros.astype(int), zeros, zeros, zeros, np.zeros((FIT_ERRORS, shape.spin_rows)))
    return Subsample.build(estimator, rows)


def choose_rows(
    estimator: Estimator,
    orders: Sequence[np.ndarray],
    shape: Shape,
    anchors: Mapping[str, np.ndarray],
    random: np.random.Generator,
) -> tuple[Rows, np.ndarray]:
    """Rows whose sums are unbiased everywhere and most precise near the `anchors`; and the chance that each had.

    They are evenly spread through each sample set's `orders`, so that even a narrow peak in mass gets its due.
    """
    scores = np.sqrt(_mean_squared_shares(estimator, anchors))
    counts, parts = [shape.event_rows] * shape.events + [shape.injection_rows], []
    for count, owner in zip(counts, _owners(estimator, orders), strict=True):
        picks, chances = _systematic_sample(scores[owner.rows], count, random)
        parts.append((owner.rows[picks], chances, owner.factors[picks], owner.factors[picks], np.zeros(count)))
    fit_weights = np.zeros((FIT_ERRORS, 0))
    if integral := estimator.spin_integral:
        gains, points, errors = integral.on_host()
        rows, excess = points + sum(estimator.kernel.layout.sizes), (gains[points] - 1) * integral.is_average
        picks, chances = _systematic_sample(scores[rows] * np.hypot(excess, 0.2), shape.spin_rows, random)
        scatter = excess[picks] * math.sqrt(len(points) / len(gains))
        parts.append((rows[picks], chances, np.ones(shape.spin_rows), scatter, excess[picks]))
        fit_weights = errors[:, picks] * (gains[points[picks]] / chances)
    indices, chances, factors, scatter, excess = map(np.concatenate, zip(*parts, strict=True))
    rows = _uncalibrated(shape, indices, factors / chances, scatter**2 / chances, excess / chances, fit_weights)
    return rows, chances.clip(max=1)


def _uncalibrated(shape: Shape, *arrays: np.ndarray) -> Rows:
    """From the indices and the weights, with no penalty for noise."""
    rest = map(np.zeros, (shape.rows, 1, shape.events))
    return Rows._make((np.array(shape), *arrays, *rest))


class _Owner(NamedTuple):
    """An event or the injections: their sum is that of w over `rows`, times `factors`."""

    rows: np.ndarray
    factors: np.ndarray


def _owners(estimator: Estimator, orders: Sequence[np.ndarray]) -> Iterator[_Owner]:
    integral, totals = estimator.spin_integral, estimator.totals
    starts = np.cumsum([0, *estimator.kernel.layout.sizes])

    def of_run(run: int) -> _Owner:
        # A spin integral that is not an average is one more run, whose rows follow the kernel's.
        gains = integral.on_host()[0][orders[run]] if integral and run + 1 == len(starts) else np.ones(1)
        return _Owner(starts[run] + orders[run], np.broadcast_to(totals.run_scales[run] * gains, len(orders[run])))

    owners = np.asarray(totals.owner_of_run)
    for _, runs in groupby(range(len(owners)), owners.__getitem__):
        yield _Owner(*map(np.concatenate, zip(*map(of_run, runs), strict=True)))


def _systematic_sample(scores: np.ndarray, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """`count` rows, and the chance that each had. It is infinite for those that only fill up the count."""
    if len(scores) <= count:
        return np.arange(count) % len(scores), np.where(np.arange(count) < len(scores), 1.0, np.inf)
    scores = scores + (_LEAST_CHANCE * scores.mean(dtype=float) or 1.0)
    # The largest scores are certain, and the rest share out what remains.
    largest = np.sort(np.partition(scores, -count)[-count:])[::-1]
    level = ((scores.sum() - np.cumsum(largest) + largest) / np.arange(count, 0, -1)).min()
    chances = np.minimum(scores / level, 1.0)
    ends = np.cumsum(chances)
    picks = np.searchsorted(ends, (np.arange(count) + random.random()) * (ends[-1] / count)).clip(max=len(ends) - 1)
    return picks, chances[picks]


def _mean_squared_shares(estimator: Estimator, anchors: Mapping[str, np.ndarray]) -> np.ndarray:
    """Each row's share of its owner's sum of w^2. A fixed number of streams gives the same sum on any machine."""
    kernels, populations = estimator.kernels, estimator.populations(anchors)
    groups = [kernel.group_of_tile for kernel in kernels]

    def of_stream(own: Sequence[Population]) -> Any:
        sums = [np.zeros(math.prod(kernel.layout.shape), np.float32) for kernel in kernels]
        for population in own:
            sums = jax.block_until_ready(_with_shares(sums, estimator.values(population), groups, estimator.totals))
        return sums

    # The first anchor goes alone, so that no two threads compile at once.
    parts = in_parallel(of_stream, [populations[:1]])
    streams = [populations[first::_STREAMS] for first in range(1, _STREAMS + 1)]
    parts += in_parallel(of_stream, streams, streams_of(estimator.kernel.schedule))
    sums = [reduce(np.add, own)[np.asarray(kernel.slots)] for kernel, *own in zip(kernels, *parts, strict=True)]
    return np.concatenate(sums) / len(populations)


@partial(jax.jit, donate_argnums=0)
def _with_shares(sums: list[Array], values: list[Array], groups: list[Array], totals: Totals) -> list[Array]:
    """Add the squared shares of each kernel's `values` to its `sums`. `groups` are those of its tiles."""

    def shares(values: Array, owner_of_tile: Array, factors: Any) -> Array:
        squares = jnp.nan_to_num((values.reshape(len(owner_of_tile), -1) * factors) ** 2)
        by_owner = jax.ops.segment_sum(squares.sum(axis=1), owner_of_tile, len(totals.owner_log_scale))
        return (squares * (1 / jnp.maximum(by_owner, 1e-30))[owner_of_tile, None]).ravel().astype(jnp.float32)

    scales = unpack(totals.run_constants)[0, groups[0], None].astype(values[0].dtype)
    parts = [shares(values[0], totals.owner_of_run[groups[0]], scales), *map(shares, values[1:], groups[1:], [1.0])]
    return list(map(jnp.add, sums, parts))
