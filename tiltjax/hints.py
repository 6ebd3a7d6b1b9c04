"""A hint with which a model tells the kernel what it can skip for most samples."""

import jax
from jax import Array

# The name under which a hint appears in a traced function.
HINT = "usually"


@jax.jit
def usually(condition: Array) -> Array:
    """Return `condition`, which should hold for all samples but those of the lightest black holes.

    On a CPU, a block of samples that all meet a model's conditions runs without the other branch of each `jnp.where`
    that tests one.
    """
    return condition
