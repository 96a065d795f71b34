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
        for row in wanted[wanted[:, 0] >= 0]:
            total += 1
            overlap = np.where(found[:, 0] == row[0], _iou(row[2:], found[:, 2:]), 0)
            if len(found) and overlap.max() >= SAME_BOX_IOU:
                survived += 1
                found = np.delete(found, overlap.argmax(), axis=0)
    return Survival(survived, total)


def _iou(box: Array, others: Array) -> Array:
    with np.errstate(all="ignore"):
        corners = np.maximum(box[:2], others[:, :2]), np.minimum(box[2:], others[:, 2:])
        shared = _area(np.hstack(corners))
        iou = np.nan_to_num(shared / (_area(box) + _area(others) - shared))
    return np.where((others == box).all(axis=1), 1.0, iou)  # Even a box with no area is itself.


def _area(boxes: Array) -> Array:
    return np.asarray(np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(axis=-1))
