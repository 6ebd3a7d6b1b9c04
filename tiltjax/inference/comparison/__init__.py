"""Many models on one data set."""

from tiltjax.inference.comparison.running import compare
from tiltjax.inference.comparison.table import Comparison

__all__ = ["Comparison", "compare"]
