"""ONNX's NMS, as the lab's: with rows of a fixed number in place of a list of indices."""

import numpy as np

from perfkit.lab.importers.building.emitter import Emitter
from perfkit.lab.importers.building.value import Value
from perfkit.lab.importers.from_onnx.registry import onnx_op
from perfkit.lab.ir.spec import require


@onnx_op("NonMaxSuppressionAsRows")
def non_max_suppression(
    emit: Emitter,
    boxes: Value,
    scores: Value,
    most: Value | None = None,
    iou_threshold: Value | None = None,
    score_threshold: Value | None = None,
    *,
    center_point_box: int = 0,
) -> list[Value]:
    _, classes, points = scores.shape
    per_class = min(most.known("limit").item() if most else 0, points)
    require(per_class > 0, "it keeps no box; give it max_output_boxes_per_class")
    # A split would be placed in bf16, and so round boxes that the model gave in fp32.
    first, second = (
        emit("gather", boxes, emit.constant(half, "int64"), axis=2) for half in ([0, 1], [2, 3])
    )
    if center_point_box:
        half = emit.times(second, 0.5)
        corners = emit("subtract", first, half), emit("add", first, half)
    else:  # Any two opposite corners will do in ONNX.
        corners = emit("minimum", first, second), emit("maximum", first, second)
    lowest = float(np.finfo(np.float32).min)
    return emit.several(
        "multiclass_nms",
        emit("concat", *corners, axis=2),
        scores,
        score_threshold=score_threshold.known("threshold").item() if score_threshold else lowest,
        iou_threshold=iou_threshold.known("threshold").item() if iou_threshold else 0,
        top_k=points,
        keep=classes * per_class,
        per_class=per_class,
    )[:2]
