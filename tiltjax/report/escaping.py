"""Users' names stay text in LaTeX, in spreadsheets and in figures."""

import re

_LATEX = {
    **{character: "\\" + character for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a table row, these would be read as arguments of the \\ before it.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}
_FORMULA_STARTS = ("=", "+", "-", "@")


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", str(text))


def latex_text(text: str) -> str:
    """LaTeX that prints `text` as it is, on one line."""
    return "".join(_LATEX.get(character, character) for character in _one_line(text))


def csv_text(text: str) -> str:
    """A cell that no spreadsheet runs as a formula: it gains a leading apostrophe. Quoting is the CSV writer's job."""
    line = _one_line(text)
    return "'" + line if line.lstrip().startswith(_FORMULA_STARTS) else line


def figure_text(text: str) -> str:
    """A label that matplotlib does not read as mathematics."""
    return _one_line(text).replace("$", r"\$")
