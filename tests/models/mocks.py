"""One small catalog with every kind of zero-spin run, and a population that is quick to compile."""

from dataclasses import replace
from functools import cache

import jax.numpy as jnp
import numpy as np

import tiltjax as tj
from tiltjax.data import Events
from tiltjax.models import flat


@cache
def mock():
    return tj.simulate(tj.preset("single-spin"), events=6, samples=400, found_injections=2000, seed=3)


@cache
def all_but_spins():
    """No free parameters, and non-zero at every sample of `mock`."""
    masses = tj.model(lambda mass_1: 1 / (mass_1 * np.log(500)), support={"mass_1": (1, 500)}, name="masses")
    redshifts = tj.model(lambda redshift: redshift * jnp.exp(-redshift), name="redshifts")
    return masses * flat("mass_ratio") * redshifts


def all_but_tilts():
    return all_but_spins() * flat("a_1") * flat("a_2")


def without_zero_spin_runs(events):
    return Events({name: replace(event, zero_spin={}) for name, event in events.items()})


def with_tilt(tilt):
    return all_but_tilts() * tj.both_holes(tilt)
