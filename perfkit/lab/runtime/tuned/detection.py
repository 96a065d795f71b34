"""Multiclass NMS for all classes at once, in fp32. Its work grows with the candidates.

Candidates are taken best first, until enough are kept. Boxes are compared by class label, not
shifted apart by class, so large coordinates lose no precision.
"""

import numpy as np
import torch
from torch import Tensor

from perfkit.lab.ir.graph import Array
from perfkit.lab.runtime.expression import call
from perfkit.lab.runtime.native.microkernel import Microkernel
from perfkit.lab.runtime.native.suppression import ROW, suppression_microkernel
from perfkit.lab.runtime.tuned_kernel import Kernel, KernelContext, tuned


@tuned("multiclass_nms")
def multiclass_nms(context: KernelContext) -> Kernel:
    attrs = dict(context.attrs)
    suppress = suppression_microkernel(context.target, attrs.pop("iou_threshold"))
    return Kernel("tuned", call(_nms, *context.operands, suppress=suppress, **attrs))


def _nms(
    boxes: Tensor,
    scores: Tensor,
    *,
    score_threshold: float,
    suppress: Microkernel,
    top_k: int,
    keep: int,
    per_class: int | None,
) -> list[Tensor]:
    detections = np.full((len(boxes), keep, ROW), -1, np.float32)
    counts, candidates = np.zeros((2, len(boxes)), np.int64)
    for image, (its_boxes, its_scores) in enumerate(
        zip(boxes.numpy(), scores.numpy(), strict=True)
    ):
        labels, points = np.divmod(_passing(its_scores, score_threshold), its_scores.shape[1])
        candidates[image] = len(labels)
        if len(labels):
            values = its_scores[labels, points]
            columns = [labels.astype(np.float32), values, its_boxes[points]]
            rows = np.column_stack(columns)[_ranked(labels, values, top_k)]
            if per_class:
                best = _kept_by_class(rows, suppress, per_class)[:keep]
                detections[image, : len(best)], counts[image] = best, len(best)
            else:
                counts[image] = _suppress(rows, suppress, detections[image])
    return [torch.from_numpy(result) for result in (detections, counts, candidates)]


def _suppress(rows: Array, suppress: Microkernel, kept: Array) -> int:
    """Fill `kept` with the rows that survive, and count them."""
    count = np.zeros(1, np.int64)
    rows = np.ascontiguousarray(rows, np.float32)
    suppress.run(rows=rows, count=len(rows), kept=kept, keep=len(kept), kept_count=count)
    return int(count[0])


def _kept_by_class(rows: Array, suppress: Microkernel, most: int) -> Array:
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    kept, total = np.empty((len(rows), ROW), np.float32), 0
    for own in np.split(rows, np.flatnonzero(np.diff(rows[:, 0])) + 1):
        total += _suppress(own, suppress, kept[total : total + min(most, len(own))])
    return kept[np.argsort(-kept[:total, 1], kind="stable")]


def _passing(scores: Array, threshold: float) -> Array:
    """Give the passing scores' flat positions, in order. They are scanned in memory order."""
    if not scores.flags.f_contiguous:
        return np.flatnonzero(scores > threshold)
    points, labels = np.divmod(np.flatnonzero(threshold < scores.T), len(scores))
    return np.sort(labels * scores.shape[1] + points)


def _ranked(labels: Array, scores: Array, top_k: int) -> Array:
    """Return the positions of each class's `top_k` candidates, best first. `labels` is sorted."""
    order = np.argsort(-scores, kind="stable")
    if len(order) <= top_k:
        return order
    by_class = np.argsort(labels[order], kind="stable")
    rank_in_class = np.arange(len(labels)) - np.searchsorted(labels, labels)
    return order[np.sort(by_class[rank_in_class < top_k])]
