"""A window that slides over each channel alone: depthwise convolution and max pooling.

Images are channels-last. A tile is a few columns of one row, by one vector of channels. Nothing is
padded: rows outside the image are skipped, and columns outside it are read from `outside`.
"""

import math
from dataclasses import dataclass
from functools import cache

import torch

from perfkit.lab.runtime.native import vectors
from perfkit.lab.runtime.native.epilogue import Epilogue, spilled
from perfkit.lab.runtime.native.microkernel import Microkernel, MicrokernelWriter, Term, index
from perfkit.lab.runtime.native.target import Target
from perfkit.lab.runtime.native.vectors import Vector


@dataclass(frozen=True)
class WindowGeometry:
    """`width`, `stride` and the padding are horizontal. A tile is `columns` by `channels`."""

    target: Target
    dtype: torch.dtype
    takes_maximum: bool
    width: int
    stride: int
    left: int
    right: int
    columns: int
    channels: int

    @property
    def outside(self) -> float:
        return -math.inf if self.takes_maximum else 0.0


@cache
def window_microkernel(window: WindowGeometry, epilogue: Epilogue) -> Microkernel:
    """The code fills `first_row` to `end_row` of an image. Weights are [row, column, channel]."""
    writer, size = MicrokernelWriter(window.target), window.dtype.itemsize
    source, outside, weights, bias = writer.fields("source outside weights bias")
    result, residual, first_row, end_row = writer.fields("result residual first_row end_row")
    height, width, channels, columns = writer.fields("height width channels columns")
    window_height, row_stride, top = writer.fields("window_height row_stride top")
    builder = writer.builder
    pixel, tap = builder.mul(channels, index(size)), builder.mul(channels, index(4))
    line, tap_line = builder.mul(pixel, width), builder.mul(tap, index(window.width))
    reach = (window.columns - 1) * window.stride + window.width
    with writer.loop(end_row, start=first_row) as rows, writer.tiles(columns, window.columns) as x:
        y = writer.offset(0, (rows.index, row_stride), (top, -1))
        first_tap = writer.greatest(0, builder.neg(y))
        end_tap = writer.least(window_height, builder.sub(height, y))
        left = writer.offset(-window.left, (x, window.stride))
        is_inside = {
            column: builder.icmp_unsigned("<", builder.add(left, index(column)), width)
            for column in range(reach)
            if not window.left <= column < reach - window.right
        }
        with writer.tiles(channels, window.channels) as channel:
            corner = writer.offset(source, (y, line), (left, pixel), (channel, size))
            initial = _floats(writer, window, writer.offset(bias, (channel, 4))).value
            with writer.loop(end_tap, start=first_tap, carrying=[initial] * window.columns) as taps:
                factors = writer.offset(weights, (taps.index, tap_line), (channel, 4))
                row = [
                    _floats(writer, window, writer.offset(factors, (column, tap)))
                    for column in range(0 if window.takes_maximum else window.width)
                ]
                address = writer.offset(corner, (taps.index, line))
                sums = [Vector(writer, value) for value in taps.carried]
                for column in range(reach):
                    read = address
                    if column in is_inside:
                        read = builder.select(is_inside[column], address, outside)
                    value = vectors.load(writer, read, window.dtype, window.channels)
                    _take_in(window, sums, column, value, row)
                    address = builder.add(address, pixel)
                taps.carried = [total.value for total in sums]
            memory = spilled(writer, taps.carried)
            at = writer.offset(channel, (writer.offset(x, (rows.index, columns)), channels))
            with writer.loop(window.columns) as finishing:
                place = writer.offset(memory, (finishing.index, 4 * window.channels))
                here = writer.offset(at, (finishing.index, channels))
                epilogue.write(writer, _floats(writer, window, place), result, residual, here)
    return writer.compile()


def _floats(writer: MicrokernelWriter, window: WindowGeometry, address: Term) -> Vector:
    return vectors.load(writer, address, torch.float32, window.channels)


def _take_in(
    window: WindowGeometry, sums: list[Vector], column: int, value: Vector, weights: list[Vector]
) -> None:
    """Add one column of the input to each window of the tile that covers it."""
    for position, total in enumerate(sums):
        tap = column - position * window.stride
        if 0 <= tap < window.width:
            if window.takes_maximum:
                sums[position] = total.apply("maximum", value)
            else:
                sums[position] = value.times_plus(weights[tap], total)
