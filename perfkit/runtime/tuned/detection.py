"""Multiclass NMS for all classes at once, in fp32. Its work grows with the candidates.

Candidates are taken best first, a block at a time, until enough are kept. Boxes are compared by
class label, not shifted apart by class, so large coordinates lose no precision.
"""

import numpy as np
import torch
from torch import Tensor

from perfkit.ir.graph import Array
from perfkit.runtime.expression import call
from perfkit.runtime.tuned_kernel import Kernel, Site, tuned

_BLOCK = 128


@tuned("multiclass_nms")
def multiclass_nms(site: Site) -> Kernel:
    return Kernel("tuned", call(_nms, *site.operands, **site.attrs))


def _nms(
    boxes: Tensor,
    scores: Tensor,
    *,
    score_threshold: float,
    iou_threshold: float,
    top_k: int,
    keep: int,
) -> list[Tensor]:
    detections = np.full((len(boxes), keep, 6), -1, np.float32)
    counts, candidates = np.zeros((2, len(boxes)), np.int64)
    for image, (its_boxes, its_scores) in enumerate(
        zip(boxes.numpy(), scores.numpy(), strict=True)
    ):
        passing = np.flatnonzero(its_scores > score_threshold)
        labels, points = np.divmod(passing, its_scores.shape[1])
        values = its_scores[labels, points]
        ranked = _ranked(labels, values, top_k)
        rows = np.column_stack([labels[ranked], values[ranked], its_boxes[points[ranked]]])
        with np.errstate(invalid="ignore", over="ignore"):
            kept = _survivors(rows.astype(np.float32), iou_threshold, keep)
        detections[image, : len(kept)] = kept
        counts[image], candidates[image] = len(kept), len(passing)
    return [torch.from_numpy(result) for result in (detections, counts, candidates)]


def _ranked(labels: Array, scores: Array, top_k: int) -> Array:
    """The positions of each class's `top_k` candidates, best first. `labels` is sorted."""
    order = np.argsort(-scores, kind="stable")
    if len(order) <= top_k:
        return order
    by_class = np.argsort(labels[order], kind="stable")
    rank_in_class = np.arange(len(labels)) - np.searchsorted(labels, labels)
    return order[np.sort(by_class[rank_in_class < top_k])]


def _survivors(rows: Array, iou_threshold: float, keep: int) -> Array:
    kept = rows[:0]
    for start in range(0, len(rows), _BLOCK):
        block = rows[start : start + _BLOCK]
        if len(kept):
            block = block[~_overlaps(kept, block, iou_threshold).any(axis=0)]
        suppresses = np.triu(_overlaps(block, block, iou_threshold), 1)
        alive = np.ones(len(block), bool)
        for row in np.flatnonzero(suppresses.any(axis=1)):
            if alive[row]:
                alive[suppresses[row]] = False
        kept = np.concatenate([kept, block[alive]])
        if len(kept) >= keep:
            break
    return kept[:keep]


def _overlaps(first: Array, second: Array, iou_threshold: float) -> Array:
    """For each pair of rows: are they of one class, with an IoU above the threshold?"""
    overlapping: Array = first[:, :1] == second[:, 0]
    i, j = np.nonzero(overlapping)
    a, b = first[i, 2:], second[j, 2:]
    shared = _area(np.maximum(a[:, :2], b[:, :2]), np.minimum(a[:, 2:], b[:, 2:]))
    union = _area(a[:, :2], a[:, 2:]) + _area(b[:, :2], b[:, 2:]) - shared
    overlapping[i, j] = shared > iou_threshold * union
    return overlapping


def _area(top_left: Array, bottom_right: Array) -> Array:
    sides = np.maximum(bottom_right - top_left, 0)
    area: Array = sides[:, 0] * sides[:, 1]
    return area
