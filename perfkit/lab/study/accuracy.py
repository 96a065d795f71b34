"""Measures how far a program's results are from the reference's."""

import math
import statistics
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from perfkit.lab.engines import Program
from perfkit.lab.ir.graph import Array, Graph
from perfkit.lab.models.model import Model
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
    """The reference is a model's unfused graph, run once by the plain kernels."""

    def __init__(self, model: Model) -> None:
        self._inputs, graph = model.inputs, model.graph
        self._nms = {node.name: node for node in graph.nodes_of("multiclass_nms")}
        after_nms = _values_after_nms(graph)
        self._outputs = {name: v for name, v in graph.outputs.items() if v not in after_nms}
        at_nms = [value for node in self._nms.values() for value in node.inputs + node.outputs]
        self._values = reference_values(graph, model.inputs, [*self._outputs.values(), *at_nms])

    def accuracy_of(self, program: Program) -> Accuracy:
        outputs = program.run(self._inputs)
        pairs = [(outputs[name], self._values[value]) for name, value in self._outputs.items()]
        candidates, boxes = None, None
        if self._nms:
            candidates, boxes = 0, Survival(0, 0)
            for name, (*operands, detections, _, passing) in program.nms_values(
                self._inputs
            ).items():
                node = self._nms[name]
                pairs += zip(operands, (self._values[value] for value in node.inputs), strict=True)
                candidates += int(passing.sum())
                boxes += survival(self._values[node.outputs[0]], detections)
        return Accuracy(
            errors=tuple(relative_error(*pair) for pair in pairs),
            has_nan=any(np.isnan(ours).any() for ours, _ in pairs),
            nms_candidates=candidates,
            boxes=boxes,
        )

    @cached_property
    def checksum(self) -> float:
        """Return one positive number that moves when the outputs do, and scales as they do.

        It is the geometric mean, over the outputs, of the root mean square times a factor that
        depends on the output's direction. For a detector it is taken before NMS.
        """
        before_nms = [value for node in self._nms.values() for value in node.inputs]
        outputs = [self._values[value] for value in (*self._outputs.values(), *before_nms)]
        return math.exp(statistics.fmean(map(_log_checksum, outputs)))


def relative_error(actual: Array, expected: Array) -> float:
    """Return ‖actual − expected‖ ÷ ‖expected‖, or the plain distance if `expected` is all zeros.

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


def _log_checksum(output: Array) -> float:
    values = output.real.astype(np.float64).reshape(-1)
    values[~np.isfinite(values)] = 0
    if not (norm := _norm(values)):
        return math.log(np.finfo(np.float32).tiny)
    # The old generator's stream is the same in every release of numpy.
    direction = np.random.RandomState(0).standard_normal(values.size)
    return math.log(norm / math.sqrt(values.size)) + float(np.sum(values * direction)) / norm


def _norm(values: Array) -> float:
    # numpy's own norm calls BLAS, whose result depends on the thread count.
    return math.sqrt(np.sum(np.abs(values) ** 2))


def _values_after_nms(graph: Graph) -> set[str]:
    after: set[str] = set()
    for node in graph.nodes:
        if node.op == "multiclass_nms" or not after.isdisjoint(node.inputs):
            after.update(node.outputs)
    return after
