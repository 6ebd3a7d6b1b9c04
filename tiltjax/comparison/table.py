"""Bayes factors from results."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from tiltjax.errors import TiltjaxError, unknown_name
from tiltjax.likelihood.cuts import CUTS
from tiltjax.parameters import by_element
from tiltjax.results import Result
from tiltjax.results.settings import WIDTH_SETTINGS, recorded_route, unused_settings

_UNKNOWN = (math.nan, math.nan)


class Comparison:
    """`results` by name, and a `table` of their ln Bayes factors against the one called `reference`.

    `data_errors` are those of the Bayes factors from the finite samples and injections.
    """

    def __init__(
        self,
        results: Mapping[str, Result],
        reference: str | None = None,
        data_errors: Mapping[str, float] | None = None,
    ) -> None:
        self.results, self.reference = dict(results), reference or next(iter(results))
        if self.reference not in results:
            raise unknown_name("reference model", self.reference, results)
        base = results[self.reference].attrs
        for name, result in results.items():
            _require_comparable(name, result.attrs, self.reference, base)
        rows = [
            _row(name, result, base, name == self.reference, (data_errors or {}).get(name, math.nan))
            for name, result in results.items()
        ]
        self.table = pd.DataFrame(rows)

    def formatted(self) -> pd.DataFrame:
        """The table as text, with each error beside its value."""
        table = self.table.set_index("model")

        def with_error(column: str) -> list[str]:
            pairs = zip(table[column], table[f"{column}_error"], strict=True)
            return [f"{value:+z.2f} +- {error:.2f}" if math.isfinite(value) else "-" for value, error in pairs]

        def numbers(column: str, style: str) -> list[str]:
            return [format(value, style) if math.isfinite(value) else "-" for value in table[column]]

        cells = {
            "ln B": with_error("ln_bayes_factor"),
            "renormalised": with_error("ln_bayes_factor_renormalised"),
            "data error": numbers("ln_bayes_factor_data_error", ".2f"),
            "prior share": numbers("prior_share", ".1%"),
            "max ln L": numbers("max_log_likelihood", ".2f"),
            "parameters": numbers("parameters", "d"),
        }
        own = self.results[self.reference].attrs.get("cut_rule")
        others = self.results[self.reference].attrs.get("other_cuts", {})
        cells |= {f"ln B, {cut}": with_error(_column(cut)) for cut in others if others[cut]["rule"] != own}
        return pd.DataFrame(cells, index=table.index)

    def __str__(self) -> str:
        attrs = self.results[self.reference].attrs
        lines = [
            f'ln Bayes factors against {self.reference}, under the cut "{attrs.get("cuts")}" ({attrs.get("cut_rule")})',
            self.formatted().rename_axis(None).to_string(),
            "",
            "ln B counts the cut region as zero; renormalised, each prior is confined to the share that passes.",
            "+- is the sampling error. The data error, from the finite samples and injections, comes on top of it.",
        ]
        if failed := [name for name, result in self.results.items() if not result.converged]:
            lines.append(f"! Not converged, so do not use their numbers: {', '.join(failed)}.")
        if vague := [name for name, result in self.results.items() if _is_vague(result)]:
            lines.append(f"! No ln Z, or a less precise one than was asked for: {', '.join(vague)}.")
        return "\n".join(lines)

    __repr__ = __str__


def _is_vague(result: Result) -> bool:
    return not result.log_evidence_error <= 1.1 * result.attrs.get("error_goal", math.inf)


def _column(cut: str) -> str:
    return f"ln_bayes_factor_{cut.replace('-', '_')}"


def _row(name: str, result: Result, base: Mapping[str, Any], is_reference: bool, data_error: float) -> dict[str, Any]:
    attrs = result.attrs

    def difference(column: str, own: tuple[float, float], other: tuple[float, float]) -> dict[str, float]:
        value = own[0] - other[0]
        return {column: value, f"{column}_error": 0 * value if is_reference else math.hypot(own[1], other[1])}

    def pair(attrs: Mapping[str, Any], key: str = "log_evidence") -> tuple[float, float]:
        return (attrs[key], attrs[f"{key}_error"]) if key in attrs else _UNKNOWN

    renormalised = "log_evidence_renormalised"
    row: dict[str, Any] = {"model": name}
    row |= difference("ln_bayes_factor", pair(attrs), pair(base))
    row |= difference("ln_bayes_factor_renormalised", pair(attrs, renormalised), pair(base, renormalised))
    row["ln_bayes_factor_data_error"] = data_error
    for key in ("log_evidence", "log_evidence_error", "prior_share", "log_prior_share_error", "max_log_likelihood"):
        row[key] = attrs.get(key, math.nan)
    row["parameters"] = len(by_element({name: values for name, values in result.draws(1).items() if name != "rate"}))
    for cut in CUTS:
        row |= difference(_column(cut), *(pair(each.get("other_cuts", {}).get(cut, {})) for each in (attrs, base)))
    return row | {"method": attrs.get("log_evidence_method", ""), "converged": result.converged}


def _require_comparable(name: str, attrs: Mapping[str, Any], reference: str, base: Mapping[str, Any]) -> None:
    unused = {*unused_settings(recorded_route(attrs)), *unused_settings(recorded_route(base))}
    keys = ["selection", "selection_spins", *(name for name in WIDTH_SETTINGS if name not in unused)]

    def terms(attrs: Mapping[str, Any]) -> dict[str, Any]:
        settings = {f"settings of {key}": attrs.get("likelihood_settings", {}).get(key) for key in keys}
        settings["counts of distinct samples"] = attrs.get("independent_samples")
        return {"data": attrs.get("fingerprint"), "cuts": attrs.get("cut_rule"), **settings}

    for what, value in terms(attrs).items():
        if value != terms(base)[what]:
            raise TiltjaxError(
                f"There is no Bayes factor between {name!r} and {reference!r}, because their {what} differ: {value} "
                f"and {terms(base)[what]}. Fit both with the same."
            )
