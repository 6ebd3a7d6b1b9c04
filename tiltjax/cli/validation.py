"""Strict config tables, and pydantic's complaints about them as plain sentences."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from tiltjax.errors import unknown_name


class Table(BaseModel):
    """A table of a config, which refuses keys that it does not know."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True)


def explain(error: ValidationError, root: type[BaseModel]) -> str:
    """One sentence for each key at fault."""
    sentences: dict[str, str] = {}
    for problem in sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden"):
        keys, table = _locate(problem["loc"], root)
        if problem["type"] == "extra_forbidden":
            text = str(unknown_name("key", str(problem["loc"][-1]), table.model_fields))
        elif problem["type"] == "missing":
            text = "This key is required."
        elif problem["type"] == "value_error":
            text = str(problem["ctx"]["error"])
        elif problem["type"] in ("model_type", "dict_type"):
            text = f"This should be a table, not {problem['input']!r}."
        else:
            text = f"{problem['msg'].replace('Input', 'This')}, not {problem['input']!r}."
        sentences.setdefault(keys, f"{keys}: {text}" if keys else text)
    return "\n".join(sentences.values())


def _locate(location: tuple[int | str, ...], root: type[BaseModel]) -> tuple[str, type[BaseModel]]:
    """The dotted keys of a location, without pydantic's names for members of unions, and the table they end in."""
    keys, table = "", root
    for step in location:
        if isinstance(step, int):
            keys += f"[{step + 1}]"
        elif "[" not in step and step not in ("str", "int", "float", "bool", "constrained-int", "constrained-float"):
            keys += f".{step}"
            if step in table.model_fields:
                table = next(_tables_in(table.model_fields[step].annotation), table)
    return keys.lstrip("."), table


def _tables_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _tables_in(argument)
