"""Gives each node the precision that a placement says, whichever nodes the fusions join."""

from dataclasses import replace

from perfkit.errors import PerfkitError
from perfkit.lab.ir.graph import Graph, Node
from perfkit.lab.ir.names import Names
from perfkit.lab.passes.decisions import PrecisionDecision, why_not_bf16
from perfkit.lab.passes.placement_file import Placement


def check_fit(graph: Graph, placement: Placement) -> None:
    strangers = [name for name in placement.precisions if name not in graph.node_names]
    unplaced = [node.name for node in graph.nodes if node.name not in placement.precisions]
    problems = [
        f"{problem} {names[0]!r}" + (f" (and {len(names) - 1} more)" if names[1:] else "")
        for problem, names in (("the model has no node", strangers), ("it omits node", unplaced))
        if names
    ]
    if problems:
        raise PerfkitError(
            f"{placement.name} does not fit this model: {', and '.join(problems)}; "
            "use the model that it was made for, or tune again"
        )


def with_borders_as_outputs(graph: Graph, placement: Placement) -> Graph:
    """Make each value between two precisions an output, so that no fusion crosses it."""
    precisions, names = placement.precisions, Names(graph.outputs)
    borders = {
        names.fresh(value): value
        for value, producer in graph.producers.items()
        if any(precisions[c.name] != precisions[producer.name] for c in graph.consumers(value))
    }
    return replace(graph, outputs={**graph.outputs, **borders})


def pin(fused: Graph, original: Graph, placement: Placement) -> Graph:
    """Mark each fused node as the placement says, and drop the outputs that kept fusions apart."""
    parts = origins(fused, original)

    def decide(node: Node) -> PrecisionDecision:
        if any(placement.precisions[name] == "fp32" for name in parts[node.name]):
            return PrecisionDecision("fp32", "placement", "the placement file says so")
        return why_not_bf16(node, fused) or PrecisionDecision(
            "bf16", "placement", "the placement file says so"
        )

    outputs = {name: fused.outputs[name] for name in original.outputs}
    nodes = [decide(node).applied_to(node) for node in fused.nodes]
    return replace(fused, outputs=outputs).with_nodes(nodes)


def origins(fused: Graph, original: Graph) -> dict[str, set[str]]:
    """Map each node of `fused` to the nodes of `original` whose work it does.

    It goes by the values that both graphs have, and so needs to know no fusion.
    """
    found: dict[str, set[str]] = {}
    for node in reversed(fused.nodes):
        parts = {node.name} & original.node_names
        pending = [original.producers[v] for v in node.outputs if v in original.producers]
        visited = set()
        while pending:
            if (part := pending.pop()).name not in visited:
                visited.add(part.name)
                lost = (v for v in part.inputs if v in original.producers and v not in fused.types)
                pending += [original.producers[value] for value in lost]
        # A node that a pass made up belongs with those that it serves.
        readers = (reader for value in node.outputs for reader in fused.consumers(value))
        found[node.name] = parts | visited or {n for reader in readers for n in found[reader.name]}
    return found
