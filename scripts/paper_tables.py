"""Print the numbers that the two papers quote beside those of comparison results, as Markdown tables.

python scripts/paper_tables.py --vitale results/vitale2022 --tong results/tong2022
"""

import argparse
import sys
from pathlib import Path
from typing import NamedTuple

import tiltjax as tj
from tiltjax.analysis import Population, derived_numbers
from tiltjax.report import load_comparison


class Quote(NamedTuple):
    """`values` are the paper's, by column of `derived_numbers`."""

    model: str
    name: str
    values: dict[str, float]
    where: str | None = None


def interval(median: float, minus: float, plus: float) -> dict[str, float]:
    return {"median": median, "q05": median - minus, "q95": median + plus}


# Vitale, Biscoveanu & Talbot 2022 (arXiv:2209.06978), Section 3 and Appendix C.
VITALE = [
    Quote("gaussian", "mu_spin", interval(0.48, 0.99, 0.46)),
    Quote("gaussian", "mu_spin", interval(0.41, 0.36, 0.47), "sigma_spin < 1"),
    Quote("gaussian", "mu_spin", interval(0.28, 0.31, 0.35), "sigma_spin < 0.5"),
    Quote("beta", "beta_mean", interval(0.19, 0.18, 0.22)),
    Quote("tukey", "tukey_center", {"q05": -0.37, "q95": 0.94}),
    Quote("tukey", "tukey_center", interval(0.46, 0.41, 0.44), "tukey_half_width <= 2"),
    Quote("tukey", "tukey_center", interval(0.30, 0.27, 0.41), "tukey_half_width <= 1"),
    Quote("gaussian-beta", "beta_mean", interval(0.15, 0.45, 0.39)),
    Quote("gaussian-beta", "xi_beta", {"q95": 0.50}),
    Quote("two-gaussians", "left_min", interval(-0.49, 0.40, 0.42)),
    Quote("two-gaussians", "mu_left", interval(0.13, 0.59, 0.52)),
    Quote("two-gaussians", "sigma_left", {"q05": 0.46}),
    Quote("gaussian-tukey", "tukey_center", interval(0.34, 1.1, 0.58)),
    Quote("gaussian-tukey", "tukey_center", interval(0.37, 0.81, 0.53), "tukey_half_width <= 2"),
    Quote("gaussian-tukey", "tukey_center", interval(0.26, 0.52, 0.54), "tukey_half_width <= 1"),
]
# Tong, Galaudage & Thrane 2022 (arXiv:2209.02206), Section III and Table 4. That table prints two values of lambda_0
# with a minus sign, and swaps the headings of its 1% and 99% columns.
TONG = [
    Quote("extended", "lambda_0", interval(0.34, 0.23, 0.24)),
    Quote("isosubpop", "lambda_0", interval(0.34, 0.23, 0.22)),
    Quote("nonidentical", "lambda_0", interval(0.39, 0.24, 0.20)),
    Quote("nonidentical-isosubpop", "lambda_0", interval(0.38, 0.22, 0.20)),
    Quote("extended-uncut", "lambda_0", interval(0.34, 0.22, 0.21)),
    Quote("extended", "cos_tilt_min", interval(-0.41, 0.23, 0.39)),
    Quote("isosubpop", "cos_tilt_min", interval(-0.23, 0.42, 0.57)),
    Quote("extended-spinning", "cos_tilt_min", interval(-0.51, 0.18, 0.14)),
    Quote("nonidentical", "cos_tilt_min_1", interval(-0.26, 0.46, 0.62)),
    Quote("nonidentical", "cos_tilt_min_2", interval(-0.49, 0.40, 0.68)),
    Quote("nonidentical-isosubpop", "cos_tilt_min_1", interval(-0.15, 0.58, 0.69)),
    Quote("nonidentical-isosubpop", "cos_tilt_min_2", interval(-0.33, 0.54, 0.74)),
    Quote("nonidentical-spinning", "cos_tilt_min_1", interval(-0.42, 0.32, 0.31)),
    Quote("nonidentical-spinning", "cos_tilt_min_2", interval(-0.63, 0.29, 0.46)),
    Quote("extended", "P(cos_tilt_min < 0)", {"mean": 0.91}),
    Quote("isosubpop", "dynamical_fraction_max", {"q99": 0.89}),
    Quote("extended", "xi_spin", {"q01": 0.10}),
    Quote("isosubpop", "xi_spin", {"q01": 0.45}),
    Quote("tong-default", "xi_spin", {"q01": 0.42}),
    Quote("tong-default", "negative_cos_tilt_fraction", {"mean": 0.34}),
    Quote("extended", "negative_cos_tilt_fraction", {"mean": 0.24}),
    Quote("isosubpop", "negative_cos_tilt_fraction", {"mean": 0.15}),
    Quote("nonidentical", "negative_chi_eff_fraction", {"mean": 0.098}),
]
TONG_WITH_GW191109 = [Quote("extended", "P(cos_tilt_min < 0)", {"mean": 0.95})]
QUOTES = {"vitale": VITALE, "tong": TONG, "tong_with_gw191109": TONG_WITH_GW191109}
# ln Bayes factors: Vitale et al.'s Table 1, and Tong et al.'s Tables 2 and 3. Each starts with its reference.
BAYES_FACTORS = {
    "vitale": {"lvk-default": 0, "isotropic": -0.8, "gaussian": -0.3, "gaussian-wide": -0.4, "beta": 0.4, "tukey": -0.2}
    | {"gaussian-by-mass": -0.4, "gaussian-by-q": -0.5, "gaussian-by-chi": -0.6, "gaussian-by-mtot": -0.7}
    | {"beta-by-mass": -0.4, "beta-by-q": -0.1, "beta-by-chi": 0.3, "beta-by-mtot": -0.3}
    | {"gaussian-beta": 0.3, "two-gaussians-untruncated": -0.1, "gaussian-tukey": 0.1, "two-gaussians": 0.6},
    "tong": {"nonidentical": 0, "extended": -0.06, "isosubpop": -0.70, "nonidentical-isosubpop": -1.37}
    | {"nonidentical-spinning": -0.53, "extended-spinning": -0.05, "extended-uncut": -1.63, "tong-default": -2.71},
    "tong_with_gw191109": {"extended": 0, "isosubpop": -0.56, "nonidentical": -0.60, "nonidentical-isosubpop": -0.64}
    | {"extended-spinning": 0.26, "extended-uncut": 1.21, "tong-default": -1.33},
}
_SINGLE = {"mean": "mean", "q01": "1%", "q05": "5%", "q95": "95%", "q99": "99%"}


def as_text(values: dict[str, float]) -> str:
    if len(values) == 1:
        return next(f"{value:z.2f} ({_SINGLE[key]})" for key, value in values.items())
    median = f"{values['median']:z.2f} " if "median" in values else ""
    return f"{median}[{values['q05']:z.2f}, {values['q95']:z.2f}]"


def row_of(quote: Quote, result: tj.Result) -> list[str]:
    parameter = quote.name.removeprefix("P(").removesuffix(" < 0)")
    numbers = derived_numbers(Population(result), quote.where, prior=False, names=[parameter])
    ours = numbers.loc[quote.name, "posterior"]
    error = max(ours[f"{key}_error"] for key in quote.values)
    name = f"`{quote.name}`" + (f" where `{quote.where}`" if quote.where else "")
    text = as_text({key: ours[key] for key in quote.values}) + ("" if result.converged else ", not converged")
    return [f"`{quote.model}`", name, as_text(quote.values), text, f"{error:.3f}"]


def print_bayes_factors(paper: dict[str, float], results: dict[str, tj.Result]) -> None:
    comparison = tj.Comparison({name: results[name] for name in paper}, next(iter(paper)))
    text, table = comparison.formatted(), comparison.table.set_index("model")
    gaps = table["ln_bayes_factor_renormalised"] - list(paper.values())
    peaks = table["max_log_likelihood"] - table["max_log_likelihood"].iloc[0]
    print(
        "| Model | Paper | Renormalised | Difference | Cut region as zero | Change in max ln L |\n" + "|---" * 6 + "|"
    )
    for name, quoted in paper.items():
        ours = f"{text['renormalised'][name]} | {gaps[name]:+z.2f} | {text['ln B'][name]} | {peaks[name]:+z.2f}"
        print(f"| `{name}` | {quoted:g} | {ours.replace('+-', '±')} |")
    print(f"\nThe differences have an RMS of {(gaps[1:] ** 2).mean() ** 0.5:.2f}, and reach {gaps.abs().max():.2f}.\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for key in QUOTES:
        parser.add_argument(f"--{key.replace('_', '-')}", type=Path, help="a folder that `tiltjax compare` wrote")
    folders = {key: folder for key, folder in vars(parser.parse_args()).items() if folder}
    if not folders:
        parser.error("give at least one folder")
    for key, folder in folders.items():
        results = load_comparison(folder)
        print(f"\n{key}\n")
        if BAYES_FACTORS[key].keys() <= results.keys():
            print_bayes_factors(BAYES_FACTORS[key], results)
        print("| Model | Number | Paper | tiltjax | Largest Monte Carlo error |\n|---|---|---|---|---|")
        for quote in (quote for quote in QUOTES[key] if quote.model in results):
            print(f"| {' | '.join(row_of(quote, results[quote.model]))} |")


if __name__ == "__main__":
    try:
        main()
    except tj.TiltjaxError as error:
        sys.exit(f"Error: {error}")
