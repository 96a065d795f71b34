"""Marks each node fp32 or bf16. No type changes until the conversions go in."""

from perfkit.lab.ir.graph import Graph, Node
from perfkit.lab.passes.decisions import PrecisionDecision, data_inputs, decide
from perfkit.lab.passes.variant import Rule, Variant

_ORPHAN = PrecisionDecision("fp32", Rule.ORPHANS, "it has an fp32 op on both sides")


def mark(graph: Graph, variant: Variant) -> Graph:
    return graph.with_nodes([decide(node, graph, variant).applied_to(node) for node in graph.nodes])


def revert_orphans(graph: Graph) -> Graph:
    """Revert orphans in one sweep, in program order. Later nodes see each reversion."""
    marked = {node.name for node in graph.nodes if node.precision == "bf16"}
    nodes = []
    for node in graph.nodes:
        if (
            node.name in marked
            and _has_fp32_before(node, graph, marked)
            and _has_fp32_after(node, graph, marked)
        ):
            marked.remove(node.name)
            node = _ORPHAN.applied_to(node)
        nodes.append(node)
    return graph.with_nodes(nodes)


# In Paddle an fp32 op packs a concat's list and another unpacks a split's. Both count here.
def _has_fp32_before(node: Node, graph: Graph, marked: set[str]) -> bool:
    producers = [graph.producers[value] for value in data_inputs(node) if value in graph.producers]
    return node.op == "concat" or any(
        producer.name not in marked or producer.op == "split" for producer in producers
    )


def _has_fp32_after(node: Node, graph: Graph, marked: set[str]) -> bool:
    consumers = [consumer for value in node.outputs for consumer in graph.consumers(value)]
    unused = not consumers and not any(map(graph.is_output, node.outputs))
    return (
        unused
        or node.op == "split"
        or any(consumer.name not in marked or consumer.op == "concat" for consumer in consumers)
    )


def count_bf16_ops(graph: Graph) -> int:
    return sum(node.precision == "bf16" and node.op != "reorder" for node in graph.nodes)
