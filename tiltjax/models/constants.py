"""NumPy tables inside traced functions."""

import numpy as np


def fresh(table: np.ndarray) -> np.ndarray:
    """The table as a new object.

    JAX 0.10 to 0.12 remember the precision in which they first traced an array object, and fail on meeting it again
    with x64 switched. tiltjax traces with x64 on, and its callers may not.
    """
    return table.view()
