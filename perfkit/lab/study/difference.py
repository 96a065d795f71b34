"""What differs between two variants of one model."""

from perfkit.lab.ir.graph import Graph, Node


def differing_nodes(graph: Graph, other: Graph) -> list[Node]:
    """The nodes of `graph` that `other` lacks, or has in another precision or otherwise fused."""
    theirs = {node.name: _essence(node) for node in other.nodes}
    return [node for node in graph.nodes if theirs.get(node.name) != _essence(node)]


def fused_ops(node: Node) -> tuple[str, ...]:
    if node.op not in ("conv2d", "linear"):
        return ()
    residual = ("add",) if len(node.inputs) == 4 else ()
    return residual + tuple(node.attrs["activation"] or ())[:1]


def _essence(node: Node) -> tuple[str, ...]:
    return node.op, node.precision, *fused_ops(node)
