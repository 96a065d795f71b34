"""Nodes and graphs."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from numpy.typing import NDArray

from perfkit.errors import PerfkitError
from perfkit.lab.ir.tensor_type import TensorType

Precision = Literal["fp32", "bf16"]
Array = NDArray[Any]


class GraphError(PerfkitError):
    """The graph breaks a rule of the IR."""


@dataclass(frozen=True, slots=True)
class Node:
    """A node is one op. `rule` and `reason` say why a pass added it or chose its precision."""

    name: str
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attrs: Mapping[str, Any]
    precision: Precision = "fp32"
    rule: str = ""
    reason: str = ""

    def with_attrs(self, **changes: Any) -> "Node":
        return replace(self, attrs={**self.attrs, **changes})

    def error(self, problem: str) -> GraphError:
        return GraphError(f"node {self.name!r} ({self.op}): {problem}")


@dataclass(frozen=True, eq=False)
class Graph:
    """A graph holds nodes in execution order, which read and write named values.

    `outputs` maps each name that callers see to a value. `types` covers every value, and has the
    last word on a weight's dtype: numpy has no bfloat16, so such a weight is held as float32.
    """

    inputs: tuple[str, ...]
    weights: Mapping[str, Array]
    nodes: tuple[Node, ...]
    outputs: Mapping[str, str]
    types: Mapping[str, TensorType]

    @cached_property
    def producers(self) -> Mapping[str, Node]:
        return {value: node for node in self.nodes for value in node.outputs}

    @cached_property
    def node_names(self) -> frozenset[str]:
        return frozenset(node.name for node in self.nodes)

    def nodes_of(self, op: str) -> list[Node]:
        return [node for node in self.nodes if node.op == op]

    def consumers(self, value: str) -> list[Node]:
        """List the nodes that read a value, once for each operand that it fills."""
        return self._consumers.get(value, [])

    def is_output(self, value: str) -> bool:
        return value in self._output_values

    def with_nodes(self, nodes: list[Node]) -> "Graph":
        """Return this graph with other nodes, dropping the weights and types that are unused."""
        used = {value for node in nodes for value in node.inputs + node.outputs}
        used.update(self.inputs, self.outputs.values())
        weights = {name: array for name, array in self.weights.items() if name in used}
        types = {name: kind for name, kind in self.types.items() if name in used}
        return Graph(self.inputs, weights, tuple(nodes), self.outputs, types)

    def pruned(self) -> "Graph":
        """Return this graph without the nodes that no output depends on."""
        needed = set(self.outputs.values())
        live = []
        for node in reversed(self.nodes):
            if needed.intersection(node.outputs):
                needed.update(node.inputs)
                live.append(node)
        return self.with_nodes(live[::-1])

    @cached_property
    def _consumers(self) -> Mapping[str, list[Node]]:
        consumers = defaultdict(list)
        for node in self.nodes:
            for value in node.inputs:
                consumers[value].append(node)
        return consumers

    @cached_property
    def _output_values(self) -> frozenset[str]:
        return frozenset(self.outputs.values())
