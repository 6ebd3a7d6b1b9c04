"""What a result keeps of its model: enough to restore a preset, and to recognise any other."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from tiltjax.errors import TiltjaxError

if TYPE_CHECKING:
    from tiltjax.models import Model, Prior


def record_of(model: "Model") -> dict[str, Any]:
    return {
        "model": model.name,
        "priors": {name: repr(model.priors[name]) for name in model.parameters},
        "fixed": {name: np.asarray(value).tolist() for name, value in model.fixed.items()},
        "factors": _factors(model),
    }


def _factors(model: "Model") -> list[str]:
    """How the factors combine, and then each one's arguments and formula."""
    lines = [model.root.name]
    for factor in model.factors:
        arguments = ", ".join(sorted({*factor.over, *factor.given, *factor.parameters}))
        lines.append(f"{'' if factor.built_in else 'user:'}{factor.name}({arguments}) {factor.formula}")
    if step := model.transform:
        lines.append(f"transform:{step.name}({', '.join(sorted(step.arguments.values()))})")
    return lines


def differences(model: "Model", attrs: Mapping[str, Any]) -> list[str]:
    """How `model` departs from the one on record."""
    record = record_of(model)
    found = ["its factors"] if attrs.get("factors", record["factors"]) != record["factors"] else []
    now, then = record["priors"] | record["fixed"], attrs.get("priors", {}) | attrs.get("fixed", {})
    return found + [f"the prior of {name}" for name in now | then if then and not _same(now.get(name), then.get(name))]


def _same(first: Any, second: Any) -> bool:
    return first == second or (_parse(first) is not None and _parse(first) == _parse(second))


def is_preset(model: "Model") -> bool:
    """Whether the model is the preset of its name, with that preset's priors."""
    from tiltjax.models import PRESETS, preset

    return model.name in PRESETS and not differences(preset(model.name), record_of(model))


def restored_preset(attrs: Mapping[str, Any]) -> "Model | None":
    """The recorded model if it is a preset, under any name, with its priors as they were."""
    from tiltjax.models import PRESETS, preset

    priors = {key: prior for key, text in attrs.get("priors", {}).items() if (prior := _parse(text)) is not None}
    name = attrs.get("model", "")
    for candidate in sorted(PRESETS, key=lambda candidate: candidate != name):
        model = preset(candidate)
        if attrs.get("factors") != _factors(model) and (candidate != name or "factors" in attrs):
            continue
        with suppress(TiltjaxError):
            model = model.with_priors(priors | attrs.get("fixed", {})) if differences(model, attrs) else model
            if not differences(model, attrs):
                return model.named(name)
    return None


def _parse(text: Any) -> "Prior | None":
    """One of tiltjax's own priors from its repr, without evaluating anything."""
    from tiltjax.models import LogUniform, Normal, Uniform

    kinds: dict[str, Any] = {"Uniform": Uniform, "LogUniform": LogUniform, "Normal": Normal}
    match = re.fullmatch(r"(\w+)\((.*)\)", str(text))
    if match is None or match[1] not in kinds:
        return None
    try:
        return kinds[match[1]](**{key: float(value) for key, value in re.findall(r"(\w+)=([^,]+)", match[2])})
    except (TypeError, ValueError):
        return None
