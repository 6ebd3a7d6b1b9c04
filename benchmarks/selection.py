"""The cost of smoothed selection: its fit, and its calls over those of the plain sum."""

import time
from functools import partial

import common
import numpy as np

import tiltjax as tj
from tiltjax.bench.calls import KINDS, likelihood_call, streams_of
from tiltjax.likelihood.selection.dependence import choose_selection


def main() -> None:
    parser = common.parser(__doc__, with_json=False)
    common.add_timing_options(parser, rounds=9, duration=0.2)
    arguments = parser.parse_args()
    config = common.config_of(arguments)
    data = config.load_data()
    settings = config.likelihood.keywords() | {"selection": "raw"}
    raw = tj.Likelihood(config.build_model(), data.events, data.injections, **settings)
    start = time.perf_counter()
    chosen = choose_selection("smoothed", raw.injections, True, len(raw.events))
    print(f"The fit and its test: {time.perf_counter() - start:.1f} s", *chosen.messages)
    rivals = (raw, raw.with_settings(selection="smoothed"))
    for kind in KINDS:
        calls = [likelihood_call(each, kind) for each in rivals]
        turns = [partial(call.seconds_per_point, arguments.duration, streams_of(raw)) for call in calls]
        seconds = np.array([[turn() for turn in turns] for _ in range(arguments.rounds)])
        ratios = seconds[:, 1] / seconds[:, 0]
        print(f"{kind}: {np.median(ratios):.2f} times the plain sum's ({ratios.min():.2f} to {ratios.max():.2f})")


if __name__ == "__main__":
    common.run(main)
