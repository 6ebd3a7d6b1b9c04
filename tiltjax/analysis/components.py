"""A model multiplied out into its sub-populations, each a plain product of factors."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from tiltjax.models import Model
from tiltjax.models.factors import Factor, Mixture, Node, Product, ZeroSpin, walk

Leaf = Factor | ZeroSpin
TILTS = ("cos_tilt_1", "cos_tilt_2")


@dataclass(frozen=True)
class Component:
    """`leaves` come after those on which they are conditional. `choices` are the branches taken in each mixture."""

    leaves: tuple[Leaf, ...]
    choices: tuple[tuple[Mixture, int], ...] = ()

    def share(self, params: Mapping[str, Any]) -> Any:
        """The fraction of all mergers in this component. `params` includes the fixed ones."""
        return math.prod(mixture.shares(params)[branch] for mixture, branch in self.choices)

    def leaf_of(self, column: str) -> Leaf:
        return next(leaf for leaf in self.leaves if column in leaf.over)

    def ancestry(self, columns: Iterable[str]) -> tuple[Leaf, ...]:
        """The leaves that the distribution of these columns depends on. All others integrate to 1."""
        needed, kept = set(columns), []
        for leaf in reversed(self.leaves):
            if needed & set(leaf.over):
                needed |= set(leaf.given)
                kept.append(leaf)
        return tuple(reversed(kept))

    def lacks(self, column: str) -> bool:
        """Whether the column belongs to a hole that does not spin."""
        return isinstance(self.leaf_of(column), ZeroSpin)

    def is_isotropic(self, fixed: Mapping[str, float]) -> bool:
        """Whether its holes spin and point anywhere, whatever the free parameters."""
        spinning = [leaf for column in TILTS if isinstance(leaf := self.leaf_of(column), Factor)]
        return bool(spinning) and all(_is_flat(factor, fixed) for factor in spinning)


def components(model: Model) -> list[Component]:
    """All sub-populations that the fixed parameters leave."""
    unknown = dict.fromkeys(model.parameters, math.nan) | model.fixed
    expanded = [Component(_ordered(part.leaves), part.choices) for part in _expand(model.root)]
    return [
        part for part in expanded if all(mixture.shares(unknown)[branch] != 0 for mixture, branch in part.choices)
    ]


def mixtures(model: Model) -> list[Mixture]:
    """The mixtures with a free weight, each once."""
    found = {node.weights: node for node in walk(model.root) if isinstance(node, Mixture)}
    return [mixture for weights, mixture in found.items() if set(weights) & set(model.parameters)]


def _expand(node: Node) -> list[Component]:
    if isinstance(node, Mixture):
        return [
            Component(part.leaves, (*part.choices, (node, branch)))
            for branch, child in enumerate(node.children)
            for part in _expand(child)
        ]
    if isinstance(node, Product):
        return [
            Component(sum((part.leaves for part in parts), ()), sum((part.choices for part in parts), ()))
            for parts in itertools.product(*map(_expand, node.children))
        ]
    return [Component((node,))]


def _ordered(leaves: tuple[Leaf, ...]) -> tuple[Leaf, ...]:
    ordered, waiting = [], list(leaves)
    while waiting:
        undrawn = {column for leaf in waiting for column in leaf.over}
        ordered.append(next(leaf for leaf in waiting if not undrawn & set(leaf.given)))
        waiting.remove(ordered[-1])
    return tuple(ordered)


def _is_flat(factor: Factor, fixed: Mapping[str, float]) -> bool:
    if factor.given or not set(factor.over) <= set(TILTS) or not set(factor.parameters) <= set(fixed):
        return False
    probes = np.random.default_rng(0).uniform(-1, 1, (len(factor.over), 64))
    own = Model(factor, {name: fixed[name] for name in factor.parameters})
    density = jax.jit(lambda columns: own.density(columns, {}))(dict(zip(factor.over, probes, strict=True)))
    return bool(np.allclose(density, 0.5 ** len(factor.over), rtol=1e-3))
