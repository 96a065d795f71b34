"""A graph as canonical text, for tests and diffs."""

from perfkit.lab.ir.graph import Graph, Node


def to_text(graph: Graph) -> str:
    lines = [f"input {name}: {graph.types[name]}" for name in graph.inputs]
    lines += [f"weight {name}: {graph.types[name]}" for name in sorted(graph.weights)]
    lines += [_node_line(graph, node) for node in graph.nodes]
    lines += [f"output {name} = {value}" for name, value in graph.outputs.items()]
    return "\n".join(lines) + "\n"


def _node_line(graph: Graph, node: Node) -> str:
    results = ", ".join(f"{value}: {graph.types[value]}" for value in node.outputs)
    attrs = [f"{name}={value!r}" for name, value in sorted(node.attrs.items())]
    arguments = ", ".join([*node.inputs, *attrs])
    return f"{node.name} [{node.precision}] {results} = {node.op}({arguments})"
