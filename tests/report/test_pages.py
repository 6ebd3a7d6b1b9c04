"""report.html, and the commands that write it."""

import dataclasses
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import tiltjax as tj
from tests.analysis.made_up import FIXED, FREE, sample_on_grid, scattered_result, small_fit
from tiltjax.cli.app import app
from tiltjax.data import Events
from tiltjax.report import single
from tiltjax.report.page import Page

ODD_NAME = r"=<img src=x>$\frac$&"


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(self.texts)
        self.links = [attributes[key] for _, attributes in self.tags for key in ("src", "href") if key in attributes]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts += [text.strip()] if text.strip() else []


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr(single, "_DRAWS", (8, 4))
    monkeypatch.setattr(single, "_TILT_DRAWS", (8, 4))
    monkeypatch.setattr("tiltjax.report.comparison_page._DRAWS", 8)


@pytest.fixture
def pages(monkeypatch):
    """In place of the page itself, which takes seconds, an empty one. This lists the likelihoods that it got."""
    likelihoods = []

    def write_report(result, path, likelihood, overwrite=False, **_):
        likelihoods.append(likelihood)
        Page(result.model.name, "", [], audited=likelihood is not None).write(path, overwrite)
        return []

    monkeypatch.setattr(single, "write_report", write_report)
    return likelihoods


@pytest.fixture
def config(tmp_path, monkeypatch):
    """A config whose run samples on a grid."""
    likelihood, _ = small_fit()
    tj.save_events(likelihood.events, tmp_path / "events.h5")
    tj.save_injections(likelihood.injections, tmp_path / "injections.h5")
    priors = [f"{name} = {value}" for name, value in (FIXED | {key: list(ends) for key, ends in FREE.items()}).items()]
    tables = ['events.path = "events.h5"', 'injections.path = "injections.h5"', 'model.preset = "lvk-default"']
    (tmp_path / "run.toml").write_text("\n".join([*tables, "[model.priors]", *priors]))
    monkeypatch.setattr("tiltjax.cli.config.Config.build_likelihood", lambda *_: likelihood)
    monkeypatch.setattr("tiltjax.inference.sampling.sample", lambda *_, **__: small_fit()[1])
    return tmp_path / "run.toml"


def test_the_page_is_whole_self_contained_and_keeps_names_as_text(tmp_path):
    likelihood, result = small_fit()
    events = Events(dict(zip([ODD_NAME, *list(likelihood.events)[1:]], likelihood.events.values(), strict=True)))
    limit = float(np.quantile(result.sample_stats["variance"], 0.5))
    likelihood = likelihood.with_settings(events=events, max_variance=limit)
    result = sample_on_grid(likelihood, count=400).with_attrs(model=ODD_NAME, truth=result.attrs["truth"])
    findings = tj.report.write_report(result, tmp_path / "report.html", likelihood)
    page = Parsed(tmp_path / "report.html")
    assert all(link.startswith(("#", "data:image/png")) for link in page.links)
    assert sum(link.startswith("data:") for link in page.links) == 10
    assert page.texts.count(ODD_NAME) >= 4 and "Not available" not in page.text
    assert page.text.index("shapes this result") < page.text.index("Summary")
    assert set(findings) <= set(page.texts) and "truth" in page.texts
    assert result.summary().formatted().iloc[0, 0] in page.texts
    with pytest.raises(tj.TiltjaxError, match="already exists"):
        tj.report.write_report(result, tmp_path / "report.html")


def test_run_reports_and_report_rebuilds(config, pages, tmp_path):
    out = tmp_path / "out"
    assert command("run", config, "--out", out).exit_code == 0
    assert command("report", out).exit_code == 0
    assert [len(likelihood.events) for likelihood in pages] == [8, 8]

    injections = dataclasses.replace(small_fit()[0].injections, analysis_time=7.0)
    tj.save_injections(injections, tmp_path / "injections.h5", overwrite=True)
    refused = command("report", out)
    assert refused.exit_code == 1 and "not the data" in refused.output

    (tmp_path / "events.h5").unlink()
    kept = command("report", out)
    assert kept.exit_code == 1 and "already exists" in kept.output
    assert "No audit" in command("report", out, "--overwrite").output and pages[-1] is None
    assert command("report", out, "--looser").exit_code == 1
    (out / "report.html").write_text("my notes")
    assert command("report", out).exit_code == 1 and (out / "report.html").read_text() == "my notes"


def test_a_failing_report_leaves_the_result(config, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise MemoryError

    monkeypatch.setattr(single, "write_report", fail)
    outcome = command("run", config, "--out", tmp_path / "out")
    assert outcome.exit_code != 0 and "The result is saved" in outcome.output
    assert tj.load_result(tmp_path / "out").size == small_fit()[1].size


def test_code_named_by_a_result_runs_only_when_the_config_is_given(tmp_path, pages):
    from tiltjax.cli.config import Data, load_config

    (tmp_path / "mine.py").write_text("def lean(cos_tilt_1, slope):\n    return (1 + slope * cos_tilt_1) / 2\n")
    part = '{ use = "mine.py:lean", priors = { slope = [-1, 1] }, both_holes = true }'
    (tmp_path / "own.toml").write_text(f'[model]\npreset = "isotropic"\nreplace = {part}\n')
    settings = load_config(tmp_path / "own.toml")
    result = tj.Result({"slope": np.linspace(0, 1, 20)}, {}, settings.record(Data(None, None)), settings.build_model())
    result.save(tmp_path / "result.nc")
    with (tmp_path / "mine.py").open("a") as file:
        file.write("open(__file__ + '.ran', 'w').close()\n")
    assert "--config" in command("report", tmp_path).output
    assert not (tmp_path / "mine.py.ran").exists()
    assert command("report", tmp_path, "--config", tmp_path / "own.toml").exit_code == 0
    assert (tmp_path / "mine.py.ran").exists()


def test_bad_result_files_get_one_message(tmp_path):
    small_fit()[1].with_attrs(format_version=99).save(tmp_path / "new" / "result.nc")
    (tmp_path / "broken.nc").write_text("half a file")
    (tmp_path / "comparison.csv").write_text("model,other\na,1\n")
    for name, message in {
        "new": "Upgrade",
        "broken.nc": "damaged",
        "absent": "no result",
        "": "comparison.csv is damaged",
    }.items():
        outcome = command("report", tmp_path / name)
        assert outcome.exit_code == 1 and message in outcome.output and "Traceback" not in outcome.output


def test_the_page_of_a_comparison(tmp_path):
    names = {"lvk-default": ODD_NAME, "isotropic": "NA"}
    for preset, name in names.items():
        scattered_result(tj.preset(preset).named(name)).with_attrs(
            converged=name == "NA", log_evidence=-1.25 * (name == "NA"), log_evidence_error=0.1
        ).save(tmp_path / preset / "result.nc")
    table = pd.DataFrame({"model": names.values(), "ln_bayes_factor": [0, -1.25], "ln_bayes_factor_error": [0, 0.1]})
    tj.report.write_csv(table, tmp_path / "comparison.csv")
    outcome = command("report", tmp_path)
    assert outcome.exit_code == 0 and "Not converged" in outcome.output, outcome.output
    page = Parsed(tmp_path / "report.html")
    assert {ODD_NAME, "NA", "-1.25 +- 0.14"} <= set(page.texts) and "Not available" not in page.text
    assert [link[:5] for link in page.links if link[0] != "#"] == ["data:"] * 4
    (tmp_path / "isotropic" / "result.nc").unlink()
    assert "lists 'NA'" in command("report", tmp_path).output
