"""Reorders around the elementwise ops that cannot work straight on NHWC data."""

from dataclasses import replace

from perfkit.lab.ir.graph import Graph, Node, Precision
from perfkit.lab.passes.editor import GraphEditor
from perfkit.lab.passes.variant import Rule, Variant

_ELEMENTWISE_OPS = ("add", "subtract", "multiply", "divide")
# After these an axis may no longer mean what it did, so we stop following the layout.
_AXIS_MIXING_OPS = ("reshape", "squeeze", "transpose", "gather", "matmul", "linear")


def insert_reorders(graph: Graph, variant: Variant) -> Graph:
    """A convolution's result lies in memory as NHWC, in whichever order its axes are written."""
    editor = GraphEditor(graph)
    nhwc: dict[str, str] = {}  # Each value that lies as NHWC, and how its axes are written.
    for node in graph.nodes:
        data_format = _nhwc_data_format(node, nhwc)
        images = [value for value in node.outputs if graph.types[value].rank == 4]
        if data_format and images:
            nhwc.update(dict.fromkeys(images, data_format))
            if reason := _why_generic(node, graph, variant):
                _run_in_nchw(node, data_format, reason, editor)
                continue
        editor.nodes.append(node)
    return editor.finish()


def _nhwc_data_format(node: Node, nhwc: dict[str, str]) -> str | None:
    if node.op == "conv2d":
        return str(node.attrs["data_format"])
    if node.op in _AXIS_MIXING_OPS:
        return None
    return next((nhwc[value] for value in node.inputs if value in nhwc), None)


def _why_generic(node: Node, graph: Graph, variant: Variant) -> str | None:
    if node.op not in _ELEMENTWISE_OPS:
        return None
    if graph.types[node.outputs[0]].is_complex:
        return f"{node.name} is complex, so it takes the generic NCHW path"
    if not variant.has(Rule.NHWC_ELEMENTWISE):
        return f"the rule is off, so {node.name} works in NCHW"
    return None


def _run_in_nchw(node: Node, data_format: str, reason: str, editor: GraphEditor) -> None:
    def reorder(name: str, source: str, result: str, to: str) -> None:
        attrs = {"to": to, "data_format": data_format}
        precision: Precision = "bf16" if editor.types[source].dtype == "bfloat16" else "fp32"
        rule = Rule.NHWC_ELEMENTWISE
        editor.nodes.append(
            Node(name, "reorder", (source,), (result,), attrs, precision, rule, reason)
        )

    inputs = list(node.inputs)
    for slot, value in enumerate(node.inputs):
        if editor.types[value].rank == 4 and value not in editor.weights:
            inputs[slot] = editor.new_value(f"{node.name}.to_nchw{slot}", editor.types[value])
            reorder(inputs[slot], value, inputs[slot], "NCHW")
    (result,) = node.outputs
    in_nchw = editor.new_value(f"{result}.nchw", editor.types[result])
    editor.nodes.append(replace(node, inputs=tuple(inputs), outputs=(in_nchw,)))
    reorder(editor.fresh_name(f"{node.name}.to_nhwc"), in_nchw, result, "NHWC")
