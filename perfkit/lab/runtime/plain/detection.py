"""Multiclass NMS as it is defined: class by class, one box at a time."""

import torch
from torch import Tensor

from perfkit.lab.runtime.plain_kernel import plain


@plain("multiclass_nms")
def multiclass_nms(
    boxes: Tensor,
    scores: Tensor,
    *,
    score_threshold: float,
    iou_threshold: float,
    top_k: int,
    keep: int,
    per_class: int | None,
) -> tuple[Tensor, Tensor, Tensor]:
    detections = torch.full((len(boxes), keep, 6), -1.0)
    counts = torch.zeros(len(boxes), dtype=torch.int64)
    for image in range(len(boxes)):
        rows = []
        for label, class_scores in enumerate(scores[image]):
            passing = torch.nonzero(class_scores > score_threshold).flatten()
            ranked = passing[class_scores[passing].argsort(descending=True, stable=True)][:top_k]
            for point in _survivors(boxes[image], ranked, iou_threshold, per_class or keep):
                rows.append([label, class_scores[point].item(), *boxes[image, point].tolist()])
        best = sorted(rows, key=lambda row: -row[1])[:keep]
        detections[image, : len(best)] = torch.tensor(best).reshape(-1, 6)
        counts[image] = len(best)
    return detections, counts, (scores > score_threshold).sum((1, 2))


def _survivors(boxes: Tensor, ranked: Tensor, iou_threshold: float, most: int) -> list[int]:
    kept: list[int] = []
    while len(ranked) and len(kept) < most:
        kept.append(int(ranked[0]))
        best, others = boxes[ranked[0]], boxes[ranked[1:]]
        corners = torch.maximum(best[:2], others[:, :2]), torch.minimum(best[2:], others[:, 2:])
        shared = _area(torch.cat(corners, dim=1))
        overlapping = shared > iou_threshold * (_area(best) + _area(others) - shared)
        ranked = ranked[1:][~overlapping]
    return kept


def _area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2]).clamp(min=0).prod(-1)
