"""Finds a detector's NMS, and counts the candidates that reach it and the boxes that it keeps."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from perfkit.errors import PerfkitError
from perfkit.shipped.arrays import Array, Arrays
from perfkit.shipped.outline import Op, Outline

# ONNX's and OpenVINO's op gives indices. The others give rows of class, score and corners.
_BY_INDEX = "NonMaxSuppression"
_NMS_OPS = re.compile(rf"{_BY_INDEX}|multiclass_nms\d?|matrix_nms|MulticlassNms|MatrixNms")
# The boxes a class, the IoU and the score, for a model that takes NMS's limits as inputs.
_USUAL_LIMITS = (100, 0.5, 0.5)


def is_nms(op_type: str) -> bool:
    return bool(_NMS_OPS.fullmatch(op_type))


@dataclass(frozen=True)
class Nms:
    op: Op

    @property
    def operands(self) -> tuple[str, ...]:
        """Name the boxes and the scores."""
        return self.op.inputs[:2]

    @property
    def limits(self) -> tuple[str, ...]:
        return self.op.inputs[2:5] if self.op.type == _BY_INDEX else ()

    @property
    def values(self) -> list[str]:
        """Name all that the counts need."""
        return list(filter(None, [*self.operands, *self.limits[2:], self.op.outputs[0]]))

    def candidates(self, values: Arrays) -> int:
        threshold = self.op.attrs.get("score_threshold", -math.inf)
        if any(self.limits[2:]):
            threshold = values[self.limits[2]].item()
        return int(np.sum(values[self.operands[1]] > np.float32(threshold)))

    def kept(self, values: Arrays) -> Array:
        """Return a row of class, score and corners for each box. No two images share a class."""
        result = values[self.op.outputs[0]]
        if self.op.type != _BY_INDEX:
            # With no box, Paddle gives a single number.
            rows = result.reshape(-1, 6) if result.size >= 6 else np.empty((0, 6))
            return rows[rows[:, 0] >= 0]
        boxes, scores = (values[name] for name in self.operands)
        image, label, point = result[result[:, 0] >= 0].T
        first, second = np.split(boxes[image, point].astype(np.float64), 2, axis=1)
        if self.op.attrs.get("center_point_box") or self.op.attrs.get("box_encoding") == "center":
            first, second = first - second / 2, first + second / 2
        corners = np.minimum(first, second), np.maximum(first, second)
        classes = image * scores.shape[1] + label
        return np.column_stack([classes, scores[image, label, point], *corners])


def limit_inputs(outline: Outline, every: Sequence[Nms]) -> dict[str, float]:
    """Return a usual value for each of the model's inputs that only sets a limit of NMS."""
    scalars = {name for name, kind in outline.inputs.items() if kind.dimensions in ((), (1,))}
    return {
        name: value
        for each in every
        for limit, value in zip(each.limits, _USUAL_LIMITS, strict=False)
        for name in scalars & {limit, *(v for op in outline.leading_to([limit]) for v in op.inputs)}
    }


@dataclass(frozen=True)
class Scores:
    """The outputs that feed an NMS outside the model. `*` in a name stands for anything."""

    names: tuple[str, ...]
    threshold: float

    def candidates(self, outputs: Arrays) -> int:
        chosen: set[str] = set()
        for pattern in self.names:
            found = {pattern} & outputs.keys() or {n for n in outputs if fnmatchcase(n, pattern)}
            if not found:
                raise PerfkitError(
                    f"the model has no output {pattern!r}; use one of: {', '.join(outputs)}"
                )
            chosen |= found
        return sum(int(np.sum(outputs[name] > np.float32(self.threshold))) for name in chosen)


def named_scores(names: str | Sequence[str] | None, threshold: float | None) -> Scores | None:
    names = [names] if isinstance(names, str) else names or ()
    if not names and threshold is None:
        return None
    if not names or threshold is None or math.isnan(threshold):
        raise PerfkitError(
            "counting candidates needs both --scores and --score-threshold; give both"
        )
    return Scores(tuple(names), threshold)
