"""An estimate of an integral over the prior."""

import math
from typing import NamedTuple

# A larger error is itself too uncertain to be quoted.
LARGEST_RELIABLE_ERROR = 0.2


class Integral(NamedTuple):
    """`error` is that of `log_value`. A value that is not `reliable` failed its method's own check."""

    log_value: float
    error: float
    method: str
    reliable: bool = True


UNKNOWN = Integral(math.nan, math.nan, "", False)
