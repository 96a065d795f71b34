"""Removes the conversions that change nothing."""

from dataclasses import replace

from perfkit.lab.ir.graph import Graph, Node
from perfkit.lab.passes.conversions import CONVERSION_OPS


def squash(graph: Graph) -> Graph:
    """Drop each quantize that undoes a dequantize, each repeat, and what is then unused."""
    replaced: dict[str, str] = {}
    converted: dict[str, str] = {}  # A value, and the same numbers in the other precision.
    nodes: list[Node] = []
    for node in graph.nodes:
        node = replace(node, inputs=tuple(replaced.get(value, value) for value in node.inputs))
        if node.op in CONVERSION_OPS:
            (source,), (result,) = node.inputs, node.outputs
            if source in converted:
                replaced[result] = converted[source]
                continue
            converted[source] = result
            if node.op == "dequantize":  # Only this direction loses nothing.
                converted[result] = source
        nodes.append(node)
    outputs = {name: replaced.get(value, value) for name, value in graph.outputs.items()}
    used = {value for node in nodes for value in node.inputs}.union(outputs.values())
    live = [node for node in nodes if node.op not in CONVERSION_OPS or node.outputs[0] in used]
    return replace(graph, outputs=outputs).with_nodes(live)
