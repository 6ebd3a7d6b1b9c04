"""The options and output that the benchmark scripts share."""

import argparse
import json
from pathlib import Path
from typing import Any

from tiltjax.cli.config import Config, load_config
from tiltjax.files import atomic_path


def parser(description: str | None, with_data: bool = True) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    if with_data:
        made.add_argument("config", nargs="?", default="gwtc3", help="a TOML file or a shipped config (default gwtc3)")
        made.add_argument("--events", type=Path, help="in place of the config's")
        made.add_argument("--injections", type=Path, help="in place of the config's")
    made.add_argument("--json", type=_new_path, help="also write the figures to this new file")
    return made


def add_timing_options(parser: argparse.ArgumentParser, rounds: int, duration: float) -> None:
    parser.add_argument("--rounds", type=int, default=rounds, help=f"turns for each rival (default {rounds})")
    parser.add_argument("--duration", type=float, default=duration, help=f"seconds in a turn (default {duration})")


def config_of(arguments: argparse.Namespace) -> Config:
    return load_config(arguments.config, arguments.events, arguments.injections)


def ratio_line(ratio: dict[str, float]) -> str:
    return "{median:.3g} ({low:.3g} to {high:.3g})".format(**ratio)


def save(figures: dict[str, Any], path: Path | None) -> None:
    if path:
        with atomic_path(path) as temporary:
            temporary.write_text(json.dumps(figures, indent=2) + "\n")


def _new_path(text: str) -> Path:
    if Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} already exists")
    return Path(text)
