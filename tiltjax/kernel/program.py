"""A per-sample function in three stages: data alone, parameters alone, and the rest."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend import core

from tiltjax.edges import CHOICE
from tiltjax.hints import HINT
from tiltjax.kernel import arithmetic, lookups
from tiltjax.kernel.graph import Graph, Needs, Node, ancestors, bind
from tiltjax.kernel.regroup import regroup
from tiltjax.parameters import Shapes

SampleFunction = Callable[[Mapping[str, Array], Mapping[str, Array]], Array]
Constants = tuple[list[Array], list[Array]]


class Variant(NamedTuple):
    """How the last stage runs. With `smooth`, ramps stand in for hard edges. With `usual`, all hints hold."""

    on_cpu: bool
    smooth: Any = False
    usual: bool = False


class Program:
    """`function(sample, params)`, split so that only its last stage runs for each sample of each call.

    The first two stages run in float64 and the last in `dtype`. All three need x64 on. With `plain`, the
    function's own order of operations is kept.
    """

    def __init__(
        self,
        function: SampleFunction,
        columns: Sequence[str],
        parameters: Shapes,
        dtype: str,
        plain: bool = False,
    ) -> None:
        self.column_names, self.dtype = tuple(columns), np.dtype(dtype)
        graph = Graph()
        self._output = graph.trace(function, columns, parameters)
        if not plain:
            self._output = regroup(graph, lookups.find_lookups(graph, self._output))
        # A node with several results cannot be stored, so it is its items that a later stage is handed.
        nodes = ancestors([self._output], lambda node: node.needs == Needs.BOTH)
        self._per_sample = [node for node in nodes if node.needs == Needs.BOTH or node.number is not None]
        self._columns = [node for node in nodes if node.needs == Needs.DATA]
        constants = [node for node in nodes if not node.needs & Needs.DATA and node.number is None]
        self._lookups = [node for node in self._per_sample if node.apply is lookups.look_up and node.inputs[0].varies]
        self._indices = list(dict.fromkeys(node.inputs[1] for node in self._lookups))
        self.index_of_lookup = [self._indices.index(node.inputs[1]) for node in self._lookups]
        tables = [node.inputs[0] for node in self._lookups]
        others = [node for node in constants if node.varies and node not in tables]
        self._varying = sorted(others, key=lambda node: not node.is_real_scalar) + tables
        self.first_table = len(others)
        self._steady = [node for node in constants if not node.varies]
        self.has_edges = any(node.op == CHOICE for node in self._per_sample)
        self._hints = [node for node in self._per_sample if node.op == HINT]
        self.has_hints = bool(self._hints)

    def columns(self, sample: Mapping[str, Array]) -> list[Array]:
        """Stage 1, at one sample."""
        return [cast(value, self.dtype) for value in _evaluate_wide(self._columns, sample)]

    @cached_property
    def columns_of_rows(self) -> Callable[[Mapping[str, np.ndarray]], list[Array]]:
        return jax.jit(jax.vmap(self.columns))

    def constants(self, params: Mapping[str, Array]) -> Constants:
        """Stage 2: the constants with derivatives (scalars, arrays, then each look-up's table), and those without."""
        values = _evaluate_wide([*self._varying, *self._steady], params)
        return values[: len(self._varying)], values[len(self._varying) :]

    def value(self, constants: Constants, columns: Sequence[Array], variant: Variant) -> Array:
        """Stage 3, at one sample."""
        return self.value_and_indices([0.0] * len(self._lookups), constants, columns, variant)[0]

    def value_and_indices(
        self, nudges: Sequence[Any], constants: Constants, columns: Sequence[Array], variant: Variant
    ) -> tuple[Array, list[Array]]:
        """`value`, and the look-ups' distinct indices. `nudges` are zeros added to what they read, for its slope."""
        nudge_of = dict(zip(self._lookups, nudges, strict=True))
        known = self._evaluate_narrow(self._per_sample, nudge_of, constants, columns, variant)
        return jnp.asarray(known[self._output], self.dtype), [known[index] for index in self._indices]

    def conditions(self, constants: Constants, columns: Sequence[Array]) -> list[Array]:
        """Whether each hint holds at one sample."""
        needed = set(ancestors(self._hints))
        nodes = [node for node in self._per_sample if node in needed]
        known = self._evaluate_narrow(nodes, {}, constants, columns, Variant(on_cpu=True))
        return [known[hint].all() for hint in self._hints]

    def _evaluate_narrow(
        self,
        nodes: Sequence[Node],
        nudge_of: Mapping[Node, Any],
        constants: Constants,
        columns: Sequence[Array],
        variant: Variant,
    ) -> dict[Node, Any]:
        given = (*self._varying, *self._steady, *self._columns)
        known: dict[Node, Any] = dict(zip(given, (*constants[0], *constants[1], *columns), strict=True))
        smooth = variant.smooth
        for node in nodes:
            inputs = [known[source] for source in node.inputs]
            if node.op == CHOICE:
                known[node] = inputs[smooth] if isinstance(smooth, bool) else jnp.where(smooth, inputs[1], inputs[0])
            elif node.op == HINT and variant.usual:
                known[node] = np.ones(jnp.shape(inputs[0]), bool)
            elif node.op == "select_n" and node.inputs[0].op == HINT and variant.usual:
                # XLA would keep the slopes through the other branch, as products with zero.
                known[node] = inputs[2]
            else:
                known[node] = _apply_narrow(node, inputs, self.dtype, variant.on_cpu)
            if node in nudge_of:
                known[node] += nudge_of[node]
        return known


def cast(value: Any, dtype: np.dtype) -> Any:
    """Change the precision of a real array, and leave any other alone."""
    return value.astype(dtype) if jnp.issubdtype(value.dtype, jnp.floating) else value


def _evaluate_wide(outputs: Sequence[Node], inputs: Mapping[str, Array]) -> list[Array]:
    known: dict[Node, Any] = {}
    for node in ancestors(outputs):
        known[node] = (
            inputs[node.value] if node.op == "input" else _apply(node, [known[source] for source in node.inputs])
        )
    return [jnp.asarray(known[node]) for node in outputs]


def _apply(node: Node, inputs: list[Any], **changed_params: Any) -> Any:
    if node.op == "constant":
        return node.value
    if node.op in (CHOICE, HINT):
        return inputs[0]
    if node.apply is not None:
        return node.apply(*inputs)
    return bind(node.equation, inputs, **changed_params)


def _apply_narrow(node: Node, inputs: list[Any], dtype: np.dtype, on_cpu: bool) -> Any:
    if node.op == "constant":
        return cast(node.value, dtype)
    if node.op == "exp2" and on_cpu and dtype == np.float32:
        return arithmetic.exp2_float32(jnp.asarray(inputs[0], dtype))
    if node.apply is lookups.piece and on_cpu:
        return lookups.piece_from_guess(*inputs)
    if node.op == "reciprocal":
        return arithmetic.reciprocal(*inputs)
    if node.op in ("max", "min") and any(map(_is_number, node.inputs)):
        value, number = inputs if _is_number(node.inputs[1]) else reversed(inputs)
        return (arithmetic.maximum if node.op == "max" else arithmetic.minimum)(value, number)
    if node.equation is None:
        return _apply(node, inputs)
    params = node.equation.params
    if node.op == "bitcast_convert_type" or any(True for _ in core.jaxprs_in_params(params)):
        # Branches, loops and custom derivatives were traced in float64, and stay there.
        wide = [jnp.asarray(value, atom.aval.dtype) for value, atom in zip(inputs, node.equation.invars, strict=True)]
        return jax.tree.map(lambda result: cast(result, dtype), _apply(node, wide))
    narrowed = {key: dtype for key, value in params.items() if isinstance(value, np.dtype) and value.kind == "f"}
    if node.op == "dot_general":
        # GPUs would otherwise multiply in a 10-bit format.
        narrowed["precision"] = (jax.lax.Precision.HIGHEST,) * 2  # type: ignore[assignment]
    return _apply(node, inputs, **narrowed)


def _is_number(node: Node) -> bool:
    return node.number is not None and not np.isnan(node.number)
