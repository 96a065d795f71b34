"""This is the base for engines that take a whole model and return only its outputs."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from perfkit.lab.engines import Inputs, Program
from perfkit.lab.ir.graph import Array, Graph
from perfkit.lab.ir.names import Names


class ExternalProgram(Program):
    """`source` is the graph that the engine is handed. NMS's operands are outputs of it too."""

    source: Graph

    @abstractmethod
    def _values(self, inputs: Inputs) -> dict[str, Array]:
        """Run once, and give each value that is an output of `source`."""

    def run(self, inputs: Inputs) -> dict[str, Array]:
        values = self._all_values(inputs)
        return {name: values[self.source.outputs[name]] for name in self.model.graph.outputs}

    def nms_values(self, inputs: Inputs) -> dict[str, Sequence[Array]]:
        values = self._all_values(inputs)
        return {
            n.name: [values[v] for v in n.inputs + n.outputs]
            for n in self.source.nodes_of("multiclass_nms")
        }

    def _all_values(self, inputs: Inputs) -> dict[str, Array]:
        values = {**self.source.weights, **inputs, **self._values(inputs)}
        for node in self.source.nodes_of("multiclass_nms"):
            passing = values[node.inputs[1]] > np.float32(node.attrs["score_threshold"])
            values[node.outputs[2]] = passing.sum((1, 2))
        return values


def exposing(graph: Graph, values: Iterable[str]) -> Graph:
    """Return the graph with these values as further outputs."""
    names = Names([*graph.inputs, *graph.outputs])
    wanted = (v for v in dict.fromkeys(values) if v in graph.producers and not graph.is_output(v))
    return replace(graph, outputs={**graph.outputs, **{names.fresh(v): v for v in wanted}})


def exposing_nms(graph: Graph) -> Graph:
    return exposing(
        graph,
        (v for node in graph.nodes_of("multiclass_nms") for v in node.inputs + node.outputs[:2]),
    )
