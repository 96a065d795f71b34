"""Measures how far a program's results are from the reference's."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from perfkit.lab.engines import Program
from perfkit.lab.ir.graph import Graph
from perfkit.lab.models.model import Model
from perfkit.lab.runtime.reference import reference_values
from perfkit.shipped.accuracy import (
    Accuracy,
    checksum,
    overall,
    relative_error,
    tolerance,
    top1_agreement,
)
from perfkit.shipped.boxes import Survival, survival
from perfkit.shipped.detectors import Scores


class Reference:
    """The reference is a model's unfused graph, run once by the plain kernels."""

    def __init__(self, model: Model) -> None:
        self._inputs, graph = model.inputs, model.graph
        self._nms = {node.name: node for node in graph.nodes_of("multiclass_nms")}
        after_nms = _values_after_nms(graph)
        self._outputs = {name: v for name, v in graph.outputs.items() if v not in after_nms}
        at_nms = [value for node in self._nms.values() for value in node.inputs + node.outputs]
        self._values = reference_values(graph, model.inputs, [*self._outputs.values(), *at_nms])

    def accuracy_of(self, program: Program, scores: Scores | None = None) -> Accuracy:
        outputs = program.run(self._inputs)
        pairs = [(outputs[name], self._values[value]) for name, value in self._outputs.items()]
        candidates, boxes, kept, top1 = None, None, None, None
        if self._nms:
            candidates, boxes, kept = 0, Survival(0, 0), 0
            for name, (*operands, detections, count, passing) in program.nms_values(
                self._inputs
            ).items():
                node = self._nms[name]
                pairs += zip(operands, (self._values[value] for value in node.inputs), strict=True)
                candidates += int(passing.sum())
                kept += int(count.sum())
                boxes += survival(self._values[node.outputs[0]], detections)
        elif not scores:
            top1 = top1_agreement(outputs, {n: self._values[v] for n, v in self._outputs.items()})
        return Accuracy(
            errors=tuple(relative_error(*pair) for pair in pairs),
            has_nan=any(np.isnan(ours).any() for ours, _ in pairs),
            nms_candidates=scores.candidates(outputs) if scores else candidates,
            boxes_kept=kept,
            top1=top1,
            boxes=boxes,
        )

    @cached_property
    def checksum(self) -> float:
        """For a detector it is taken before NMS."""
        before_nms = [value for node in self._nms.values() for value in node.inputs]
        outputs = [self._values[value] for value in (*self._outputs.values(), *before_nms)]
        return checksum(outputs)


class References:
    """The reference on each of several inputs. Top-1 means something only on the user's own."""

    def __init__(
        self, samples: Sequence[Model], scores: Scores | None, are_the_users: bool
    ) -> None:
        self._each, self._scores = list(map(Reference, samples)), scores
        self._are_the_users = are_the_users

    @property
    def checksum(self) -> float:
        return self._each[0].checksum

    def accuracy_of(self, program: Program) -> Accuracy:
        accuracy = overall([each.accuracy_of(program, self._scores) for each in self._each])
        return accuracy if self._are_the_users else replace(accuracy, top1=None)


def is_wrong(model: Model, error: float) -> bool:
    """Judge the error of fp32. A model that has narrower types of its own rounds even then."""
    narrow = any(kind.dtype in ("bfloat16", "float16") for kind in model.graph.types.values())
    return error > tolerance(rounds=narrow)


def _values_after_nms(graph: Graph) -> set[str]:
    after: set[str] = set()
    for node in graph.nodes:
        if node.op == "multiclass_nms" or not after.isdisjoint(node.inputs):
            after.update(node.outputs)
    return after
