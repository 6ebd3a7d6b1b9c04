"""Parameter-estimation priors as densities in (mass_1, mass_ratio, redshift), up to a constant."""

from collections.abc import Callable

import numpy as np

from tiltjax.cosmology import Cosmology
from tiltjax.data.catalog import Table

_MPC_PER_GPC = 1e3

# Densities in redshift.
DISTANCE_PRIORS: dict[str, Callable[[np.ndarray, Cosmology], np.ndarray]] = {
    "euclidean": lambda z, cosmology: cosmology.luminosity_distance(z) ** 2 * cosmology.dl_dz(z) / _MPC_PER_GPC**3,
    "comoving": lambda z, cosmology: cosmology.dvc_dz(z) / (1 + z),
    "comoving-volume": lambda z, cosmology: cosmology.dvc_dz(z),
}

# Jacobians from the detector-frame masses in which the prior is flat to source-frame (mass_1, mass_ratio).
MASS_PRIORS: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]] = {
    "components": lambda mass_1, q, z: mass_1 * (1 + z) ** 2,
    "chirp-mass": lambda mass_1, q, z: (1 + z) * chirp_mass_fraction(q),
}


def chirp_mass_fraction(mass_ratio: np.ndarray) -> np.ndarray:
    """Chirp mass over primary mass."""
    return mass_ratio**0.6 / (1 + mass_ratio) ** 0.2


def sampling_prior(columns: Table, mass_prior: str, distance_prior: str, cosmology: Cosmology) -> np.ndarray:
    """The prior at each sample. Spins, uniform in magnitude and isotropic, add only a constant."""
    mass_1, q, z = (np.asarray(columns[name], dtype=float) for name in ("mass_1", "mass_ratio", "redshift"))
    return MASS_PRIORS[mass_prior](mass_1, q, z) * DISTANCE_PRIORS[distance_prior](z, cosmology)
