import subprocess
import sys

import numpy as np
import pytest
from astropy import cosmology as astropy

from tests.data.mock import LAL
from tiltjax.cosmology import PLANCK15, PLANCK15_LAL, PLANCK18


@pytest.mark.parametrize(
    ("ours", "theirs"), [(PLANCK15, astropy.Planck15), (PLANCK15_LAL, LAL), (PLANCK18, astropy.Planck18)]
)
def test_agrees_with_astropy(ours, theirs):
    z = np.geomspace(1e-4, 20, 60)
    distance = theirs.luminosity_distance(z).value
    slope = (theirs.luminosity_distance(z * 1.0005) - theirs.luminosity_distance(z * 0.9995)).value / (0.001 * z)
    np.testing.assert_allclose(ours.luminosity_distance(z), distance, rtol=1e-6)
    np.testing.assert_allclose(ours.redshift(distance), z, rtol=1e-6)
    np.testing.assert_allclose(ours.dl_dz(z), slope, rtol=1e-6)
    np.testing.assert_allclose(ours.dvc_dz(z), 4e-9 * np.pi * theirs.differential_comoving_volume(z).value, rtol=1e-6)
    assert ours.luminosity_distance(0) == ours.redshift(0) == ours.dvc_dz(0) == 0


def test_surveyed_volume_of_the_o3_injections():
    z = np.linspace(0, 1.9, 20001)
    volume_time = 28749576 / 31557600 * np.trapezoid(PLANCK15_LAL.dvc_dz(z) / (1 + z), z)
    assert volume_time == pytest.approx(242.255757, rel=1e-6)


def test_reading_data_imports_nothing_heavy():
    code = "import sys, tiltjax.data; print(sorted({'jax', 'astropy', 'pandas', 'scipy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "[]"
