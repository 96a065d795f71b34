"""A detector's post-processing."""

from typing import Annotated

from pydantic import Field, PositiveInt

from perfkit.lab.ir.inference import require_shape
from perfkit.lab.ir.spec import op, require
from perfkit.lab.ir.tensor_type import TensorType


@op("multiclass_nms", why_fp32="bf16 cannot tell neighbouring boxes apart at large coordinates")
def multiclass_nms(
    boxes: TensorType,
    scores: TensorType,
    *,
    score_threshold: float = 0.025,
    iou_threshold: Annotated[float, Field(ge=0, le=1)] = 0.6,
    top_k: PositiveInt = 1000,
    keep: PositiveInt = 100,
    per_class: PositiveInt | None = None,
) -> list[TensorType]:
    """It takes boxes [batch, points, (x1, y1, x2, y2)] and scores [batch, classes, points].

    Gives, for each image: `keep` rows of (class, score, x1, y1, x2, y2), best first and padded
    with -1; how many rows are real; and how many candidates passed the score threshold. A class
    enters with its `top_k` best candidates, and keeps at most `per_class`.
    """
    require(boxes.dtype == scores.dtype == "float32", "takes float32; cast its inputs first")
    require(scores.rank == 3, f"takes scores of [batch, classes, points], not {scores}")
    batch, _, points = scores.shape
    require_shape("box input", boxes, (batch, points, 4))
    count = TensorType((batch,), "int64")
    return [TensorType((batch, keep, 6)), count, count]
