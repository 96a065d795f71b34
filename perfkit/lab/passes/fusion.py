"""Folds what follows a convolution or a linear layer into it.

In order: batch norms and other per-channel constants, one residual add, one activation. A `scale`
is never folded, so that the scale skip has the same nodes to judge as it has in Paddle.
"""

from dataclasses import replace
from typing import get_args

import numpy as np

from perfkit.lab.ir.graph import Graph, Node
from perfkit.lab.ir.ops.products import ActivationOp
from perfkit.lab.passes.affine import Affine, as_affine
from perfkit.lab.passes.editor import GraphEditor
from perfkit.lab.passes.variant import Rule, Variant


def fuse(graph: Graph, variant: Variant) -> Graph:
    """A fused node keeps the name of its first op and the result of its last."""
    editor = GraphEditor(graph)
    activations = set(get_args(ActivationOp))
    if not variant.has(Rule.SOFTMAX_SWISH):
        activations.remove("swish")
    absorbed: set[str] = set()
    waiting: dict[tuple[str, ...], Node] = {}
    for node in graph.nodes:
        if node.name not in absorbed:
            fused = _as_linear(node, editor)
            while (follower := _sole_follower(fused, graph)) and follower.name not in absorbed:
                grown = _absorb(fused, follower, activations, graph, editor)
                if grown is None:
                    break
                fused = replace(grown, outputs=follower.outputs)
                absorbed.add(follower.name)
            waiting[fused.outputs] = fused
        # A fused node runs where its last op did: its residual may not exist any earlier.
        if node.outputs in waiting:
            editor.nodes.append(waiting.pop(node.outputs))
    return editor.finish()


def fused_ops(node: Node) -> tuple[str, ...]:
    """List the ops that were fused into a layer: its residual add and its activation."""
    if node.op not in ("conv2d", "linear"):
        return ()
    residual = ("add",) if len(node.inputs) == 4 else ()
    return residual + tuple(node.attrs["activation"] or ())[:1]


def _as_linear(node: Node, editor: GraphEditor) -> Node:
    """A product with a constant matrix is a linear layer, whose weight can be packed."""
    if node.op != "matmul" or node.inputs[1] not in editor.weights:
        return node
    x, matrix = node.inputs
    if editor.types[matrix].rank != 2 or editor.types[matrix].dtype != "float32":
        return node
    weight = editor.new_weight(f"{node.name}.weight", editor.weights[matrix].T)
    return replace(node, op="linear", inputs=(x, weight), attrs={"activation": None})


def _sole_follower(node: Node, graph: Graph) -> Node | None:
    if node.op not in ("conv2d", "linear") or node.attrs["activation"] is not None:
        return None
    (result,) = node.outputs
    if graph.is_output(result) or graph.types[result].dtype != "float32":
        return None
    consumers = graph.consumers(result)
    return consumers[0] if len(consumers) == 1 else None


def _absorb(
    node: Node, follower: Node, activations: set[str], graph: Graph, editor: GraphEditor
) -> Node | None:
    if follower.op in activations:
        return node.with_attrs(activation=(follower.op, dict(follower.attrs)))
    has_residual = len(node.inputs) == 4
    if has_residual or any(name not in editor.weights for name in node.inputs[1:]):
        return None
    (result,) = node.outputs
    channel_axis = 1 if node.attrs.get("data_format") == "NCHW" else graph.types[result].rank - 1
    if affine := as_affine(follower, result, channel_axis, graph):
        return _with_affine(node, affine, editor)
    if follower.op == "add":
        (other,) = (value for value in follower.inputs if value != result)
        if graph.types[other] == graph.types[result]:
            return replace(node, inputs=(*_with_bias(node, editor).inputs, other))
    return None


def _with_bias(node: Node, editor: GraphEditor) -> Node:
    if len(node.inputs) > 2:
        return node
    zeros = np.zeros(editor.types[node.inputs[1]].shape[0], np.float32)
    return replace(node, inputs=(*node.inputs, editor.new_weight(f"{node.name}.no_bias", zeros)))


def _with_affine(node: Node, affine: Affine, editor: GraphEditor) -> Node:
    x, weight, bias = _with_bias(node, editor).inputs
    if (affine.factor != 1).any():
        scaled = (editor.weights[weight].T * affine.factor).T
        weight = editor.new_weight(f"{node.name}.folded_weight", scaled)
    shifted = editor.weights[bias] * affine.factor + affine.shift
    return replace(node, inputs=(x, weight, editor.new_weight(f"{node.name}.folded_bias", shifted)))
