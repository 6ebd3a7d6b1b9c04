"""The tree of densities inside a model: factors, products, mixtures and zero spin."""

import math
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from operator import add, mul
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from tiltjax.columns import DOMAINS, SPIN_COLUMNS, ZERO_SPIN_COLUMNS, in_order
from tiltjax.errors import TiltjaxError
from tiltjax.models.derived import DERIVED, in_stored_columns
from tiltjax.models.frozen import Frozen
from tiltjax.parameters import Shapes

# A sector is a kind of binary with a density of its own, over the columns that it does not lack.
SPINNING, SPINS_IGNORED = "spinning", "ignored"
LACKING: dict[str, tuple[str, ...]] = {SPINNING: (), **ZERO_SPIN_COLUMNS, SPINS_IGNORED: SPIN_COLUMNS}

Inputs = Mapping[str, Any]
Ranges = Mapping[str, tuple[float, float]]


def absent(column: str) -> str:
    """The name of an input that is 1 for a sample without this column, over which the density then integrates."""
    return f"without {column}"


@dataclass(frozen=True, eq=False)
class Factor:
    """One plain function: a density in `variables`, conditional on `conditions`. Either may be derived quantities.

    `arguments` maps the function's own argument names to today's column and parameter names. `support` holds the
    range of a column outside which the density is zero, or of a parameter outside which it means nothing. A factor
    without variables is a mixture's weight. With `as_written`, derived variables are taken as columns of their own.

    A `function` that is right only beside its own factor of the `given` columns has a `standalone` twin. `covariate` is
    the function of those columns in which `correlated_tilts` made the parameters linear. `least_secondary` is the
    argument below which a built-in mass ratio allows no secondary mass.
    """

    name: str
    function: Callable[..., Array]
    arguments: Mapping[str, str]
    variables: tuple[str, ...]
    conditions: tuple[str, ...] = ()
    support: Ranges = field(default_factory=dict)
    formula: str = ""
    volume: Callable[..., Array] | None = None
    built_in: bool = False
    standalone: Callable[..., Array] | None = None
    covariate: Callable[..., Array] | None = None
    least_secondary: str | None = None
    as_written: bool = False

    @cached_property
    def over(self) -> tuple[str, ...]:
        """The stored columns over which it is a density."""
        each = (DERIVED[name].replaces if name in self._converted else (name,) for name in self.variables)
        return tuple(dict.fromkeys(column for columns in each for column in columns))

    @cached_property
    def given(self) -> tuple[str, ...]:
        """The stored columns on which it is conditional."""
        each = (DERIVED[name].columns if name in DERIVED else (name,) for name in (*self._converted, *self.conditions))
        return tuple(dict.fromkeys(column for columns in each for column in columns if column not in self.over))

    @property
    def _converted(self) -> tuple[str, ...]:
        return () if self.as_written else tuple(name for name in self.variables if name in DERIVED)

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return tuple(name for name in self.arguments.values() if name not in (*self.variables, *self.conditions))

    def range_of(self, column: str) -> tuple[float, float]:
        return self.support.get(column) or DOMAINS.get(column) or DERIVED[column].domain

    def evaluate(self, inputs: Inputs, sector: str) -> Array | None:
        """The density at one sample; None where it is zero throughout the sector."""
        lacking = set(LACKING[sector])
        if sector == SPINS_IGNORED and self.over and lacking >= set(self.over):
            return jnp.ones(())
        if sector != SPINS_IGNORED and lacking & set(self.over):
            return None
        missing = [column for column in (*self.over, *self.given) if absent(column) in inputs]
        if tied := in_order(lacking & {*self.over, *self.given}) or (missing if missing != list(self.over) else ()):
            raise TiltjaxError(
                f"Factor {self.name!r} ties other columns to {', '.join(tied)}, so it has no value where spins are "
                f"zero, or the injections leave that out. Make {tied[0]} conditional on the others instead."
            )
        density = self._density(inputs)
        return jnp.where(inputs[absent(missing[0])] > 0, 1.0, density) if missing else density

    def _density(self, inputs: Inputs) -> Array:
        derived = (name for name in (*self._converted, *self.conditions) if name in DERIVED)
        values = {**inputs, **{name: DERIVED[name].value(inputs) for name in derived}}
        bounded, inside = [name for name in self.variables if name in self.support], jnp.ones((), bool)
        clipped = dict(values)
        for name in bounded:
            low, high = self.support[name]
            inside &= (values[name] >= low) & (values[name] <= high)
            if not self.built_in:  # ours stay finite outside, and can share work if their columns are the same
                clipped[name] = jnp.clip(values[name], low, high)
        density = self._call(**{argument: clipped[name] for argument, name in self.arguments.items()})
        return in_stored_columns(density * inside if bounded else density, self._converted, values)

    def frozen(self, shapes: Shapes) -> "Factor":
        """The factor with a user's functions as they stand now. `shapes` are those of its array parameters."""
        if self.built_in or isinstance(self.function, Frozen):
            return self
        own = {argument: shapes.get(name, ()) for argument, name in self.arguments.items()}
        parameters = {argument: shape for argument, shape in own.items() if self.arguments[argument] in self.parameters}
        volume = None if self.volume is None else Frozen.of(self.volume, parameters, self.volume)
        return replace(self, function=Frozen.of(self._call, own, self.function), volume=volume)

    def _call(self, /, **arguments: Any) -> Array:
        try:
            density = self.function(**arguments)
        except Exception:
            # The function may index its columns, as in x[:, None]: give it arrays of one sample.
            rows = {
                key: value if self.arguments[key] in self.parameters else value[None]
                for key, value in arguments.items()
            }
            try:
                density = self.function(**rows)
            except Exception as error:
                raise TiltjaxError(f"Factor {self.name!r} {what_failed(error)}") from error
        if density is None or jnp.size(density) != 1:
            raise TiltjaxError(f"Factor {self.name!r} must return one density for each sample.")
        return jnp.asarray(density, dtype=float).reshape(())

    def renamed(self, new: Mapping[str, str]) -> "Factor":
        # A column that becomes one of the user's own keeps its range.
        own = [name for name in (*self.variables, *self.conditions) if new.get(name, name) not in (*DOMAINS, *DERIVED)]
        support = {**self.support, **{name: self.range_of(name) for name in own}}
        return replace(
            self,
            arguments={argument: new.get(name, name) for argument, name in self.arguments.items()},
            variables=tuple(new.get(name, name) for name in self.variables),
            conditions=tuple(new.get(name, name) for name in self.conditions),
            support={new.get(name, name): limits for name, limits in support.items()},
        )


def what_failed(error: Exception) -> str:
    """An error inside a user's function, with the last line of theirs that ran."""
    ours = str(Path(__file__).parents[1])
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if "-packages" not in frame.filename and not frame.filename.startswith(ours)]
    place = f" at {theirs[-1].filename}, line {theirs[-1].lineno}" if theirs else ""
    cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
    if isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError):
        return f"cannot be traced by JAX{place} ({cause}). Use jax.numpy, and jnp.where in place of `if`."
    return f"fails{place}: {cause}"


@dataclass(frozen=True, eq=False)
class ZeroSpin:
    """A point mass at zero spin for the holes of `over`."""

    over: tuple[str, ...]
    given: tuple[str, ...] = ()
    name: str = "zero_spin"

    def evaluate(self, inputs: Inputs, sector: str) -> Array | None:
        return jnp.ones(()) if set(self.over) <= set(LACKING[sector]) else None

    def renamed(self, new: Mapping[str, str]) -> "ZeroSpin":
        return ZeroSpin(tuple(new.get(name, name) for name in self.over))


@dataclass(frozen=True, eq=False)
class Product:
    """Densities over different columns. A child may be conditional on another's."""

    children: tuple["Density", ...]

    @property
    def name(self) -> str:
        return " * ".join(child.name for child in self.children)

    @property
    def over(self) -> tuple[str, ...]:
        return tuple(column for child in self.children for column in child.over)

    @property
    def given(self) -> tuple[str, ...]:
        return _given_of(self)

    def evaluate(self, inputs: Inputs, sector: str) -> Array | None:
        values = [value for child in self.children if (value := child.evaluate(inputs, sector)) is not None]
        return reduce(mul, values or [jnp.ones(())]) if len(values) == len(self.children) else None

    def renamed(self, new: Mapping[str, str]) -> "Product":
        return Product(tuple(child.renamed(new) for child in self.children))


@dataclass(frozen=True, eq=False)
class Mixture:
    """Densities over the same columns. `weights` name the shares of all children but the first, which gets the rest.

    A weight is a parameter, unless `varying` has a function of other columns for it.
    """

    children: tuple["Density", ...]
    weights: tuple[str, ...]
    varying: Mapping[str, Factor] = field(default_factory=dict)

    @property
    def name(self) -> str:
        labels = [f"{name} = {self.varying[name].name}" if name in self.varying else name for name in self.weights]
        weighted = (f"{label}: {child.name}" for label, child in zip(labels, self.children[1:], strict=True))
        return f"mixture({', '.join([self.children[0].name, *weighted])})"

    @property
    def over(self) -> tuple[str, ...]:
        return self.children[0].over

    @property
    def given(self) -> tuple[str, ...]:
        return _given_of(self)

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(name for name in self.weights if name not in self.varying)

    def shares(self, inputs: Inputs, sector: str = SPINNING) -> list[Any]:
        weights: list[Any] = [
            self.varying[name].evaluate(inputs, sector) if name in self.varying else inputs[name]
            for name in self.weights
        ]
        return [1 - sum(weights), *weights]

    @cached_property
    def share_factors(self) -> tuple[Factor, ...]:
        """Each child's share as a factor without variables."""
        given = in_order(column for weight in self.varying.values() for column in weight.given)
        names = (*given, *self.parameters, *(name for weight in self.varying.values() for name in weight.parameters))
        support = {key: limits for weight in self.varying.values() for key, limits in weight.support.items()}

        def share(index: int, /, **inputs: Array) -> Array:
            return self.shares(inputs)[index]

        return tuple(
            Factor(
                f"share of {child.name}",
                partial(share, index),
                {name: name for name in names},
                (),
                given,
                support,
                built_in=True,
            )
            for index, child in enumerate(self.children)
        )

    def evaluate(self, inputs: Inputs, sector: str) -> Array | None:
        if sector == SPINS_IGNORED and set(self.over) <= set(SPIN_COLUMNS):
            return jnp.ones(())
        values = [child.evaluate(inputs, sector) for child in self.children]
        if all(value is None for value in values):
            return None
        terms = [
            share * value
            for share, value in zip(self.shares(inputs, sector), values, strict=True)
            if not (isinstance(share, float) and share == 0) and value is not None
        ]
        return reduce(add, terms) if terms else None

    def renamed(self, new: Mapping[str, str]) -> "Mixture":
        children = tuple(child.renamed(new) for child in self.children)
        varying = {new.get(name, name): weight.renamed(new) for name, weight in self.varying.items()}
        return Mixture(children, tuple(new.get(name, name) for name in self.weights), varying)


Density = Factor | ZeroSpin | Product | Mixture


def _below(node: Density) -> tuple[Density, ...]:
    if isinstance(node, Mixture):
        return (*node.children, *node.varying.values())
    return node.children if isinstance(node, Product) else ()


def _given_of(node: Product | Mixture) -> tuple[str, ...]:
    return in_order({column for child in _below(node) for column in child.given} - set(node.over))


def walk(node: Density) -> Iterator[Density]:
    """The node and all below it."""
    yield node
    for child in _below(node):
        yield from walk(child)


def rebuilt(node: Density, change: Callable[[Any], Any]) -> Density:
    """The tree with `change` applied to each node, from the leaves up."""
    if isinstance(node, Mixture):
        node = replace(node, varying={name: change(weight) for name, weight in node.varying.items()})
    if isinstance(node, Product | Mixture):
        node = replace(node, children=tuple(rebuilt(child, change) for child in node.children))
    return change(node)


def parameters_of(node: Density) -> tuple[str, ...]:
    return tuple(
        dict.fromkeys(name for part in walk(node) if isinstance(part, Factor | Mixture) for name in part.parameters)
    )


def multiplicands(node: Density) -> tuple[Density, ...]:
    return node.children if isinstance(node, Product) else (node,)


def support_of(node: Density, column: str) -> tuple[float, float]:
    """The range of a column outside which the node is zero for all parameters."""
    ranges = [part.range_of(column) for part in walk(node) if isinstance(part, Factor) and column in part.over]
    ranges = ranges or [(0.0, 0.0)]
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def spins_integrate_out(node: Density) -> bool:
    """Whether the node has a value with spins ignored, as it does unless another column's density involves them."""
    if node.over and set(node.over) <= set(SPIN_COLUMNS):
        return True
    if isinstance(node, Factor):
        return not {*node.over, *node.given} & set(SPIN_COLUMNS)
    return all(map(spins_integrate_out, _below(node)))


def occupies(node: Density, fixed: Mapping[str, float], sector: str) -> bool:
    """Whether the node has any density in a sector, given the parameters that are fixed."""
    lacking = set(LACKING[sector])
    if isinstance(node, Factor):
        return not lacking & set(node.over)
    if isinstance(node, ZeroSpin):
        return lacking >= set(node.over)
    if isinstance(node, Product):
        return all(occupies(child, fixed, sector) for child in node.children)
    weights = [fixed.get(name, math.nan) for name in node.weights]
    shares = [1 - sum(weights), *weights]
    return any(
        share != 0 and occupies(child, fixed, sector) for share, child in zip(shares, node.children, strict=True)
    )
