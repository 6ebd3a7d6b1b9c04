"""Derived numbers as text, LaTeX and CSV."""

import math
import os
import re
import unicodedata
from collections.abc import Iterator

import pandas as pd

from tiltjax.analysis.derived import QUANTILES
from tiltjax.files import atomic_path
from tiltjax.report.escaping import csv_text, latex_text
from tiltjax.report.labels import with_unit
from tiltjax.results.summary import decimals

_HEADINGS = {"q01": "1%", "q05": "5%", "median": "median", "q95": "95%", "q99": "99%"}
_DIGITS = ("Zero", "One", "Two", "Three", "Four", "Five", "Six", "Seven", "Eight", "Nine")
_LARGEST_IN_FULL = 1e6


def readable(numbers: pd.DataFrame) -> pd.DataFrame:
    """`derived_numbers` as text: each value with its Monte Carlo error, and the prior's 90% interval beside them."""
    rows = {}
    for name, row, prior in _by_name(numbers):
        cells = {heading: _with_error(row, key) for key, heading in ({"mean": "mean"} | _HEADINGS).items()}
        rows[with_unit(name, name)] = cells | {"prior": "-" if prior is None else _interval(prior)}
    return pd.DataFrame.from_dict(rows, orient="index")


def latex_table(numbers: pd.DataFrame) -> str:
    """`derived_numbers` as a `tabular` that needs no package."""
    lines = [r"Quantity & Posterior & Prior & 1\% & 99\% & Monte Carlo error of the median \\", r"\hline"]
    for name, row, prior in _by_name(numbers):
        cells = [_latex_interval(row), "" if prior is None else _latex_interval(prior)]
        cells += [_latex_number(row.get(key, math.nan), _places(row)) for key in ("q01", "q99")]
        error = row["median_error" if _has_quantiles(row) else "mean_error"]
        cells.append(_latex_number(error, _places(row) + 1))
        lines.append(" & ".join([latex_text(name), *(f"${cell}$" if cell else "--" for cell in cells)]) + r" \\")
    return "\n".join([r"\begin{tabular}{lccccc}", r"\hline", *lines, r"\hline", r"\end{tabular}", ""])


def latex_macros(numbers: pd.DataFrame, prefix: str = "tj") -> str:
    r"""`derived_numbers` as macros: \tjMuSpin is the median and 90% interval of mu_spin, with the prefix "tj".

    \tjMuSpinPrior is the prior's, and \tjMuSpinLower and \tjMuSpinUpper are the 1% and 99% limits. Each has a twin
    that ends in Error, for its Monte Carlo error. Digits are spelt out, since a macro's name holds only letters.
    """
    start, lines = _letters(prefix), {}
    start = start[:1].lower() + start[1:]
    for name, row, prior in _by_name(numbers):
        for ending, value in _macro_values(row, prior):
            macro = f"{start or 'tj'}{_letters(name)}{ending}"
            while macro in lines:
                macro += "Again"
            lines[macro] = rf"\newcommand{{\{macro}}}{{\ensuremath{{{value or '-'}}}}}"
    return "\n".join([*lines.values(), ""])


def write_csv(table: pd.DataFrame, path: str | os.PathLike[str], overwrite: bool = False) -> None:
    """Any table, with its index if that has a name, and with no cell that a spreadsheet would run."""

    def cell(value: object) -> object:
        return csv_text(value) if isinstance(value, str) else value

    flat = table.reset_index(drop=not any(table.index.names)).rename(columns=cell)
    for name in flat.select_dtypes(exclude=["number", "bool"]):
        flat[name] = flat[name].map(cell)
    with atomic_path(path, overwrite) as temporary:
        flat.to_csv(temporary, index=False)


def write_text(text: str, path: str | os.PathLike[str], overwrite: bool = False) -> None:
    with atomic_path(path, overwrite) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="replace")


def _by_name(numbers: pd.DataFrame) -> Iterator[tuple[str, pd.Series, pd.Series | None]]:
    for name, kind in numbers.index:
        if kind == "posterior":
            yield (
                name,
                numbers.loc[name, kind],
                numbers.loc[name, "prior"] if (name, "prior") in numbers.index else None,
            )


def _macro_values(row: pd.Series, prior: pd.Series | None) -> Iterator[tuple[str, str]]:
    yield "", _latex_interval(row)
    yield "Error", _latex_number(row["median_error" if _has_quantiles(row) else "mean_error"], _places(row) + 1)
    for ending, key in (("Lower", "q01"), ("Upper", "q99")) if _has_quantiles(row) else ():
        yield ending, _latex_number(row[key], _places(row))
        yield f"{ending}Error", _latex_number(row[f"{key}_error"], _places(row) + 1)
    if prior is not None:
        yield from (
            (f"Prior{ending}", value) for ending, value in _macro_values(prior, None) if ending in ("", "Error")
        )


def _letters(text: str) -> str:
    text = re.sub(r"[^\W\x00-\x7f]", lambda letter: f" {_name_of(letter[0])} ", text)
    spelt = re.sub(r"[0-9]", lambda digit: f" {_DIGITS[int(digit[0])]} ", text.replace("<", " below "))
    spelt = re.sub(r"(?<= )\.(?= )", "Point", spelt)
    return "".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z]+", spelt))


def _name_of(letter: str) -> str:
    """A Greek mu becomes "mu", and an accented e becomes "e"."""
    return unicodedata.name(letter, "").rpartition("LETTER ")[2].partition(" WITH ")[0].lower()


def _has_quantiles(row: pd.Series) -> bool:
    return all(key in row for key in QUANTILES) and not math.isnan(row["median"])


def _places(row: pd.Series) -> int:
    """Enough for the nearer end of the interval, since Y's upper one can be huge."""
    if not _has_quantiles(row):
        return 3
    with_ends = (row["median"] - row["q05"], row["q95"] - row["median"]) if math.isfinite(row["median"]) else ()
    return decimals(2 * min((side for side in with_ends if side > 1e-9), default=0.0))


def _number(value: float, places: int) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:z.{places}f}" if abs(value) < _LARGEST_IN_FULL else f"{value:.1e}".replace("inf", "∞")


def _with_error(row: pd.Series, key: str) -> str:
    value, error = row.get(key, math.nan), row.get(f"{key}_error", math.nan)
    if not math.isfinite(value):
        return _number(value, 0)
    places = _places(row)
    if 0 < error < math.inf:
        # The error keeps a digit, and the value no more than the error warrants.
        places = int(max(0, min(places + 1, 1 - math.floor(math.log10(error * 3)))))
    return f"{_number(value, places)} ± {'?' if math.isnan(error) else _number(error, places)}"


def _interval(row: pd.Series) -> str:
    if not _has_quantiles(row):
        return _with_error(row, "mean")
    median, low, high = (_number(row[key], _places(row)) for key in ("median", "q05", "q95"))
    return f"{median} [{low}, {high}]"


def _latex_number(value: float, places: int) -> str:
    if math.isnan(value):
        return ""
    return re.sub(r"e\+0?(\d+)", r"\\times10^{\1}", _number(value, places)).replace("∞", r"\infty")


def _latex_interval(row: pd.Series) -> str:
    places = _places(row)
    if not _has_quantiles(row) or math.isinf(row["median"]):
        return _latex_number(row["median" if _has_quantiles(row) else "mean"], places)
    median, above, below = (
        _latex_number(value, places)
        for value in (row["median"], row["q95"] - row["median"], row["median"] - row["q05"])
    )
    return f"{{{median}}}^{{+{above}}}_{{-{below}}}"
