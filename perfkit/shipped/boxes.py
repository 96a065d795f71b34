"""Counts how many of fp32's final boxes a variant still finds."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from perfkit.shipped.arrays import Array

SAME_BOX_IOU = 0.9


@dataclass(frozen=True)
class Survival:
    """This counts how many of the reference's `total` boxes, or answers, a variant also gives."""

    survived: int
    total: int

    def __add__(self, other: "Survival") -> "Survival":
        return Survival(self.survived + other.survived, self.total + other.total)


def survival(expected: Iterable[Array], actual: Iterable[Array]) -> Survival:
    """A box survives if one of its class overlaps it by SAME_BOX_IOU. No box is matched twice."""
    survived = total = 0
    for wanted, found in zip(expected, actual, strict=True):
        for label in np.unique(wanted[wanted[:, 0] >= 0, 0]):
            boxes = wanted[wanted[:, 0] == label, 2:]
            total += len(boxes)
            survived += _matches(boxes, found[found[:, 0] == label, 2:])
    return Survival(survived, total)


def _matches(wanted: Array, found: Array) -> int:
    """A flooded NMS keeps thousands of boxes, so each meets only those that start near it."""
    found = found[np.argsort(found[:, 0])]
    reach = np.abs(wanted[:, 2] - wanted[:, 0]) * (1 / SAME_BOX_IOU - 1)
    starts = np.searchsorted(found[:, 0], wanted[:, 0] - reach, "left")
    ends = np.searchsorted(found[:, 0], wanted[:, 0] + reach, "right")
    is_taken = np.zeros(len(found), bool)
    for box, start, end in zip(wanted, starts, ends, strict=True):
        overlap = np.where(is_taken[start:end], 0, _iou(box, found[start:end]))
        if overlap.max(initial=0) >= SAME_BOX_IOU:
            is_taken[start + overlap.argmax()] = True
    return int(is_taken.sum())


def _iou(box: Array, others: Array) -> Array:
    with np.errstate(all="ignore"):
        corners = np.maximum(box[:2], others[:, :2]), np.minimum(box[2:], others[:, 2:])
        shared = _area(np.hstack(corners))
        iou = np.nan_to_num(shared / (_area(box) + _area(others) - shared))
    return np.where((others == box).all(axis=1), 1.0, iou)  # Even a box with no area is itself.


def _area(boxes: Array) -> Array:
    return np.asarray(np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(axis=-1))
