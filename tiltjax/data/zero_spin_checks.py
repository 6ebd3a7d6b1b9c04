"""Whether a zero-spin run fits its spinning run. Both checks take spins to be uniform in magnitude and isotropic."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from tiltjax.columns import ZERO_SPIN_COLUMNS
from tiltjax.data.catalog import Event, Table, ZeroSpinRun
from tiltjax.errors import TiltjaxError

_WAIVER = "To use it as given, set `check_zero_spin` to false."

_FIT_ROWS = 400
_SHAPE_TOLERANCE = 0.005  # root mean square of ln prior
# Powers of ln(mass_1, mass_ratio, redshift): high in each alone, and low in products.
_POWERS = np.array([p for p in product(range(7), repeat=3) if sum(p) <= 3 or sum(p) == max(p)])

# A factor for the likelihood's change over the counted region, the evidences' errors, and mixed waveforms.
_SLACK = 8.0
_FALSE_ALARM = 1e-6
_CORROBORATION = 0.05


def on_spinning_constant(event: Event, kind: str, largest_spin: float) -> tuple[ZeroSpinRun, float]:
    """The run with its prior scaled so that the spinning prior is it times 1 / (2 a_max) per missing hole, and a_max.

    a_max is the file's. Failing that it is the one that the two constants imply if that is possible, and else 1.
    """
    run, holes = event.zero_spin[kind], len(_holes(kind))
    implied = 0.5 * np.exp(-_log_prior_offset(event.columns, run.columns) / holes)
    possible = largest_spin - 1e-3 <= implied <= 1 + 1e-3
    max_spin = event.origin.max_spin or (implied if possible else 1.0)
    if not np.isclose(implied, max_spin, rtol=1e-3):
        prior = run.columns["prior"].astype(float) * (max_spin / implied) ** holes
        run = replace(run, columns={**run.columns, "prior": prior})
    return run, float(max_spin)


def check_evidence_ratio(spinning: Table, kind: str, log_ratio: float, max_spin: float = 1.0) -> None:
    """Stop if the number of spinning samples near zero spin rules out Z(zero spin) / Z(spinning).

    That ratio is the posterior density at zero spin over the prior's (Savage-Dickey). Samples are counted within
    one posterior width of zero in each magnitude and half a width in aligned spin, on each side of zero apart: a
    likelihood with one peak is no lower at zero than on the lower side. A region half the size must agree.
    """
    from scipy.special import pdtr, pdtrc

    ratio = np.exp(np.clip(log_ratio, -300, 300))
    (sides, per_side), (inner_sides, inner_per_side) = (_count_near_zero(spinning, kind, max_spin, s) for s in (1, 0.5))
    count, expected = sum(sides), 2 * per_side * ratio
    inner, inner_expected = sum(inner_sides), 2 * inner_per_side * ratio
    too_large = pdtr(count, expected / _SLACK) < _FALSE_ALARM and pdtr(inner, inner_expected / _SLACK) < _CORROBORATION
    too_small = (
        min(*sides, inner) > 0
        and pdtrc(2 * min(sides) - 1, expected * _SLACK) < _FALSE_ALARM
        and pdtrc(inner - 1, inner_expected * _SLACK) < _CORROBORATION
    )
    if too_large or too_small:
        estimate = f"{'about' if count else 'below'} {np.log(max(count, 3 * (count == 0)) / (2 * per_side)):.1f}"
        raise TiltjaxError(
            f"the evidence ratio disagrees with the samples. ln(Z zero-spin / Z spinning) = {log_ratio:.2f} predicts "
            f"{expected:.3g} spinning samples near zero spin, but there are {count}, which implies {estimate}. "
            f"Check its direction, its logarithm's base, and that both runs had the same data and priors. {_WAIVER}"
        )


def _holes(kind: str) -> list[str]:
    return [name[-1] for name in ZERO_SPIN_COLUMNS[kind] if name.startswith("a_")]


def _log_prior_offset(spinning: Table, zero: Table) -> float:
    """ln(spinning prior / zero-spin prior), from one smooth fit to both runs with a step between them."""
    names = ("mass_1", "mass_ratio", "redshift", "prior")
    first, second = (
        np.column_stack([run[name][:: -(-len(run["prior"]) // _FIT_ROWS)] for name in names]).astype(float)
        for run in (spinning, zero)
    )
    logs = np.log(np.maximum(np.vstack([first, second]), 1e-300))
    position = logs[:, :3] - logs[:, :3].mean(axis=0)
    position /= np.maximum(np.abs(position).max(axis=0), 1e-6)
    terms = np.polynomial.chebyshev.chebvander(position, _POWERS.max())[:, range(3), _POWERS].prod(axis=-1)
    design = np.column_stack([np.arange(len(logs)) < len(first), terms])
    if len(logs) < 2 * design.shape[1]:
        raise TiltjaxError(f"{len(logs)} samples are too few to compare the two runs' priors. {_WAIVER}")
    coefficients = np.linalg.lstsq(design, logs[:, 3])[0]
    scatter = np.std(design @ coefficients - logs[:, 3])
    if scatter > _SHAPE_TOLERANCE:
        raise TiltjaxError(
            f"its prior does not have the shape of the spinning run's (their ratio varies by {scatter:.1%} or more). "
            f"Both need the same prior in masses and distance, with spins uniform and isotropic. {_WAIVER}"
        )
    return float(coefficients[0])


def _count_near_zero(samples: Table, kind: str, max_spin: float, scale: float) -> tuple[tuple[int, int], float]:
    """Samples near zero spin with negative and positive aligned spin, and how many the prior puts on each side."""
    holes = _holes(kind)
    weights = np.array([1.0 if hole == "1" else np.median(samples["mass_ratio"]) for hole in holes])
    magnitudes = np.column_stack([samples[f"a_{hole}"] for hole in holes])
    aligned = magnitudes * np.column_stack([samples[f"cos_tilt_{hole}"] for hole in holes]) @ weights
    radii, half_width = scale * magnitudes.std(axis=0), scale * aligned.std() / 2
    near = aligned[np.all(magnitudes < radii, axis=1) & (np.abs(aligned) < half_width)]
    within = np.mean(np.abs(_unit_aligned_spins()[:, : len(holes)] @ (radii * weights)) < half_width)
    prior_share = np.prod(radii / max_spin) * within
    return (int(np.sum(near < 0)), int(np.sum(near >= 0))), float(len(aligned) * prior_share / 2)


@cache
def _unit_aligned_spins() -> np.ndarray:
    """Aligned components of two isotropic spins that are uniform on [0, 1]."""
    rng = np.random.default_rng(0)
    return rng.uniform(0, 1, (8192, 2)) * rng.uniform(-1, 1, (8192, 2))
