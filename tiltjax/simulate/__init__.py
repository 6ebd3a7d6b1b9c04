"""Mock catalogs with known truth."""

from tiltjax.simulate.injections import simulate_injections
from tiltjax.simulate.mock import Mock, simulate
from tiltjax.simulate.truth import TYPICAL, typical_params

__all__ = ["TYPICAL", "Mock", "simulate", "simulate_injections", "typical_params"]
