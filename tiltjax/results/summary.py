"""What to read first about a result."""

import math
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tiltjax.parameters import by_element
from tiltjax.results.cut_effect import cut_effect
from tiltjax.results.diagnostics import ess_bulk, ess_tail, rhat

LEVELS = (0.5, 0.05, 0.95)
FEWEST_FOR_INTERVAL = 40
_STRICT_VARIANCE = 1.0
_MOST_DIVERGING = 0.05
_STRICT_COLUMNS = ["strict_median", "strict_low", "strict_high"]


@dataclass(frozen=True, repr=False)
class Summary:
    """`table` has a row per parameter. `low` and `high` bound 90%; `strict_` columns are for variance < 1."""

    title: str
    warnings: tuple[str, ...]
    table: pd.DataFrame
    notes: tuple[str, ...]

    def formatted(self) -> pd.DataFrame:
        """The table as text, rounded to what the intervals warrant."""
        rows = {name: _formatted_row(row) for name, row in self.table.iterrows()}
        return pd.DataFrame.from_dict(rows, orient="index")

    def __str__(self) -> str:
        warnings = [textwrap.fill(text, 110, initial_indent="! ", subsequent_indent="  ") for text in self.warnings]
        notes = [textwrap.fill(text, 110, subsequent_indent="  ") for text in self.notes]
        return "\n".join([self.title, *warnings, "", self.formatted().to_string(), "", *notes])

    __repr__ = __str__


def summarise(posterior: xr.Dataset, sample_stats: xr.Dataset, attrs: Mapping[str, Any]) -> Summary:
    strict = sample_stats["variance"].values < _STRICT_VARIANCE if "variance" in sample_stats else None
    table = _table(posterior, strict, attrs.get("truth") or {})
    is_chain = attrs.get("markov_chains", attrs.get("method", "nuts") == "nuts")  # 0.1.0 stored only the method
    if not is_chain:
        table["r_hat"] = math.nan  # resampled draws are no chain
    warnings = _convergence_warnings(table, attrs)
    notes: list[str] = []
    if effect := cut_effect(sample_stats, attrs):
        (warnings if effect.shapes_result else notes).append(str(effect))
    diverged, transitions = _divergences(sample_stats, attrs)
    if diverged > _MOST_DIVERGING * transitions:
        share = diverged / transitions
        warnings.append(
            f"{share:.0%} of the transitions diverged, so the chains may have missed part of the posterior."
        )
    elif is_chain and transitions:
        notes.append(f"{diverged:,} of {transitions:,} transitions diverged.")
    notes += attrs.get("messages") or []
    if strict is not None:
        notes.append(_strict_note(strict, table))
    if "rate" in posterior:
        notes.append("rate is the merger rate at redshift 0, in Gpc^-3 yr^-1.")
    return Summary(_title(posterior, attrs), tuple(warnings), table, (*notes, *_evidence_notes(attrs)))


def decimals(width: float) -> int:
    """The decimal places that show an interval of this width to two or three figures."""
    return int(np.clip(1 - math.floor(math.log10(width / 2)), 0, 12)) if 0 < width < math.inf else 3


def interval_text(median: float, low: float, high: float, places: int | None = None) -> str:
    if not math.isfinite(median):
        return "-"
    places = decimals(high - low) if places is None else places
    return f"{median:z.{places}f} [{low:z.{places}f}, {high:z.{places}f}]"


def _table(posterior: xr.Dataset, strict: np.ndarray | None, truth: Mapping[str, Any]) -> pd.DataFrame:
    rows, truth = {}, by_element(truth, leading=0)
    for name, draws in by_element(posterior, leading=2).items():
        row = dict(zip(("median", "low", "high"), np.quantile(draws, LEVELS), strict=True))
        row |= {"r_hat": rhat(draws), "ess_bulk": ess_bulk(draws), "ess_tail": ess_tail(draws)}
        if truth:
            row["truth"] = float(truth.get(name, math.nan))
        if strict is not None and FEWEST_FOR_INTERVAL <= strict.sum() < strict.size:
            row |= dict(zip(_STRICT_COLUMNS, np.quantile(draws[strict], LEVELS), strict=True))
        rows[name] = row
    return pd.DataFrame.from_dict(rows, orient="index")


def _formatted_row(row: pd.Series) -> dict[str, str]:
    places = decimals(row["high"] - row["low"])
    cells = {"median [90%]": interval_text(row["median"], row["low"], row["high"])}
    if "truth" in row:
        cells["truth"] = _number(row["truth"], places)
    cells |= {"R-hat": _number(row["r_hat"], 3), "ESS": _number(row["ess_bulk"], 0)}
    cells["tail ESS"] = _number(row["ess_tail"], 0)
    if "strict_median" in row:
        cells["where variance < 1"] = interval_text(row["strict_median"], row["strict_low"], row["strict_high"], places)
    return cells


def _number(value: float, places: int) -> str:
    return f"{value:z.{places}f}" if math.isfinite(value) else "-"


def _title(posterior: xr.Dataset, attrs: Mapping[str, Any]) -> str:
    chains, draws = posterior.sizes.get("chain", 0), posterior.sizes.get("draw", 0)
    events = f" on {len(attrs['events'])} events" if attrs.get("events") else ""
    size = f"{chains} chains of {draws} draws" if chains > 1 else f"{draws} draws"
    state = "converged" if attrs.get("converged") else "NOT CONVERGED"
    return f"{attrs.get('model', 'model')}{events}: {size} ({attrs.get('method', 'unknown method')}), {state}"


def _convergence_warnings(table: pd.DataFrame, attrs: Mapping[str, Any]) -> list[str]:
    warnings = []
    if not attrs.get("converged"):
        worst = ""
        if len(table) and table["r_hat"].notna().any() and table["ess_bulk"].notna().any():
            worst = (
                f" The largest R-hat is {table['r_hat'].max():.3f} ({table['r_hat'].idxmax()}) and the smallest ESS "
                f"{table['ess_bulk'].min():.0f} ({table['ess_bulk'].idxmin()})."
            )
        warnings.append(f"This run did not converge: do not use its numbers.{worst}")
    return warnings


def _divergences(sample_stats: xr.Dataset, attrs: Mapping[str, Any]) -> tuple[int, int]:
    """How many transitions diverged, and of how many. tiltjax 0.1.0 kept a draw of each, and did not count them."""
    flags = sample_stats["diverging"].values if "diverging" in sample_stats else np.zeros(0)
    return attrs.get("divergences", int(flags.sum())), attrs.get("transitions", flags.size)


def _strict_note(strict: np.ndarray, table: pd.DataFrame) -> str:
    count = int(strict.sum())
    if count == strict.size:
        return "Every draw has Var(ln L) < 1, the LVK's present standard."
    share = f"{count} of {strict.size} draws ({count / strict.size:.0%}) have Var(ln L) < 1, the LVK's present standard"
    advice = 'Run with cuts = "gwtc4" to sample that region well.'
    if count < FEWEST_FOR_INTERVAL:
        return f"Only {share}: too few for intervals. {advice}"
    effective = min(count, count / strict.size * table["ess_bulk"].min()) if len(table) else count
    if effective < 100:
        return f"{share}. They may be worth as few as {effective:.0f} independent draws: that column is rough. {advice}"
    return f"{share}."


def _evidence_notes(attrs: Mapping[str, Any]) -> list[str]:
    def known(key: str) -> bool:
        return isinstance(attrs.get(key), int | float) and math.isfinite(attrs[key])

    def with_error(key: str) -> str:
        return f"{attrs[key]:.2f} +- {attrs.get(f'{key}_error', math.nan):.2f}"

    notes = []
    if known("log_evidence"):
        method = f" ({attrs['log_evidence_method']})" if attrs.get("log_evidence_method") else ""
        notes.append(f"ln Z = {with_error('log_evidence')}{method}.")
    if known("log_evidence_renormalised") and known("prior_share"):
        notes.append(
            f"ln Z = {with_error('log_evidence_renormalised')} with the prior renormalised to the "
            f"{100 * attrs['prior_share']:.3g}% of it that passes the cut."
        )
    if known("max_log_likelihood"):
        notes.append(f"Maximum ln L = {attrs['max_log_likelihood']:.2f}.")
    return notes
