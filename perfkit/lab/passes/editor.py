"""The bookkeeping of a pass that adds values to a graph."""

from collections.abc import Mapping
from dataclasses import replace

from perfkit.lab.ir.graph import Array, Graph, Node
from perfkit.lab.ir.names import Names
from perfkit.lab.ir.tensor_type import TensorType


class GraphEditor:
    """An editor collects the new graph's nodes in order, and leaves the old graph as it was."""

    def __init__(self, graph: Graph) -> None:
        self.nodes: list[Node] = []
        self.types = dict(graph.types)
        self.weights = dict(graph.weights)
        self._graph = graph
        self._names = Names([*graph.types, *graph.node_names])

    def fresh_name(self, wanted: str) -> str:
        return self._names.fresh(wanted)

    def new_value(self, wanted: str, kind: TensorType) -> str:
        name = self.fresh_name(wanted)
        self.types[name] = kind
        return name

    def new_weight(self, wanted: str, values: Array, kind: TensorType | None = None) -> str:
        name = self.new_value(wanted, kind or TensorType(values.shape))
        self.weights[name] = values
        return name

    def finish(self, outputs: Mapping[str, str] | None = None) -> Graph:
        outputs = outputs or self._graph.outputs
        graph = replace(self._graph, weights=self.weights, types=self.types, outputs=outputs)
        return graph.with_nodes(self.nodes)
