"""Rewrites the ops that a format lacks in terms of simpler ones."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from perfkit.errors import PerfkitError
from perfkit.lab.ir.graph import Graph, Node
from perfkit.lab.ir.spec import spec_of
from perfkit.lab.ir.tensor_type import TensorType
from perfkit.lab.passes.editor import GraphEditor

# Given a node, it adds the replacing ops and returns their result; or None, to keep the node.
Expansion = Callable[["Decomposer", Node], str | None]


@dataclass(frozen=True)
class Decomposed:
    """`owners` gives, for each node of `graph`, the name of the node that it is a part of."""

    graph: Graph
    owners: Mapping[str, str]


class UnsupportedOps(PerfkitError):
    """The graph has ops that the format or the engine lacks."""


def decompose(graph: Graph, expansions: Mapping[str, Expansion]) -> Decomposed:
    """Expand ops into simpler ones. Every value of `graph` keeps its name."""
    decomposer, owners = Decomposer(graph, expansions), {}
    for node in graph.nodes:
        first = len(decomposer.nodes)
        decomposer.append(node)
        owners.update({part.name: node.name for part in decomposer.nodes[first:]})
    return Decomposed(decomposer.finish(), owners)


def unsupported_ops(graph: Graph, known: Container[str]) -> set[str]:
    found = {node.attrs.get("target", node.op) for node in graph.nodes if node.op not in known}
    complex_nodes = (n for n in graph.nodes if any(graph.types[v].is_complex for v in n.inputs))
    return found | {f"{node.op} on complex numbers" for node in complex_nodes}


def refuse_unsupported(problems: set[str], target: str) -> None:
    if problems:
        raise UnsupportedOps(
            f"{target} has no counterpart of: {', '.join(sorted(problems))}; "
            "the compiled and onednn engines run every op"
        )


class Decomposer(GraphEditor):
    def __init__(self, graph: Graph, expansions: Mapping[str, Expansion]) -> None:
        super().__init__(graph)
        self._expansions = expansions
        self._parent = ""

    def append(self, node: Node) -> None:
        self._parent = node.name
        expansion = self._expansions.get(node.op)
        if expansion is None or expansion(self, node) is None:
            self.nodes.append(node)
        else:
            self.nodes[-1] = replace(self.nodes[-1], outputs=node.outputs)

    def add(self, op: str, /, *inputs: str, **attrs: Any) -> str:
        """Append an op of one result, which may itself be expanded."""
        spec, parent = spec_of(op), self._parent
        attrs = spec.checked_attrs(attrs)
        (kind,) = spec.result_types([self.types[value] for value in inputs], attrs)
        name = self.new_value(f"{parent}.{op}", kind)
        self.append(Node(name, op, inputs, (name,), attrs))
        self._parent = parent
        return name

    def constant(self, values: ArrayLike, like: str) -> str:
        """Add a weight with the dtype of the value `like`."""
        kind = self.types[like]
        array = np.asarray(values, kind.array_dtype)
        return self.new_weight(
            f"{self._parent}.constant", array, TensorType(array.shape, kind.dtype)
        )

    def reshaped(self, value: str, *shape: int) -> str:
        if value in self.weights:
            return self.constant(self.weights[value].reshape(shape), value)
        return self.add("reshape", value, shape=shape)


def without_epilogue(graph: Decomposer, node: Node) -> str | None:
    """Split a fused layer into the layer, its residual add and its activation."""
    activation = node.attrs["activation"]
    if activation is None and len(node.inputs) < 4:
        return None
    y = graph.add(node.op, *node.inputs[:3], **{**node.attrs, "activation": None})
    if len(node.inputs) == 4:
        y = graph.add("add", y, node.inputs[3])
    return graph.add(activation[0], y, **activation[1]) if activation else y


def _linear(graph: Decomposer, node: Node) -> str:
    if y := without_epilogue(graph, node):
        return y
    x, weight, *bias = node.inputs
    if weight in graph.weights:
        matrix = graph.constant(graph.weights[weight].T, weight)
    else:
        matrix = graph.add("transpose", weight, perm=(1, 0))
    y = graph.add("matmul", x, matrix)
    return graph.add("add", y, *bias) if bias else y


def swish_as_product(graph: Decomposer, node: Node) -> str:
    (x,) = node.inputs
    return graph.add("multiply", x, graph.add("sigmoid", _times(graph, x, node.attrs["beta"])))


def _swish_grad(graph: Decomposer, node: Node) -> str:
    x, out_grad = node.inputs
    scaled, one = _times(graph, x, node.attrs["beta"]), graph.constant(1, x)
    gate = graph.add("sigmoid", scaled)
    slope = graph.add("add", graph.add("multiply", scaled, graph.add("subtract", one, gate)), one)
    return graph.add("multiply", graph.add("multiply", out_grad, gate), slope)


def _softmax_grad(graph: Decomposer, node: Node) -> str:
    out, out_grad = node.inputs
    products = graph.add("multiply", out, out_grad)
    total = graph.add("reduce_sum", products, axes=(node.attrs["axis"],), keepdims=True)
    return graph.add("multiply", out, graph.add("subtract", out_grad, total))


def _attention(graph: Decomposer, node: Node) -> str:
    query, key, value, *masks = node.inputs
    rank, depth = graph.types[key].rank, graph.types[key].shape[-1]
    keys = graph.add("transpose", key, perm=(*range(rank - 2), rank - 1, rank - 2))
    factor = depth**-0.5 if node.attrs["scale"] is None else node.attrs["scale"]
    scores = _times(graph, graph.add("matmul", query, keys), factor)
    if node.attrs["is_causal"]:
        future = np.triu(np.full(graph.types[scores].shape[-2:], -np.inf), 1)
        masks.append(graph.constant(future, scores))
    for mask in masks:
        if graph.types[mask].dtype == "bool":
            scores = graph.add("where", mask, scores, graph.constant(-np.inf, scores))
        else:
            scores = graph.add("add", scores, mask)
    return graph.add("matmul", graph.add("softmax", scores), value)


def _squeeze(graph: Decomposer, node: Node) -> str:
    return graph.add("reshape", *node.inputs, shape=graph.types[node.outputs[0]].shape)


def _times(graph: Decomposer, x: str, factor: float) -> str:
    return x if factor == 1 else graph.add("multiply", x, graph.constant(factor, x))


# Neither ONNX nor Paddle has these as single ops for inference.
COMMON_EXPANSIONS: dict[str, Expansion] = {
    "linear": _linear,
    "swish_grad": _swish_grad,
    "softmax_grad": _softmax_grad,
    "attention": _attention,
    "squeeze": _squeeze,
}
