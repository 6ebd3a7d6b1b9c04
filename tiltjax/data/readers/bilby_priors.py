"""Recognising bilby priors, stored as JSON or as their text. Nothing is evaluated."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tiltjax.cosmology import COSMOLOGIES
from tiltjax.data.readers.raw import Stated
from tiltjax.data.tables import finite_or_none, scalar

_DISTANCES = {"UniformSourceFrame": "comoving", "UniformComovingVolume": "comoving-volume"}
_MASSES = {
    "chirp_mass: UniformInComponentsChirpMass, mass_ratio: UniformInComponentsMassRatio": "components",
    "mass_1: Uniform, mass_2: Uniform": "components",
    "chirp_mass: Uniform, mass_ratio: Uniform": "chirp-mass",
}
_STANDARD_SPINS = {"a": "Uniform", "tilt": "Sine", "cos_tilt": "Uniform"}
_WHOLE_RANGES = {"a": (0.0, None), "tilt": (0.0, 3.1416), "cos_tilt": (-1.0, 1.0)}


@dataclass(frozen=True)
class _Prior:
    kind: str
    arguments: Mapping[str, Any]

    def number(self, name: str) -> float | None:
        return finite_or_none(self.arguments.get(name))


def stated_priors(stored: Any) -> Stated:
    """What a mapping of bilby priors by parameter establishes."""
    parsed = {name: _parse(prior) for name, prior in stored.items()} if isinstance(stored, Mapping) else {}
    sampled = {name: p for name, p in sorted(parsed.items()) if p and p.kind not in ("Constraint", "DeltaFunction")}
    distances = {name: p for name, p in sampled.items() if name.endswith("_distance") or name == "redshift"}
    masses = _describe({name: p for name, p in sampled.items() if "mass" in name})
    spins = {name: p for name, p in sampled.items() if re.fullmatch(r"(a|tilt|cos_tilt|chi)_[12]", name)}
    ceilings = {p.number("maximum") for name, p in spins.items() if name.startswith("a_")}
    return Stated(
        distance_prior=_distance_prior(distances),
        mass_prior=_MASSES.get(masses, masses) or None,
        other_spin_prior=_describe({n: p for n, p in spins.items() if not _is_standard_spin(n[:-2], p)}) or None,
        max_spin=ceilings.pop() if len(ceilings) == 1 else None,
        cosmology=next((_cosmology_name(p) for p in distances.values() if "cosmology" in p.arguments), None),
    )


def _parse(stored: Any) -> _Prior | None:
    if isinstance(stored, Mapping):
        return _Prior(stored["__name__"], stored.get("kwargs", {})) if "__name__" in stored else None
    call = re.fullmatch(r"(?:\w+\.)*(\w+)\((.*)\)", str(scalar(stored)).strip(), re.DOTALL)
    if call is None:
        return None
    arguments = re.findall(r"(\w+)=(\w+\(.*\)|[^,]+)", call[2])
    return _Prior(call[1], {name: value.strip("'\"") for name, value in arguments})


def _describe(priors: Mapping[str, _Prior]) -> str:
    return ", ".join(f"{name}: {prior.kind}" for name, prior in priors.items())


def _distance_prior(priors: Mapping[str, _Prior]) -> str | None:
    if len(priors) == 1:
        ((name, prior),) = priors.items()
        if (name, prior.kind, prior.number("alpha")) == ("luminosity_distance", "PowerLaw", 2):
            return "euclidean"
        if prior.kind in _DISTANCES:
            return _DISTANCES[prior.kind]
    return _describe(priors) or None


def _is_standard_spin(parameter: str, prior: _Prior) -> bool:
    if _STANDARD_SPINS.get(parameter) != prior.kind:
        return False
    limits = zip((prior.number("minimum"), prior.number("maximum")), _WHOLE_RANGES[parameter], strict=True)
    return all(limit is None or whole is None or abs(limit - whole) < 1e-2 for limit, whole in limits)


def _cosmology_name(prior: _Prior) -> str | None:
    """A known cosmology's name, or else a description. Older files spell out the parameters."""
    text = str(prior.arguments["cosmology"])
    for name, cosmology in COSMOLOGIES.items():
        spelt_out = all(re.search(rf"\b{x:g}0*\b", text) for x in (cosmology.hubble_constant, cosmology.matter_density))
        if spelt_out or re.search(rf"\b{name}\b", text, re.IGNORECASE):
            return name
    return None if text == "None" else text[:80]
