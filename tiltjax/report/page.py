"""A self-contained HTML page of sections. Every text on it is escaped."""

import base64
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from tiltjax import __version__
from tiltjax.errors import TiltjaxError
from tiltjax.report.style import Figure
from tiltjax.report.tables import write_text

REPORT_FILE = "report.html"
_MARK = '<meta name="generator" content="tiltjax'
_AUDITED = '<meta name="audited"'
_PIXELS_PER_INCH = 100


class Page:
    """Add sections and their contents in order. `warnings` stand at the top."""

    def __init__(self, title: str, subtitle: str, warnings: Sequence[str], audited: bool) -> None:
        self.warnings = list(warnings)
        self._head = {"title": title, "subtitle": subtitle, "audited": audited, "version": __version__}
        self._sections: list[dict[str, Any]] = []

    @contextmanager
    def section(self, heading: str) -> Iterator[None]:
        """What this model or result cannot give is said in the section's place, and the rest of the page is made."""
        self._sections.append({"heading": heading, "blocks": []})
        try:
            yield
        except TiltjaxError as error:
            self.text(f"Not available: {error}")

    def text(self, *paragraphs: str) -> None:
        for paragraph in paragraphs:
            self._add("text", text=paragraph)

    def figure(self, figure: Figure, caption: str) -> None:
        image = base64.b64encode(figure.png()).decode()
        self._add("figure", image=image, caption=caption, width=round(figure.get_figwidth() * _PIXELS_PER_INCH))
        figure.clear()

    def table(self, table: pd.DataFrame, caption: str, folded: bool = False) -> None:
        rows = [[str(name), *map(_cell, row)] for name, *row in table.itertuples()]
        headings = [str(table.index.name or ""), *(str(name) for name in table.columns)]
        self._add("table", headings=headings, rows=rows, caption=caption, folded=folded)

    def listing(self, text: str, caption: str) -> None:
        self._add("listing", text=text, caption=caption)

    def write(self, path: str | os.PathLike[str], overwrite: bool) -> None:
        template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
        html = environment.from_string(template).render(self._head, warnings=self.warnings, sections=self._sections)
        write_text(html, path, overwrite)

    def _add(self, kind: str, **content: Any) -> None:
        self._sections[-1]["blocks"].append({"kind": kind, **content})


def can_rebuild(path: Path, audited: bool) -> bool:
    """Whether the file is one of tiltjax's reports, and holds nothing that a new one would lack."""
    if not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace") as file:
        head = file.read(400)
    return _MARK in head and (audited or _AUDITED not in head)


def _cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:z.3g}" if abs(value) < 1000 else f"{value:.0f}"
    return str(value)
