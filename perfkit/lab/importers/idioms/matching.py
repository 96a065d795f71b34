"""Matches patterns in how a value was computed, and replaces the nodes that match."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from perfkit.lab.ir.graph import Graph, Node
from perfkit.lab.ir.spec import spec_of

_DEEPEST_PRODUCT = 3


def is_close(number: float | None, wanted: float) -> bool:
    """Tell whether two numbers differ by no more than a few roundings to float32."""
    return number is not None and math.isclose(number, wanted, rel_tol=3e-7)


def becomes(node: Node, op: str, *inputs: str, **attrs: Any) -> Node:
    return replace(node, op=op, inputs=inputs, attrs=spec_of(op).checked_attrs(attrs))


class IdiomMatcher:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.producers = dict(graph.producers)

    def made_by(self, value: str | None, op: str) -> Node | None:
        node = self.producers.get(value) if value else None
        return node if node and node.op == op else None

    def is_private(self, value: str) -> bool:
        """Tell whether only one node reads the value."""
        readers = {node.name for node in self.graph.consumers(value)}
        return len(readers) == 1 and not self.graph.is_output(value)

    def scalar(self, value: str) -> float | None:
        array = self.graph.weights.get(value)
        is_scalar = array is not None and array.size == 1 and self.graph.types[value].is_float
        return float(array.item()) if array is not None and is_scalar else None

    def with_scalar(self, node: Node | None) -> tuple[str, float] | None:
        """Return a commutative op's other operand and its scalar one, if it has a scalar."""
        for value, other in (node.inputs, node.inputs[::-1]) if node else ():
            if (number := self.scalar(other)) is not None:
                return value, number
        return None

    def addend(self, value: str, number: float) -> str | None:
        """Return x, if `value` is `x + number`."""
        operands = self.with_scalar(self.made_by(value, "add"))
        return operands[0] if operands and is_close(operands[1], number) else None

    def product(self, value: str, depth: int = 0) -> tuple[float, list[str]]:
        """Factor `value` into a coefficient and other values, however the product is bracketed."""
        if (number := self.scalar(value)) is not None:
            return number, []
        node = self.producers.get(value)
        if node and depth <= _DEEPEST_PRODUCT and (depth == 0 or self.is_private(value)):
            if node.op == "multiply":
                left, right = (self.product(operand, depth + 1) for operand in node.inputs)
                return left[0] * right[0], left[1] + right[1]
            if node.op == "divide" and (divisor := self.scalar(node.inputs[1])):
                coefficient, factors = self.product(node.inputs[0], depth + 1)
                return coefficient / divisor, factors
        return 1.0, [value]

    def coefficient(self, value: str, *factors: str) -> float | None:
        """Return the number by which the product of exactly these factors makes `value`."""
        coefficient, found = (1.0, [value]) if (value,) == factors else self.product(value)
        return coefficient if sorted(found) == sorted(factors) else None


Idiom = Callable[[Node, IdiomMatcher], Node | None]


def rewritten(graph: Graph, *idioms: Idiom) -> Graph:
    """Replace the last node of each idiom found, and drop its other nodes if nothing reads them."""
    matcher = IdiomMatcher(graph)
    nodes = []
    for node in graph.nodes:
        for idiom in idioms:
            found = idiom(node, matcher)
            # A scalar of a higher rank widens a result, which the single op would not do.
            if found and graph.types[found.inputs[0]] == graph.types[node.outputs[0]]:
                node = matcher.producers[node.outputs[0]] = found
                break
        nodes.append(node)
    return graph.with_nodes(nodes).pruned()
