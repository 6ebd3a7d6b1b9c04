"""The time to the posterior and evidence of lvk-default, against dynesty on GWPopulation's jitted float32 likelihood.

tiltjax's time is that of a fresh process, compiling included. dynesty's is not measured but projected: the calls that
`count_dynesty_calls.py` counted, times GWPopulation's time per call just before and after tiltjax's run. That leaves
out GWPopulation's compile time and dynesty's own work, and gives dynesty perfect use of the cores.
"""

import json
from pathlib import Path

import common
import contenders
import numpy as np
from cold_run import cold_run, run_line
from workers import Worker

from tiltjax.bench import timing
from tiltjax.bench.calls import size_line
from tiltjax.inference.samplers import SAMPLERS
from tiltjax.kernel.parallel import cores


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--dynesty", type=Path, required=True, help="the JSON that count_dynesty_calls.py wrote")
    parser.add_argument("--method", choices=SAMPLERS, help="tiltjax's sampler, in place of the config's")
    common.add_timing_options(parser, rounds=3, duration=0.5)
    arguments = parser.parse_args()
    config, counted = common.config_of(arguments), json.loads(arguments.dynesty.read_text())
    if arguments.method:
        config.sampler = config.sampler.model_copy(update={"method": arguments.method})
    rival = Worker(contenders.gwpopulation, config)
    rival("compile", ["value"], [1])
    seconds: dict[int, list[float]] = {1: [], cores(): []}

    def time_rival() -> None:
        for _ in range(arguments.rounds):
            for streams, times in seconds.items():
                times.append(rival("seconds_per_point", "value", 1, streams, arguments.duration))

    time_rival()
    run = cold_run(config, selection="raw")
    time_rival()
    if run["problem"] != counted["problem"] or run["problem"]["model"] != contenders.MODEL:
        parser.error(f"both must be of {contenders.MODEL} on the same data: {counted['problem']}, {run['problem']}")
    per_call = {streams: float(np.median(times)) for streams, times in seconds.items()}
    projected = counted["calls"] * min(per_call.values())

    print(f"{timing.hardware_line(run['hardware'])}\n{contenders.MODEL} on {size_line(run['problem'])}")
    print(f"tiltjax: {run_line(run)}")
    print("dynesty: {calls:,} calls, ln Z = {log_evidence:.2f} +- {log_evidence_error:.2f}".format(**counted))
    for streams, each in per_call.items():
        print(f"{contenders.gwpopulation_name()}, {streams} stream(s): {1e3 * each:.1f} ms a call")
    print(f"dynesty at the faster of those: {projected:,.0f} s, or {projected / run['seconds']:.0f} times tiltjax's")
    figures = {"tiltjax": run, "dynesty": counted, "gwpopulation_seconds_per_call": per_call}
    common.save(figures | {"dynesty_seconds": projected, "speed_up": projected / run["seconds"]}, arguments.json)


if __name__ == "__main__":
    common.run(main)
