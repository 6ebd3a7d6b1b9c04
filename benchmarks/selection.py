"""The cost of smoothed selection: its fit, and its calls over those of the plain sum."""

import time
from functools import partial

import common

import tiltjax as tj
from tiltjax.bench import timing
from tiltjax.bench.calls import KINDS, likelihood_call
from tiltjax.kernel.parallel import streams_of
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
    rivals = {"raw": raw, "smoothed": raw.with_settings(selection="smoothed")}
    for kind in KINDS:
        timers = {
            name: partial(likelihood_call(each, kind).seconds_per_point, arguments.duration, streams_of(raw.schedule))
            for name, each in rivals.items()
        }
        seconds = timing.interleaved(timers, arguments.rounds)
        print(f"{kind}, over the plain sum's: {common.ratio_line(timing.ratio(seconds['smoothed'], seconds['raw']))}")


if __name__ == "__main__":
    common.run(main)
