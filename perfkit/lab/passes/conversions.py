"""Wraps each bf16 node in conversions of its own, whatever its neighbours are."""

from dataclasses import replace

from perfkit.lab.ir.graph import Graph, Node
from perfkit.lab.passes.editor import GraphEditor

CONVERSION_OPS = ("quantize", "dequantize")


def insert_conversions(graph: Graph) -> Graph:
    """Every value keeps its name and type; a bf16 node's own result is `NAME.bf16`."""
    editor = GraphEditor(graph)
    rounded_weights: dict[str, str] = {}
    for node in graph.nodes:
        if node.precision == "bf16":
            _wrap(node, editor, rounded_weights)
        else:
            editor.nodes.append(node)
    return editor.finish()


def count_conversions(graph: Graph) -> int:
    return sum(node.op in CONVERSION_OPS for node in graph.nodes)


def _wrap(node: Node, editor: GraphEditor, rounded_weights: dict[str, str]) -> None:
    inputs = [_bf16_input(node, slot, editor, rounded_weights) for slot in range(len(node.inputs))]
    outputs, dequantizes = [], []
    for value in node.outputs:
        kind = editor.types[value]
        if kind.dtype != "float32":
            outputs.append(value)
            continue
        outputs.append(editor.new_value(f"{value}.bf16", kind.with_dtype("bfloat16")))
        name = editor.fresh_name(f"{node.name}.dequantize")
        reason = f"{node.name} gives bf16"
        dequantizes.append(
            Node(name, "dequantize", (outputs[-1],), (value,), {}, "fp32", "conversion", reason)
        )
    if node.op == "cast":
        node = node.with_attrs(dtype="bfloat16")
    editor.nodes += [replace(node, inputs=tuple(inputs), outputs=tuple(outputs)), *dequantizes]


def _bf16_input(node: Node, slot: int, editor: GraphEditor, rounded_weights: dict[str, str]) -> str:
    value = node.inputs[slot]
    if editor.types[value].dtype != "float32":
        return value
    kind = editor.types[value].with_dtype("bfloat16")
    if value in editor.weights:
        # The runtime rounds a weight once, when it builds the program.
        if value not in rounded_weights:
            rounded_weights[value] = editor.new_weight(f"{value}.bf16", editor.weights[value], kind)
        return rounded_weights[value]
    name = editor.new_value(f"{node.name}.quantize{slot}", kind)
    reason = f"{node.name} takes bf16"
    editor.nodes.append(Node(name, "quantize", (value,), (name,), {}, "fp32", "conversion", reason))
    return name
