"""Hard edges that move with a hyperparameter."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

# The name under which an edge appears in a traced function.
CHOICE = "exact_or_smooth"


@jax.jit
def exact_or_smooth(exact: Array, smooth: Array) -> Array:
    """Return `exact`. The kernel finds this call by its name, and steers NUTS with `smooth` in its place."""
    del smooth
    return exact


def edge(distance: ArrayLike, width: float) -> Array:
    """A hard edge: 1 where `distance >= 0`, else 0. Multiply a density by it.

    For a density that ends at `mmax`, write `edge(mmax - mass_1, width=3.0)`. The likelihood jumps whenever such an
    edge crosses a sample, and no gradient can see that. NUTS therefore steers by a ramp that reaches `width` to each
    side, so keep the rest of the density finite there. The likelihood and the draws stay exact whatever the width;
    about the posterior's own width works best.
    """
    distance = jnp.asarray(distance, dtype=float)
    position = jnp.clip(distance / width, -1.0, 1.0)
    ramp = 0.5 + position * (0.75 - 0.25 * position**2)
    return exact_or_smooth(jnp.where(distance >= 0, 1.0, 0.0).astype(ramp.dtype), ramp)
