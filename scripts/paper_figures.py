"""Redraw the figures of Vitale, Biscoveanu & Talbot 2022 and Tong, Galaudage & Thrane 2022 from comparison results.

    python scripts/paper_figures.py --vitale results/vitale2022 --tong results/tong2022 --out figures

Files are named by the papers' figure numbers. A figure whose models are not among the results is skipped.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import tiltjax as tj
from tiltjax import report
from tiltjax.analysis import Population
from tiltjax.files import atomic_path, refuse_existing
from tiltjax.report.style import Figure

Figures = dict[str, Callable[[], Figure]]
TWO_COMPONENTS = ("lvk-default", "gaussian", "gaussian-wide", "beta", "tukey")
TUKEY = ["tukey_center", "tukey_half_width", "tukey_taper", "xi_tukey"]


class Missing(Exception):
    """A figure needs a model that the comparison lacks."""


class Fits(dict[str, Population]):
    """The populations of one comparison, by model."""

    def __init__(self, folder: Path | None, draws: int) -> None:
        results = report.load_comparison(folder) if folder else {}
        super().__init__({name: Population(result, draws, draws) for name, result in results.items()})

    def __missing__(self, name: str) -> Population:
        raise Missing(name)

    def of(self, *names: str) -> dict[str, Population]:
        return {name: self[name] for name in names}

    def any_of(self, *names: str, note: str = "") -> dict[str, Population]:
        """Those that there are, with the note added to their labels."""
        return {f"{name}{note}": self[name] for name in names if name in self}


def vitale_figures(fits: Fits) -> Figures:
    def tilts(model: str, colour_by: str | None = None) -> Figure:
        return report.plot_tilts(fits[model], colour_by=colour_by)

    def corner(model: str, names: list[str]) -> Figure:
        return report.plot_corner(fits[model], names)

    def ratios(model: str) -> Figure:
        return report.plot_branching_ratios(fits[model])

    def with_slopes(*names: str) -> list[str]:
        return [name + ending for name in names for ending in ("", "_slope")]

    return {
        "01": partial(tilts, "gaussian"),
        "02": lambda: report.plot_corner(fits.of("gaussian", "gaussian-wide"), ["mu_spin", "sigma_spin", "xi_spin"]),
        "03": partial(tilts, "gaussian-wide"),
        "04": lambda: report.plot_asymmetry(fits.of(*TWO_COMPONENTS)),
        "05": lambda: report.plot_marginals(fits.of(*TWO_COMPONENTS), "isotropic_fraction", prior=False),
        "06": partial(tilts, "beta"),
        "07": partial(tilts, "tukey", "xi_tukey"),
        "08": partial(corner, "tukey", TUKEY),
        "09": partial(tilts, "lvk-default"),
        "10": partial(tilts, "gaussian-beta", "xi_spin"),
        "11": partial(ratios, "gaussian-beta"),
        "12": partial(tilts, "two-gaussians", "xi_spin"),
        "13": partial(corner, "two-gaussians", ["left_min", "left_max", "mu_left", "sigma_left", "xi_left"]),
        "14": partial(ratios, "two-gaussians"),
        "15": partial(tilts, "two-gaussians-untruncated", "xi_spin"),
        "16": partial(ratios, "gaussian-tukey"),
        "17": partial(corner, "gaussian-tukey", TUKEY),
        "18": partial(tilts, "gaussian-tukey", "xi_spin"),
        "19": partial(corner, "gaussian-by-mass", with_slopes("mu_spin", "sigma_spin")),
        "20": lambda: report.plot_trends(fits["gaussian-by-mass"], "sigma_spin", fits["gaussian-wide"]),
        "21": partial(corner, "beta-by-q", with_slopes("alpha_tilt", "beta_tilt")),
        "22": lambda: report.plot_trends(fits["beta-by-q"], "beta_tilt", fits["beta"]),
        "23": lambda: report.plot_conditional(
            fits["beta-by-q"], "cos_tilt_1", "mass_ratio", [0.2, 0.6, 1], fits["beta"]
        ),
        "24": tukey_windows,
        "25": lambda: report.plot_asymmetry(fits.of(*TWO_COMPONENTS), [0.05, 0.1, 0.5]),
    }


def tukey_windows() -> Figure:
    model, windows = tj.models.tukey_tilt(), {}
    for values in ((0.0, 0.6, 0.2), (0.0, 0.6, 1.0), (0.6, 1.2, 0.5), (-0.8, 0.8, 0.7)):
        draws = {name: np.full(2, value) for name, value in zip(model.parameters, values, strict=True)}
        windows["centre {:g}, half width {:g}, taper {:g}".format(*values)] = tj.Result(draws, {}, {}, model)
    return report.plot_distributions(windows)


def tong_figures(fits: Fits, with_gw191109: Fits, gwtc2: Fits) -> Figures:
    def effective_spin(quantity: str) -> Figure:
        others = fits.any_of("chi-eff-gaussian") | gwtc2.any_of("extended", "chi-eff-gaussian", note=", GWTC-2")
        return report.plot_distributions(fits.of("extended") | others, quantity)

    def cut_in_tilt() -> Figure:
        sources = fits.of("extended", "extended-spinning") | gwtc2.any_of("extended", note=", GWTC-2")
        return report.plot_marginals(sources, "cos_tilt_min", prior=False)

    def both_catalogs() -> Figure:
        sources = {"without GW191109": fits["extended"], "with GW191109": with_gw191109["extended"]}
        return report.plot_marginals(sources, ["cos_tilt_min", "lambda_0"], prior=False)

    variants = ("extended", "isosubpop", "nonidentical", "nonidentical-isosubpop", "tong-default")
    return {
        "01-left": lambda: report.plot_marginals(fits.of("extended", "nonidentical"), "lambda_0", prior=False),
        "01-right": cut_in_tilt,
        "02": lambda: report.plot_marginals(fits["isosubpop"], "dynamical_fraction_max"),
        "03": lambda: report.plot_distributions(
            fits.of("extended", "isosubpop", "tong-default"), ["a_1", "cos_tilt_1"]
        ),
        "04": partial(effective_spin, "chi_eff"),
        "05": lambda: hole_by_hole(fits["nonidentical"].result),
        "06": lambda: report.plot_distributions(fits.of(*variants), ["a_1", "cos_tilt_1", "chi_eff"]),
        "07": both_catalogs,
        "08": partial(effective_spin, "chi_p"),
    }


def hole_by_hole(nonidentical: tj.Result) -> Figure:
    """Each hole's parameters under the names that they have in the model with identical holes."""
    draws, model = nonidentical.draws(), tj.preset("extended")
    holes = {
        label: tj.Result({name: draws.get(name + ending, draws.get(name)) for name in model.parameters}, {}, {}, model)
        for label, ending in (("primary", "_1"), ("secondary", "_2"))
    }
    return report.plot_corner(holes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for option in ("vitale", "tong", "tong-with-gw191109", "tong-gwtc2"):
        parser.add_argument(f"--{option}", type=Path, help="a folder that `tiltjax compare` wrote")
    parser.add_argument("--out", type=Path, default=Path("figures"))
    parser.add_argument("--format", default="pdf", choices=("pdf", "png", "svg"))
    parser.add_argument("--draws", type=int, default=500, help="of the posterior and the prior, for each band")
    parser.add_argument("--overwrite", action="store_true")
    options = parser.parse_args()
    if not (options.vitale or options.tong):
        parser.error("give --vitale, --tong or both")
    fits = partial(Fits, draws=options.draws)
    papers = {"vitale": vitale_figures(fits(options.vitale))} if options.vitale else {}
    if options.tong:
        papers["tong"] = tong_figures(fits(options.tong), fits(options.tong_with_gw191109), fits(options.tong_gwtc2))
    wanted = {
        options.out / f"{paper}-{number}.{options.format}": draw
        for paper, figures in papers.items()
        for number, draw in figures.items()
    }
    for path in wanted:
        refuse_existing(path, options.overwrite)
    for path, draw in wanted.items():
        try:
            with atomic_path(path, options.overwrite) as temporary:
                draw().savefig(temporary)
            print(f"Wrote {path}")
        except Missing as missing:
            print(f"Skipped {path.stem}: no result of {missing}")


if __name__ == "__main__":
    try:
        main()
    except tj.TiltjaxError as error:
        sys.exit(f"Error: {error}")
