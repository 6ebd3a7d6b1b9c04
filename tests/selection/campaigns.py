"""Injections into the mock detector, with other spin draws or another dependence on spin."""

import numpy as np
from scipy import stats

from tiltjax.data.catalog import Injections
from tiltjax.simulate import detector
from tiltjax.simulate.injections import CAMPAIGN, _generate

_BATCH = 2**15
_O4_MAGNITUDE = stats.truncnorm(0, 2, scale=0.5)


def _with_o4_spins(batch, rng):
    """Magnitudes fall as exp(-2 a^2), three tenths of the tilts lean towards alignment, and rows carry weights."""
    for hole in (1, 2):
        magnitude = stats.norm.ppf(0.5 + batch[f"a_{hole}"] * (stats.norm.cdf(2) - 0.5)) / 2
        leaning = 2 * rng.random(_BATCH) ** 0.25 - 1
        tilt = np.where(rng.random(_BATCH) < 0.3, leaning, batch[f"cos_tilt_{hole}"])
        batch["prior"] *= _O4_MAGNITUDE.pdf(magnitude) * (0.7 + 0.3 * (1 + tilt) ** 3 / 2)
        batch |= {f"a_{hole}": magnitude, f"cos_tilt_{hole}": tilt}
    batch["prior"] /= rng.choice([0.4, 1.6], _BATCH)
    return batch


def campaign(found, seed=0, draws="uniform", extra_loudness=lambda binaries: 0.0):
    """`extra_loudness` adds to the detector's ln(signal-to-noise ratio)."""
    rng, parts, generated, missing = np.random.default_rng(seed), [], 0, found
    while missing:
        batch = _generate(_BATCH, (), rng)
        batch = _with_o4_spins(batch, rng) if draws == "O4" else batch
        loudness = detector.loudness(batch, detector.effective_spin(batch)) + extra_loudness(batch)
        rows = np.flatnonzero(rng.normal(loudness, detector.SNR_SCATTER) > 0)[:missing]
        parts.append({name: values[rows].astype(np.float32) for name, values in batch.items()})
        missing -= len(rows)
        generated += _BATCH if missing else rows[-1] + 1
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return Injections(columns, float(generated), 1.0, campaign=CAMPAIGN, allow_mismatch=frozenset({"support"}))
