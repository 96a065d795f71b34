"""How far a program's results are from the reference's."""

import math
from dataclasses import dataclass

import numpy as np

from perfkit.lab.ir.graph import Array, Graph, Node
from perfkit.lab.models.model import Model
from perfkit.lab.runtime.program import Program
from perfkit.lab.runtime.reference import reference_values
from perfkit.lab.study.boxes import Survival, survival


@dataclass(frozen=True)
class Accuracy:
    """`errors` holds each output's relative L2 error; for a detector they are taken before NMS."""

    errors: tuple[float, ...]
    has_nan: bool
    nms_candidates: int | None
    boxes: Survival | None

    @property
    def error(self) -> float:
        return max(self.errors, default=0.0)


class Reference:
    """A model's unfused graph, run once by the plain kernels."""

    def __init__(self, model: Model) -> None:
        self._inputs, graph = model.inputs, model.graph
        self._nms = {node.name: node for node in _nms_nodes(graph)}
        after_nms = _values_after_nms(graph)
        self._outputs = {name: v for name, v in graph.outputs.items() if v not in after_nms}
        at_nms = [value for node in self._nms.values() for value in node.inputs + node.outputs]
        self._values = reference_values(graph, model.inputs, [*self._outputs.values(), *at_nms])

    def judge(self, program: Program) -> Accuracy:
        outputs = program.run(self._inputs)
        pairs = [(outputs[name], self._values[value]) for name, value in self._outputs.items()]
        candidates, boxes = None, None
        if nodes := _nms_nodes(program.graph):
            seen = self._values_at(nodes, program)
            candidates, boxes = 0, Survival(0, 0)
            for node in nodes:
                original = self._nms[node.name]
                operands = zip(node.inputs, original.inputs, strict=True)
                pairs += [(seen[ours], self._values[theirs]) for ours, theirs in operands]
                candidates += int(seen[node.outputs[2]].sum())
                boxes += survival(self._values[original.outputs[0]], seen[node.outputs[0]])
        return Accuracy(
            errors=tuple(relative_error(*pair) for pair in pairs),
            has_nan=any(np.isnan(ours).any() for ours, _ in pairs),
            nms_candidates=candidates,
            boxes=boxes,
        )

    def _values_at(self, nodes: list[Node], program: Program) -> dict[str, Array]:
        wanted = {value for node in nodes for value in node.inputs + node.outputs}
        seen = {**program.graph.weights, **self._inputs}

        def keep(_: Node, name: str, contents: Array) -> None:
            if name in wanted:
                seen[name] = contents

        program.watch(self._inputs, keep)
        return seen


def relative_error(actual: Array, expected: Array) -> float:
    """‖actual − expected‖ ÷ ‖expected‖, or the plain distance from an `expected` of all zeros.

    A NaN or an infinity is right where `expected` has the same, and infinitely wrong elsewhere.
    """
    wide = np.result_type(actual, expected, np.float64)
    actual, expected = actual.astype(wide).reshape(-1), expected.astype(wide).reshape(-1)
    finite = np.isfinite(actual) & np.isfinite(expected)
    if not finite.all():
        if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
            return math.inf
        actual, expected = actual[finite], expected[finite]
    return _norm(actual - expected) / (_norm(expected) or 1.0)


def _norm(values: Array) -> float:
    # numpy's own norm calls BLAS, whose result depends on the thread count.
    return math.sqrt(np.sum(np.abs(values) ** 2))


def _nms_nodes(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if node.op == "multiclass_nms"]


def _values_after_nms(graph: Graph) -> set[str]:
    after: set[str] = set()
    for node in graph.nodes:
        if node.op == "multiclass_nms" or not after.isdisjoint(node.inputs):
            after.update(node.outputs)
    return after
