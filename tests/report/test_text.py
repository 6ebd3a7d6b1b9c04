"""Tables, macros and names that stay text."""

import re

import numpy as np
import pandas as pd
import pytest

import tiltjax as tj
from tiltjax.analysis.derived import describe
from tiltjax.report.escaping import csv_text, latex_text


def numbers_of(**draws):
    rows = {(name, "posterior"): describe(values) for name, values in draws.items()}
    return pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(rows, names=["name", "distribution"]))


def test_latex_text_leaves_no_active_character():
    assert latex_text(r"\input{x}_1 & 5%") == r"\textbackslash{}input\{x\}\_1 \& 5\%"
    assert latex_text("[a]\n^^5c$") == r"{[}a{]} \textasciicircum{}\textasciicircum{}5c\$"


@pytest.mark.parametrize("text", ["=1+1", "+x", "-x", "@x", "\t=x", " =x"])
def test_csv_text_disarms_formulas(text):
    assert csv_text(text).startswith("'")


def test_csv_keeps_numbers_and_disarms_names(tmp_path):
    table = pd.DataFrame({"=a": [-1.5, 0.25], "note": ["@x", 'a,"b"']}, pd.Index(["=SUM(A1)", "GW1"], name="event"))
    tj.report.write_csv(table, tmp_path / "t.csv")
    read = pd.read_csv(tmp_path / "t.csv")
    assert read.to_dict("list") == {"event": ["'=SUM(A1)", "GW1"], "'=a": [-1.5, 0.25], "note": ["'@x", 'a,"b"']}
    with pytest.raises(tj.TiltjaxError, match="already exists"):
        tj.report.write_csv(table, tmp_path / "t.csv")


def test_macros_hold_the_quantiles_under_names_of_letters():
    uniform = np.random.default_rng(0).permutation(np.linspace(0, 1, 2001))
    numbers = numbers_of(lambda_0=uniform, **{"asymmetry_0.01": np.where(uniform > 0.9, np.inf, 2 * uniform)})
    macros = dict(
        re.findall(r"\\newcommand\{\\(.*?)\}\{\\ensuremath\{(.*)\}\}", tj.report.latex_macros(numbers, "my-2%"))
    )
    assert macros["myTwoLambdaZero"] == "{0.50}^{+0.45}_{-0.45}"
    assert (macros["myTwoLambdaZeroLower"], macros["myTwoLambdaZeroUpper"]) == ("0.01", "0.99")
    assert float(macros["myTwoLambdaZeroError"]) == pytest.approx(0.5 / np.sqrt(2001), rel=0.3)
    assert r"^{+\infty}" in macros["myTwoAsymmetryZeroPointZeroOne"]
    assert all(name.isalpha() for name in macros)
    greek = tj.report.latex_macros(
        numbers.rename({"lambda_0": "\N{GREEK SMALL LETTER MU}", "asymmetry_0.01": "mu"}), "a"
    )
    assert r"{\aMu}" in greek and r"{\aMuAgain}" in greek


def test_tables_show_every_quantile_with_its_error():
    numbers = numbers_of(**{"x_&": np.random.default_rng(0).normal(10, 1, 4000)})
    row = tj.report.readable(numbers).iloc[0]
    for heading, expected in {"1%": 7.674, "median": 10, "99%": 12.326}.items():
        value, error = map(float, row[heading].split(" ± "))
        assert abs(value - expected) < 3 * error < 0.3
    lines = tj.report.latex_table(numbers).splitlines()
    assert lines[4].startswith(r"x\_\& & ${10.0}^{+1.") and lines[4].count(" & ") == lines[2].count(" & ")
