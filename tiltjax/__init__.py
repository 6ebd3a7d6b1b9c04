"""Fast, checked population inference for the spins of merging black holes."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from tiltjax.xla_flags import add_xla_flags

__version__ = "0.1.0"

add_xla_flags()

# Names load on first use, so that the command line starts without waiting for JAX.
_HOMES = {
    "errors": ["TiltjaxError"],
    "edges": ["edge"],
    "data": ["load_events", "load_injections", "save_events", "save_injections"],
    "models": ["LogUniform", "Model", "Normal", "Uniform", "both_holes", "mixture", "model", "preset", "zero_spin"],
    "validation.calibration": ["calibrate"],
    "comparison": ["Comparison", "compare"],
    "inference.interop": ["guided_log_likelihood", "log_density", "numpyro_model"],
    "likelihood.hierarchical": ["Likelihood"],
    "inference.optimize.maximum": ["maximum_likelihood"],
    "validation.preflight": ["check"],
    "inference.sampling": ["sample"],
    "simulate": ["simulate"],
    "results": ["Result", "load_result"],
    "bench.measure": ["benchmark"],
}
_SUBPACKAGES = ("analysis", "data", "models", "report")
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOME_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES]


class _Package(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the subpackage `simulate` would bind it here, in place of the function of that name.
        if not (name in _HOME_OF and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
