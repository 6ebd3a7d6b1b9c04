"""A function of one sample as a graph whose nodes know whether they depend on data, on parameters or on both."""

import inspect
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntFlag
from functools import partial, reduce
from operator import itemgetter, or_
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend import core

from tiltjax.edges import CHOICE
from tiltjax.hints import HINT
from tiltjax.parameters import Shapes


def finite_log(x: Array) -> Array:
    """Keeps 0^p at 0, and its derivative too."""
    return jnp.where(x == 0, -1e30, jnp.log(jnp.where(x == 0, 1.0, x)))


def _finite_log1p(x: Array) -> Array:
    return jnp.where(x == -1, -1e30, jnp.log1p(x))


# Where y is data, x log(y) and x log(1 + y) become products with a stored column.
_LOGARITHMS = {"xlogy": finite_log, "xlog1py": _finite_log1p}


class Needs(IntFlag):
    NOTHING = 0
    DATA = 1
    PARAMS = 2
    BOTH = 3


@dataclass(frozen=True, eq=False)
class Node:
    """`op` names a JAX primitive, a function (`apply`), an "input" or a "constant"; the last two hold a `value`."""

    op: str
    inputs: tuple["Node", ...]
    needs: Needs
    varies: bool  # has a derivative with respect to the parameters
    is_real_scalar: bool
    order: int
    apply: Callable[..., Any] | None = None
    equation: Any = None
    value: Any = None

    @property
    def number(self) -> float | None:
        """The value of a constant scalar."""
        return float(self.value) if self.op == "constant" and np.ndim(self.value) == 0 else None


class Graph:
    """Makes nodes, and hands back the existing one when the same work is asked for twice."""

    def __init__(self) -> None:
        self._nodes: dict[Hashable, Node] = {}
        # The result of each `jnp.interp`, with that call and its arguments.
        self.interpolations: dict[Node, tuple[Any, list[Node]]] = {}

    def _intern(self, key: Hashable, op: str, inputs: Sequence[Node] = (), **fields: Any) -> Node:
        key = (key, *inputs)
        if key not in self._nodes:
            fields.setdefault("needs", reduce(or_, (node.needs for node in inputs), Needs.NOTHING))
            fields["varies"] = fields.get("varies", True) and (op == "input" or any(node.varies for node in inputs))
            fields.setdefault("is_real_scalar", True)
            self._nodes[key] = Node(op, tuple(inputs), order=len(self._nodes), **fields)
        return self._nodes[key]

    def input(self, name: str, needs: Needs, shape: tuple[int, ...] = ()) -> Node:
        fields: dict[str, Any] = {"varies": needs == Needs.PARAMS, "value": name, "is_real_scalar": shape == ()}
        return self._intern(("input", name, needs), "input", needs=needs, **fields)

    def constant(self, value: Any) -> Node:
        if isinstance(value, Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
            wrap = partial(jax.random.wrap_key_data, impl=jax.random.key_impl(value))
            bits = self.constant(jax.random.key_data(value))
            return self._intern(value.dtype, "random_key", [bits], apply=wrap, is_real_scalar=False)
        array = np.asarray(value)
        key = ("constant", array.dtype, array.shape, array.tobytes())
        return self._intern(key, "constant", value=array, is_real_scalar=_is_real_scalar(array))

    def call(self, function: Callable[..., Any], *inputs: Node, **fields: bool) -> Node:
        """What a function makes of other nodes: a real scalar with a derivative, unless `fields` say otherwise."""
        return self._intern(function, function.__name__, inputs, apply=function, **fields)

    def like(self, node: Node, inputs: Sequence[Node]) -> Node:
        """The same operation on other inputs."""
        if tuple(inputs) == node.inputs:
            return node
        fields = {name: getattr(node, name) for name in ("varies", "is_real_scalar", "apply", "equation")}
        return self._intern(("like", node), node.op, inputs, **fields)

    def trace(self, function: Callable[..., Any], columns: Sequence[str], parameters: Shapes) -> Node:
        """The graph of `function(sample, params)`, for two dicts in float64. `parameters` has the shape of each."""

        def flat(*values: Any) -> Any:
            sample = dict(zip(columns, values, strict=False))
            return function(sample, dict(zip(parameters, values[len(columns) :], strict=True)))

        inputs = [self.input(name, Needs.DATA) for name in columns]
        inputs += [self.input(name, Needs.PARAMS, shape) for name, shape in parameters.items()]
        with jax.enable_x64():
            (output,) = self._inline(
                jax.make_jaxpr(flat)(*np.zeros(len(columns)), *map(np.zeros, parameters.values())), inputs
            )
        return output

    def _inline(self, closed: Any, inputs: Sequence[Node]) -> list[Node]:
        jaxpr = closed.jaxpr
        known = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*map(self.constant, closed.consts), *inputs), strict=True))

        def read(atom: Any) -> Node:
            is_literal = isinstance(atom, core.Literal)
            return self.constant(np.asarray(atom.val, atom.aval.dtype)) if is_literal else known[atom]

        for equation in jaxpr.eqns:
            known.update(
                zip(equation.outvars, self._add(equation, [read(atom) for atom in equation.invars]), strict=True)
            )
        return [read(atom) for atom in jaxpr.outvars]

    def _add(self, equation: Any, inputs: list[Node]) -> list[Node]:
        op, params = equation.primitive.name, equation.params
        if op == "jit" and (name := params["name"]) in (CHOICE, HINT):
            aval = equation.outvars[0].aval
            return [self._intern(name, name, inputs, varies=_is_real(aval), is_real_scalar=_is_real_scalar(aval))]
        if op == "jit":
            results = self._inline(params["jaxpr"], inputs)
            if _is_interp(params["jaxpr"].jaxpr.debug_info):
                self.interpolations[results[0]] = equation, inputs
            return results
        rule = params["call_jaxpr"].jaxpr.debug_info.func_name if op == "custom_jvp_call" else ""
        if rule in _LOGARITHMS and inputs[1].needs == Needs.DATA and all(node.is_real_scalar for node in inputs):
            return [self.call(lax.mul, inputs[0], self.call(_LOGARITHMS[rule], inputs[1]))]
        if op == "convert_element_type" and inputs[0].op == "constant":
            return [self.constant(inputs[0].value.astype(params["new_dtype"]))]
        if op in ("convert_element_type", "reshape", "broadcast_in_dim") and len(inputs) == 1:
            before, after = equation.invars[0].aval, equation.outvars[0].aval
            if (before.shape, before.dtype) == (after.shape, after.dtype) and params.get("dimensions") is None:
                return inputs
        key = (op, *params.items()) if isinstance(params, dict) and _hashable(params) else id(equation)
        outputs = [
            {"varies": op != "stop_gradient" and _is_real(out.aval), "is_real_scalar": _is_real_scalar(out.aval)}
            for out in equation.outvars
        ]
        if not equation.primitive.multiple_results:
            return [self._intern(key, op, inputs, equation=equation, **outputs[0])]
        whole = self._intern(key, op, inputs, equation=equation, is_real_scalar=False)
        return [
            self._intern(("item", index), "item", [whole], apply=itemgetter(index), **fields)
            for index, fields in enumerate(outputs)
        ]


def bind(equation: Any, inputs: Sequence[Any], **changed_params: Any) -> Any:
    """Run a traced equation on other inputs."""
    with equation.ctx.manager:
        return equation.primitive.bind(*inputs, **equation.primitive.get_bind_params(equation.params | changed_params))


def _is_interp(source: Any) -> bool:
    """A user's own function may have the same name."""
    return source.func_name == "_interp" and source.func_filename == inspect.getfile(jnp.interp)


def _hashable(params: dict[str, Any]) -> bool:
    try:
        hash(tuple(params.items()))
    except TypeError:
        return False
    return True


def _is_real(aval: Any) -> bool:
    return jax.dtypes.issubdtype(aval.dtype, np.floating)


def _is_real_scalar(aval: Any) -> bool:
    return aval.shape == () and aval.dtype == np.float64


def ancestors(outputs: Iterable[Node], expand: Callable[[Node], bool] = lambda _: True) -> list[Node]:
    """The outputs and what they are made from, inputs first. Only nodes that `expand` accepts are looked behind."""
    seen, waiting = set(), list(outputs)
    while waiting:
        node = waiting.pop()
        if node not in seen:
            seen.add(node)
            waiting.extend(node.inputs if expand(node) else ())
    return sorted(seen, key=lambda node: node.order)
