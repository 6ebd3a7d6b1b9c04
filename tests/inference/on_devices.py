"""Run by test_devices.py in processes with several devices: prints what a toy gives there, as JSON."""

import json
import sys

if "--distributed" in sys.argv:
    from tiltjax.cli.runtime import join_processes

    join_processes()

import jax

import tiltjax as tj
from tests.inference import toys

found = {}
toy = toys.toy("cut")
# The second budget is too small for one device to hold the data.
for likelihood in (toy.likelihood, toy.likelihood.with_settings(memory_gb=2e-4)):
    value, gradient = jax.value_and_grad(likelihood)(toy.means)
    entry = {"value": float(value), "gradient": {name: float(slope) for name, slope in gradient.items()}}
    entry["bytes"] = sum(column.addressable_shards[0].data.nbytes for column in likelihood.estimator.kernel.columns)
    if "--sample" in sys.argv:
        result = tj.sample(likelihood, progress=False)
        entry |= {"converged": result.converged, "log_evidence": [result.log_evidence, result.log_evidence_error]}
        entry["means"] = {name: draws.mean() for name, draws in result.draws().items()}
    found[str(likelihood.schedule.placement)] = entry
print(json.dumps(found))
