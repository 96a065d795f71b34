"""The invariants that every pass must keep."""

from perfkit.lab.ir.graph import Graph, GraphError, Node
from perfkit.lab.ir.spec import InvalidOp, require, spec_of


def verify(graph: Graph) -> Graph:
    """Return the graph if its names are unique, its order runs and its types are as inferred."""
    defined = {*graph.inputs, *graph.weights}
    names: set[str] = set()
    for node in graph.nodes:
        try:
            require(node.name not in names, "another node has this name")
            _verify_node(graph, node, defined)
        except InvalidOp as problem:
            raise node.error(str(problem)) from None
        names.add(node.name)
        defined.update(node.outputs)
    for name, value in graph.outputs.items():
        if value not in defined:
            raise GraphError(f"the output {name!r} is not defined")
    return graph


def _verify_node(graph: Graph, node: Node, defined: set[str]) -> None:
    require(defined.issuperset(node.inputs), "it reads a value that is not yet defined")
    require(defined.isdisjoint(node.outputs), "it defines a value a second time")
    operands = [graph.types[value] for value in node.inputs]
    inferred = spec_of(node.op).result_types(operands, node.attrs)
    recorded = tuple(graph.types[value] for value in node.outputs)
    if inferred != recorded:
        gives, expected = (", ".join(map(str, types)) for types in (inferred, recorded))
        raise InvalidOp(f"it gives {gives}, where the graph expects {expected}")
