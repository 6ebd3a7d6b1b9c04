"""The coordinates of a binary, shared by data and models."""

import math

# mass_1 is in the source frame, in solar masses.
DOMAINS: dict[str, tuple[float, float]] = {
    "mass_1": (0.0, math.inf),
    "mass_ratio": (0.0, 1.0),
    "redshift": (0.0, math.inf),
    "a_1": (0.0, 1.0),
    "a_2": (0.0, 1.0),
    "cos_tilt_1": (-1.0, 1.0),
    "cos_tilt_2": (-1.0, 1.0),
}
COLUMNS = tuple(DOMAINS)
SPIN_COLUMNS = ("a_1", "a_2", "cos_tilt_1", "cos_tilt_2")

# Which holes do not spin, and the columns that this leaves without meaning.
ZERO_SPIN_COLUMNS: dict[str, tuple[str, ...]] = {
    "both": SPIN_COLUMNS,
    "primary": ("a_1", "cos_tilt_1"),
    "secondary": ("a_2", "cos_tilt_2"),
}
