"""The time to a posterior and its evidence, in a fresh process with nothing compiled, for one model or for presets.

For a mock catalog, write its files with `tiltjax simulate`, and pass them with the `truth.json` beside them.
"""

import json
from pathlib import Path

import common
from cold_run import cold_run, run_line

from tiltjax.bench import timing
from tiltjax.bench.calls import size_line
from tiltjax.cli.model_config import ModelConfig
from tiltjax.models import PRESETS


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--presets", nargs="*", choices=PRESETS, help="in place of the config's model; all if none")
    parser.add_argument("--cuts", default="variance", help="in place of the config's (default variance)")
    parser.add_argument("--selection", default="smoothed", help="in place of the config's (default smoothed)")
    parser.add_argument("--truth", type=Path, help="a JSON file of the true parameters")
    arguments = parser.parse_args()
    config, runs = common.config_of(arguments), []
    truth = json.loads(arguments.truth.read_text()) if arguments.truth else {}
    for name in [None] if arguments.presets is None else arguments.presets or PRESETS:
        config.model = ModelConfig(preset=name) if name else config.model
        runs.append(run := cold_run(config, truth, cuts=arguments.cuts, selection=arguments.selection))
        print(f"{run['problem']['model']}: {run_line(run)}", flush=True)
        if quantiles := run["quantiles_of_truth"]:
            outside = {name: round(level, 3) for name, level in quantiles.items() if not 0.05 < level < 0.95}
            print(f"{len(outside)} of {len(quantiles)} truths lie outside their 90% intervals, at quantiles {outside}")
    print(f"{size_line(run['problem'])}\n{timing.hardware_line(run['hardware'])}")
    common.save({"runs": runs}, arguments.json)


if __name__ == "__main__":
    common.run(main)
