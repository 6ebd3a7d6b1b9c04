"""Figures show the analysis's numbers, with every label inside the frame."""

import matplotlib as mpl
import numpy as np
import pytest

import tiltjax as tj
from tests.analysis.made_up import scattered_result
from tiltjax import analysis, report

ODD_NAME = r"_<b>$\frac$"


def population(preset):
    return analysis.Population(scattered_result(tj.preset(preset)), draws=8, prior_draws=4)


def check_labels(figure):
    assert figure.png().startswith(b"\x89PNG")
    drawn, frame = figure.get_tightbbox(), figure.bbox_inches.padded(0.01)
    assert frame.contains(*drawn.min) and frame.contains(*drawn.max)
    assert any(axes.get_xlabel() for axes in figure.axes) and any(axes.get_ylabel() for axes in figure.axes)


def legend_of(figure):
    return [text.get_text().strip() for text in figure.legends[0].get_texts()]


def test_a_distribution_shows_its_median_prior_spike_and_units():
    settings, source = dict(mpl.rcParams), population("extended")
    figure = report.plot_distributions(source, ["a_1", "mass_1"], colour_by="lambda_0")
    check_labels(figure)
    magnitudes, masses = figure.axes[:2]
    np.testing.assert_array_equal(magnitudes.lines[0].get_ydata(), analysis.predictive(source, "a_1").median)
    assert legend_of(figure) == ["90% band", "Median", "Mean", "Single draws", "Prior, 90%"]
    assert f"Spike {np.median(source.thinned()['lambda_0']):.2f}" in magnitudes.texts[-1].get_text()
    assert r"\odot" in masses.get_xlabel() and r"\odot" in masses.get_ylabel()
    assert "Gpc⁻³ yr⁻¹" in report.plot_tilts(source).axes[1].get_ylabel()
    assert dict(mpl.rcParams) == settings


def test_several_results_share_a_plot_under_their_own_names():
    sources = {ODD_NAME: population("extended"), "other": population("lvk-default")}
    for figure in (
        report.plot_distributions(sources, "chi_eff"),
        report.plot_marginals(sources, ["lambda_0", "negative_cos_tilt_fraction"]),
        report.plot_asymmetry(sources, [0.01, 0.1]),
        report.plot_corner(sources, ["xi_spin", "sigma_spin"]),
    ):
        check_labels(figure)
        assert legend_of(figure)[:2] == [ODD_NAME.replace("$", r"\$"), "other"]
    with pytest.raises(tj.TiltjaxError, match="other has no lambda_0"):
        report.plot_corner(sources, ["xi_spin", "lambda_0"])
    with pytest.raises(tj.TiltjaxError, match="name of its own"):
        report.plot_tilts([sources["other"]] * 2)
    with pytest.raises(tj.TiltjaxError, match="Did you mean 'xi_spin'"):
        report.plot_marginals(sources, "xi_spn")


def test_branching_ratios_include_the_isotropic_rest():
    figure = report.plot_branching_ratios(population("gaussian-beta"))
    check_labels(figure)
    labels = [axes.get_xlabel().replace("\n", "") for axes in figure.axes[-3:]]
    assert labels == ["xi_spin", "xi_beta", "1 - xi_spin - xi_beta"]
    with pytest.raises(tj.TiltjaxError, match="no branching ratios"):
        report.plot_branching_ratios(population("isotropic"))


def test_figures_of_a_correlated_model():
    source, plain = population("beta-by-q"), population("beta")
    figure = report.plot_conditional(source, "cos_tilt_1", "mass_ratio", [0.4, 1], plain)
    check_labels(figure)
    assert legend_of(figure) == ["$q$ = 0.4", "$q$ = 1", "Marginalised, 90%", "beta, 90%"]
    figure = report.plot_trends(source, "beta_tilt", plain)
    check_labels(figure)
    assert figure.axes[0].lines[-1].get_ydata()[0] == np.quantile(plain.posterior["beta_tilt"], 0.95)
    with pytest.raises(tj.TiltjaxError, match="parameter_curves"):
        report.plot_trends(plain)
