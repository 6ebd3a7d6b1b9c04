"""The gradient time of every preset, and of plain-function copies of lvk-default, relative to lvk-default.

The copies differ in how they normalise the mass ratio: by a polynomial, as the preset does, or by `jnp.interp`.
One more model is the preset with each spin magnitude read from a table of 50 bins.
"""

from functools import partial

import common
import jax.numpy as jnp
import numpy as np
import pandas as pd
import plain_model

import tiltjax as tj
from tiltjax.bench import timing
from tiltjax.bench.calls import Call, likelihood_call, size, size_line
from tiltjax.kernel.parallel import in_parallel, streams_of
from tiltjax.models import PRESETS
from tiltjax.simulate import typical_params

REFERENCE = "lvk-default"
BINS = 50


def binned_magnitude(a_1, mu_chi, sigma_chi):
    heights = jnp.exp(-0.5 * (((np.arange(BINS) + 0.5) / BINS - mu_chi) / sigma_chi) ** 2)
    return (heights / heights.mean())[(a_1 * BINS).astype(int)]


def binned_model():
    magnitude = tj.model(binned_magnitude, {"mu_chi": (0, 1), "sigma_chi": (0.1, 1)})
    return tj.preset(REFERENCE).replace(tj.both_holes(magnitude)).named(f"magnitudes in {BINS} bins")


def main() -> None:
    parser = common.parser(__doc__)
    common.add_timing_options(parser, rounds=7, duration=0.08)
    parser.add_argument("--presets", nargs="*", choices=PRESETS, default=list(PRESETS), metavar="NAME")
    arguments = parser.parse_args()
    config = common.config_of(arguments)
    data = config.load_data()
    copies = [plain_model.model(norm) for norm in (plain_model.by_polynomial, plain_model.by_table)]
    models = {
        model.name: model for model in (*map(tj.preset, (REFERENCE, *arguments.presets)), *copies, binned_model())
    }
    likelihoods = {name: config.build_likelihood(model, data) for name, model in models.items()}
    compiled: list[Call] = in_parallel(partial(likelihood_call, kind="gradient"), likelihoods.values())
    calls = dict(zip(models, compiled, strict=True))

    streams = streams_of(likelihoods[REFERENCE].schedule)
    timers = {name: partial(call.seconds_per_point, arguments.duration, streams) for name, call in calls.items()}
    times = timing.interleaved(timers, arguments.rounds)
    rows = [
        {
            "model": name,
            "parameters": len(model.parameters),
            "precision": likelihoods[name].precision,
            "ms per gradient": 1e3 * np.median(times[name]),
            "relative": timing.ratio(times[name], times[REFERENCE])["median"],
        }
        for name, model in models.items()
    ]
    point = typical_params(models[REFERENCE])
    difference = max(abs(float(likelihoods[copy.name](point) - likelihoods[REFERENCE](point))) for copy in copies)
    print(f"{timing.hardware_line(timing.hardware())}\n{size_line(size(data.events, data.injections))}")
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.2f}".format))
    print(f"At typical parameters, ln L of the copies differs from the preset's by at most {difference:.4f}")
    common.save({"hardware": timing.hardware(), "models": rows, "plain_difference": difference}, arguments.json)


if __name__ == "__main__":
    common.run(main)
