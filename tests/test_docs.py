"""The manual's examples run, its configs parse, and its links lead somewhere.

Blocks marked `python` are run, after the quickstart's. Those marked `py` need files or hours, and are only compiled.
"""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
import typer

import tiltjax as tj
from tiltjax.cli.app import app
from tiltjax.cli.config import Config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
QUICKSTART = ROOT / "docs" / "quickstart.md"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.thorough
def test_the_python_examples_run(tmp_path, monkeypatch):
    """One test for all pages, so that the quickstart's run is made once."""
    monkeypatch.chdir(tmp_path)
    start = {}
    for block in blocks(QUICKSTART, "python"):
        exec(compile(block, str(QUICKSTART), "exec"), start)
    assert start["result"].converged and not start["result"].summary().warnings
    for page in PAGES:
        names = {name: start[name] for name in ("tj", "events", "injections", "likelihood", "result")}
        for block in blocks(page, "python") if page != QUICKSTART else ():
            exec(compile(block, str(page), "exec"), names)
    assert (tmp_path / "tilts" / "comparison.csv").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_names_configs_commands_and_links_exist(page):
    text, commands = page.read_text(), typer.main.get_command(app).commands
    for block in blocks(page, "py"):
        compile(block, str(page), "exec")
    for package, name in re.findall(r"\btj\.(?:(analysis|report|models)\.)?(\w+)", text):
        assert hasattr(getattr(tj, package) if package else tj, name), name
    for block in blocks(page, "toml"):
        Config.model_validate(tomllib.loads(block))
    for line in re.findall(r"\btiltjax (\w.*)", "".join(blocks(page, "sh"))):
        command, *words = shlex.split(line, comments=True)
        options = {option for parameter in commands[command].params for option in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= options, line
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], anchor


def test_the_api_page_lists_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in tj.__all__ if f"`tj.{name}`" not in text] == []
