"""The greedy pass of NMS, over candidates that are already ranked."""

from functools import cache

import torch

from perfkit.lab.runtime.native import vectors
from perfkit.lab.runtime.native.microkernel import Microkernel, MicrokernelWriter, Term, index
from perfkit.lab.runtime.native.target import Target
from perfkit.lab.runtime.native.vectors import Vector

# A row is a label, a score and four corners.
ROW = 6


@cache
def suppression_microkernel(target: Target, iou_threshold: float) -> Microkernel:
    """The code copies up to `keep` of `count` rows to `kept`, and counts them in `kept_count`.

    `count` and `keep` are at least 1.
    """
    writer = MicrokernelWriter(target)
    builder = writer.builder
    rows, count, kept, keep, kept_count = writer.fields("rows count kept keep kept_count")

    def row_at(table: Term, position: Term) -> Vector:
        return vectors.load(writer, writer.offset(table, (position, 4 * ROW)), torch.float32, ROW)

    row_at(rows, 0).store(kept, torch.float32)
    with writer.loop(count, carrying=[index(1)]) as candidates:
        (total,), row = candidates.carried, row_at(rows, candidates.index)
        is_first = builder.icmp_signed("==", candidates.index, index(0))
        with writer.loop(total, carrying=[is_first]) as rivals:
            rival, before = row_at(kept, rivals.index), builder.block
            labels = (builder.extract_element(each.value, index(0)) for each in (row, rival))
            with builder.if_then(builder.fcmp_ordered("==", *labels), likely=False):
                overlaps, compared = _overlaps(rival, row, iou_threshold), builder.block
            beats = builder.phi(overlaps.type)
            beats.add_incoming(overlaps, compared)
            beats.add_incoming(overlaps.type(0), before)
            rivals.carried = [builder.or_(rivals.carried[0], beats)]
        stays = builder.and_(builder.not_(rivals.carried[0]), builder.icmp_signed("<", total, keep))
        with builder.if_then(stays):
            row.store(writer.offset(kept, (total, 4 * ROW)), torch.float32)
        total = builder.add(total, builder.zext(stays, total.type))
        candidates.carried = [total]
        candidates.step = builder.select(builder.icmp_signed("<", total, keep), index(1), count)
    writer.store(total, kept_count)
    return writer.compile()


def _overlaps(first: Vector, second: Vector, iou_threshold: float) -> Term:
    starts, ends = ([box.lanes(lanes) for box in (first, second)] for lanes in ([2, 3], [4, 5]))
    shared = _area(Vector.at_least(*starts), Vector.at_most(*ends))
    union = _area(starts[0], ends[0]) + _area(starts[1], ends[1]) - shared
    builder = first.writer.builder
    above = builder.fcmp_ordered(">", shared.value, (union * iou_threshold).value)
    return builder.extract_element(above, index(0))


def _area(top_left: Vector, bottom_right: Vector) -> Vector:
    sides = (bottom_right - top_left).at_least(0)
    return sides.lanes([0]) * sides.lanes([1])
