"""The scripts for the two papers, on made-up results of every model that they name."""

import re
import sys
from pathlib import Path

import pandas as pd
import pytest

import tiltjax as tj
from scripts import paper_figures, paper_tables
from tests.analysis.made_up import scattered_result


def comparison(folder, names):
    for name in names:
        scattered_result(tj.preset(name), 200).save(folder / name / "result.nc")
    table = pd.DataFrame({"model": names, "ln_bayes_factor": 0.0, "ln_bayes_factor_error": 0.1})
    tj.report.write_csv(table, folder / "comparison.csv")
    return str(folder)


def run(script, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["script", *map(str, arguments)])
    script.main()


def test_figures_whose_models_are_missing_are_skipped(tmp_path, monkeypatch, capsys):
    folder = comparison(tmp_path, ["lvk-default"])
    run(paper_figures, monkeypatch, "--vitale", folder, "--out", tmp_path / "out", "--draws", 4)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["vitale-09.pdf", "vitale-24.pdf"]
    assert "Skipped vitale-06: no result of beta" in capsys.readouterr().out


def test_intervals_stand_beside_the_papers(tmp_path, monkeypatch, capsys):
    run(paper_tables, monkeypatch, "--tong", comparison(tmp_path, ["extended"]))
    median = float(tj.load_result(tmp_path / "extended").posterior["lambda_0"].median())
    assert f"| `extended` | `lambda_0` | 0.34 [0.11, 0.58] | {median:.2f} [" in capsys.readouterr().out


@pytest.mark.slow
def test_every_figure_of_both_papers_is_drawn(tmp_path, monkeypatch, capsys):
    named = set(re.findall(r'"([\w-]+)"', Path(paper_figures.__file__).read_text())) & set(tj.models.PRESETS)
    folder = comparison(tmp_path, sorted(named))
    folders = [part for option in ("--vitale", "--tong", "--tong-with-gw191109") for part in (option, folder)]
    run(paper_figures, monkeypatch, *folders, "--out", tmp_path / "out", "--draws", 8, "--format", "png")
    assert "Skipped" not in capsys.readouterr().out
    assert len(list((tmp_path / "out").iterdir())) == 25 + 9
