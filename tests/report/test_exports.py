"""Exports, read back with the packages that others use."""

import numpy as np
import pandas as pd
import pytest

import tiltjax as tj
from tests.analysis.made_up import small_fit


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    likelihood, result = small_fit()
    folder = tmp_path_factory.mktemp("exports")
    tj.report.export(tj.analysis.Population(result, 10, 4), folder, likelihood)
    return folder


def test_popsummary_reads_the_file(exported):
    popsummary = pytest.importorskip("popsummary.popresult")
    (likelihood, result), file = (
        small_fit(),
        popsummary.PopulationResult(str(exported / "popsummary.h5"), verbose=False),
    )
    draws = result.draws()
    np.testing.assert_array_equal(
        file.get_hyperparameter_samples(hyperparameters=["rate", "lamb"]).T, [draws["rate"], draws["lamb"]]
    )
    assert file.get_hyperparameter_samples(hyperparameters="lamb", group="prior").mean() == pytest.approx(2, abs=0.1)
    assert file.get_metadata("log_evidence") == result.log_evidence
    assert list(file.get_metadata("events")) == list(likelihood.events)

    (z,), rates = file.get_rates_on_grids("redshift", hyper_sample_idx=200, use_hyperparameter_sample_idx_map=True)
    np.testing.assert_allclose(rates[0], draws["rate"][200] * (1 + z) ** draws["lamb"][200], rtol=1e-4)
    (mass,), rates = file.get_rates_on_grids("mass_1")
    np.testing.assert_allclose(np.trapezoid(rates, mass), draws["rate"][::200], rtol=1e-3)

    name = list(likelihood.events)[3]
    samples = file.get_reweighted_event_samples(events=name, parameters="a_1")
    assert samples.shape == (1, 5, 200, 1) and np.isin(samples, likelihood.events[name].columns["a_1"]).all()
    found = file.get_reweighted_injections(parameters="mass_1")
    assert found.shape == (8, 5, 200, 1) and np.isin(found, likelihood.injections.columns["mass_1"]).all()


def test_csv_files_hold_the_numbers(exported):
    likelihood, result = small_fit()
    np.testing.assert_allclose(pd.read_csv(exported / "posterior.csv")["lamb"], result.draws()["lamb"])
    derived = pd.read_csv(exported / "derived.csv", index_col=["name", "distribution"])
    assert derived.loc[("rate", "posterior"), "q99"] == pytest.approx(np.quantile(result.draws()["rate"], 0.99))
    tilts = pd.read_csv(exported / "distributions.csv").query("quantity == 'cos_tilt_1' and kind == 'density'")
    assert tilts["mean"].mean() == pytest.approx(0.5)
    for name in ("leave_one_out.csv", "informed_samples.csv"):
        assert set(pd.read_csv(exported / name)["event"]) == set(likelihood.events)


def test_nothing_is_written_if_anything_would_be_replaced(tmp_path):
    (tmp_path / "table.tex").write_text("mine")
    with pytest.raises(tj.TiltjaxError, match=r"table\.tex already exists"):
        tj.report.export(small_fit()[1], tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
