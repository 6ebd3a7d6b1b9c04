"""Each method's errors in ln Z over 20 seeds, in units of the error that it states. Run with -s to see the figures."""

import numpy as np
import pytest

import tiltjax as tj
from tests.inference import toys

SEEDS = range(20)


def sampled(likelihood, seed, method, estimator):
    result = tj.sample(likelihood, seed, method, progress=False)
    assert result.converged
    assert result.attrs["log_evidence_method"] == estimator
    return result.log_evidence, result.log_evidence_error


def bridge(likelihood, seed):
    return sampled(likelihood, seed, "nuts", "bridge sampling")


def nested(likelihood, seed):
    return sampled(likelihood, seed, "nested", "nested sampling")


def importance(likelihood, seed):
    return sampled(likelihood, seed, "importance", "importance sampling")


@pytest.mark.slow
@pytest.mark.parametrize("name", toys.NAMES)
@pytest.mark.parametrize("method", [bridge, nested, importance])
def test_stated_errors_hold_up(method, name):
    toy = toys.toy(name)
    values, errors = np.array([method(toy.likelihood, seed) for seed in SEEDS]).T
    pulls = (values - toy.log_evidence) / errors
    mean, spread = pulls.mean(), pulls.std(ddof=1)
    print(f"\n{method.__name__}, {name}: mean {mean:+.2f}, spread {spread:.2f}, stated error {np.median(errors):.3f}")
    assert abs(mean) < 0.6
    assert 0.6 < spread < 1.5
