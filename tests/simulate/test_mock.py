"""The mock detector against brute force, which uses none of its conditional draws."""

import json

import numpy as np
import pytest
from scipy import stats

import tiltjax as tj
from tests.cli.tiny import output_of, refusal_of
from tests.models import reference
from tests.models.mocks import mock
from tiltjax.columns import ZERO_SPIN_COLUMNS
from tiltjax.cosmology import PLANCK15
from tiltjax.models import draw
from tiltjax.simulate import detector, simulate_injections, typical_params
from tiltjax.simulate.detector import Observation, Reading
from tiltjax.simulate.posterior import log_evidence, posterior_samples

MODEL = tj.preset("single-spin")
DATA = Observation(np.log(13), Reading(np.log(40), 0.1), Reading(-0.4, 0.35), Reading(0.35, 0.12), Reading(0.5, 0.4))


def brute_force(lacking, count=300_000):
    """Draws from the prior of parameter estimation, up to its constant, and their likelihoods."""
    rng = np.random.default_rng(1)
    log_mass, log_distance = rng.normal(np.log(40), 0.15, count), rng.normal(7.8, 0.5, count)
    weights = np.exp(3 * log_distance) / stats.norm.pdf(log_mass, np.log(40), 0.15)
    weights /= stats.norm.pdf(log_distance, 7.8, 0.5)
    at = {"mass_ratio": rng.random(count), "redshift": PLANCK15.redshift(np.exp(log_distance))}
    at["mass_1"] = np.exp(log_mass) * (1 + at["mass_ratio"]) ** 0.2 / at["mass_ratio"] ** 0.6 / (1 + at["redshift"])
    for hole in "12":
        spins = {f"a_{hole}": rng.random(count), f"cos_tilt_{hole}": rng.uniform(-1, 1, count)}
        at |= {name: values * (name not in lacking) for name, values in spins.items()}
    spin = detector.effective_spin(at)
    for reading, truth in (
        (Reading(DATA.log_snr, detector.SNR_SCATTER), np.log(detector.SNR_THRESHOLD) + detector.loudness(at, spin)),
        (DATA.log_chirp_mass, log_mass),
        (DATA.log_mass_ratio, np.log(at["mass_ratio"])),
        (DATA.phase, spin + detector.PHASE_TILT * at["mass_ratio"]),
        (DATA.in_plane, at["a_1"] * np.sqrt(1 - at["cos_tilt_1"] ** 2)),
    ):
        weights *= stats.norm.pdf(reading.value, truth, reading.width)
    return at, weights


@pytest.mark.parametrize("lacking", [(), *ZERO_SPIN_COLUMNS.values()])
def test_samples_and_evidence_ratios_are_exact(lacking):
    at, weights = brute_force(lacking)
    samples = posterior_samples(DATA, lacking, 20_000, np.random.default_rng(0))
    for name in set(at) - set(lacking):
        quantiles = np.quantile(samples[name], [0.1, 0.5, 0.9])
        shares = [np.average(at[name] < quantile, weights=weights) for quantile in quantiles]
        np.testing.assert_allclose(shares, [0.1, 0.5, 0.9], atol=0.015, err_msg=name)
    expected = np.log(weights.sum() / brute_force(())[1].sum())
    assert log_evidence(DATA, lacking) - log_evidence(DATA, ()) == pytest.approx(expected, abs=0.02)


def test_detections_and_injections_share_one_selection():
    truth = typical_params(MODEL) | {"lamb": -8}
    mergers = draw(MODEL, truth, 150_000, seed=1)
    chances = detector.detection_probability(mergers, detector.effective_spin(mergers))
    injections = simulate_injections(200_000, zero_spin=ZERO_SPIN_COLUMNS)
    made = tj.simulate(MODEL, truth, events=300, samples=2, injections=injections, zero_spin=False)
    assert made.efficiency == pytest.approx(chances.mean(), rel=0.02)
    for name in ("mass_1", "redshift", "cos_tilt_1"):
        expected = np.random.default_rng(0).choice(mergers[name], 5000, p=chances / chances.sum())
        assert stats.ks_2samp(made.sources[name], expected).pvalue > 1e-3
    log_efficiency = reference.Likelihood({}, injections).log_means("single-spin", truth)[-1]
    assert np.exp(log_efficiency) == pytest.approx(chances.mean(), rel=0.03)


def test_chi_eff_is_measured_well_and_tilts_poorly():
    widths = [
        (detector.effective_spin(event.columns).std(), event.columns["cos_tilt_1"].std(), correlation[0, 1])
        for event in mock().events.values()
        for correlation in [np.corrcoef(detector.effective_spin(event.columns), event.columns["mass_ratio"])]
    ]
    chi_eff, tilt, correlation = np.median(widths, axis=0)
    assert 0.04 < chi_eff < 0.2 and tilt > 0.4 and correlation < 0


def test_a_seed_fixes_the_catalog():
    again, other = (tj.simulate(MODEL, events=6, samples=400, found_injections=2000, seed=seed) for seed in (3, 4))
    assert tj.data.fingerprint(again.events, again.injections) == tj.data.fingerprint(mock().events, mock().injections)
    assert not np.isin(other.sources["mass_1"], again.sources["mass_1"]).any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"events": 0}, "events must be a whole number"),
        ({"samples": 2.5}, "samples must be a whole number"),
        ({"noise": 0}, "noise must lie between"),
        ({"params": {"alpah": 3}}, "Did you mean 'alpha'"),
        ({"params": {"lambda_0": 0.9, "lambda_1": 0.9}}, "sum to at most 1"),
        ({"params": {"mmax": 150}}, r"mmax = 150 is outside \[2, 100\]"),
        ({"params": {"var_chi": 0.3}}, "var_chi"),
        ({"injections": simulate_injections(10)}, "lack zero-spin campaigns"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(tj.TiltjaxError, match=message):
        tj.simulate(MODEL, **arguments | {"params": typical_params(MODEL) | arguments.get("params", {})})


def test_the_command_writes_what_the_loaders_read(tmp_path):
    command = ("simulate", "single-spin", "--events", 3, "--samples", 500, "--found-injections", 400, "--out", tmp_path)
    output_of(*command, "--truth", "lambda_0=0.1")
    assert json.loads((tmp_path / "truth.json").read_text())["lambda_0"] == 0.1
    events, injections = tj.load_events(tmp_path / "events.h5"), tj.load_injections(tmp_path / "injections.h5")
    assert (len(events), len(injections)) == (3, 400)
    assert set(events["mock-0001"].zero_spin) == set(injections.zero_spin) == set(ZERO_SPIN_COLUMNS)
    assert "already exists" in refusal_of(*command)
    assert "takes NAME=VALUE" in refusal_of(*command, "--overwrite", "--truth", "lambda_0")
    assert "Did you mean 'extended'" in refusal_of("simulate", "extendid", "--out", tmp_path / "new")
