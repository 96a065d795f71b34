"""Keeps an attention mask finite in bf16.

Models mask a score with float32's lowest number, which bf16 rounds to -inf: a row that is masked
whole then has a softmax of NaN. bf16's own lowest number masks just as well, so it takes the
other's place wherever nothing but a softmax can see the difference.
"""

from dataclasses import replace

import numpy as np

from perfkit.lab.ir.graph import Graph, Node
from perfkit.lab.passes.editor import GraphEditor

BF16_MAX = float.fromhex("0x1.fep127")
_CARRYING_OPS = frozenset(
    {"add", "subtract", "multiply", "where", "maximum", "minimum", "cast"}
    | {"reshape", "squeeze", "transpose", "slice", "concat", "expand", "tile", "gather"}
)


def with_finite_masks(graph: Graph) -> Graph:
    scores = _values_seen_only_as_scores(graph)
    editor = GraphEditor(graph)
    finite: dict[str, str] = {}
    for node in graph.nodes:
        inputs = list(node.inputs)
        for slot, value in enumerate(node.inputs):
            if value in graph.weights and _reads_as_score(node, slot, scores):
                if value not in finite:
                    finite[value] = _finite_in_bf16(value, editor)
                inputs[slot] = finite[value]
        editor.nodes.append(replace(node, inputs=tuple(inputs)))
    return editor.finish()


def _values_seen_only_as_scores(graph: Graph) -> set[str]:
    scores: set[str] = set()
    seen_otherwise = set(graph.outputs.values())
    for node in reversed(graph.nodes):
        scores.update(set(node.outputs) - seen_otherwise)
        for slot, value in enumerate(node.inputs):
            if not _reads_as_score(node, slot, scores):
                seen_otherwise.add(value)
    return scores


def _reads_as_score(node: Node, slot: int, scores: set[str]) -> bool:
    if node.op == "softmax" or (node.op, slot) == ("attention", 3):
        return True
    return node.op in _CARRYING_OPS and node.outputs[0] in scores


def _finite_in_bf16(weight: str, editor: GraphEditor) -> str:
    array = editor.weights[weight]
    if editor.types[weight].dtype != "float32":
        return weight
    overflows = np.isfinite(array) & (np.abs(array) > BF16_MAX)
    if not overflows.any():
        return weight
    clipped = np.where(overflows, np.clip(array, -BF16_MAX, BF16_MAX), array)
    return editor.new_weight(f"{weight}.finite", clipped)
