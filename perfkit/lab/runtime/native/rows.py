"""Microkernels that reduce: softmax and layer norm along contiguous rows, and an image's mean."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from llvmlite import ir

from perfkit.lab.runtime.native import vectors
from perfkit.lab.runtime.native.formulas import exp
from perfkit.lab.runtime.native.microkernel import Microkernel, MicrokernelWriter, Term
from perfkit.lab.runtime.native.target import Target
from perfkit.lab.runtime.native.vectors import FLOAT, Vector

# A row is summed in one vector, whose rounding error grows with the length; and it is kept on the
# stack between passes.
LONGEST_ROW = 8192


class _Row:
    """This visits a row a vector at a time, and tells each visit its offset in elements."""

    def __init__(self, writer: MicrokernelWriter, length: int) -> None:
        self._writer, self._length = writer, length
        self.width = min(length, writer.target.lanes)

    @contextmanager
    def places(self) -> Iterator[Term]:
        with self._writer.tiles(self._length, self.width) as place:
            yield place

    def load(self, start: Term, place: Term, dtype: torch.dtype = torch.float32) -> Vector:
        address = self._writer.offset(start, (place, dtype.itemsize))
        return vectors.load(self._writer, address, dtype, self.width)

    def store(self, x: Vector, start: Term, place: Term, dtype: torch.dtype) -> None:
        x.store(self._writer.offset(start, (place, dtype.itemsize)), dtype)

    def sum(self, term: Callable[[Term], Vector]) -> Vector:
        return self._reduce(term, 0, Vector.__add__)

    def peak(self, term: Callable[[Term], Vector]) -> Vector:
        return self._reduce(term, -math.inf, Vector.at_least)

    def _reduce(
        self,
        term: Callable[[Term], Vector],
        neutral: float,
        combine: Callable[[Vector, Vector], Vector],
    ) -> Vector:
        """The result fills every lane."""
        writer, width, rest = self._writer, self.width, self._length % self.width
        total = term(0)
        if self._length >= 2 * width:
            whole = self._length - rest
            with writer.loop(whole, width, start=width, carrying=[total.value]) as loop:
                total = combine(Vector(writer, loop.carried[0]), term(loop.index))
                loop.carried = [total.value]
        if rest:
            lanes = Vector(writer, ir.VectorType(FLOAT, width)(list(map(float, range(width)))))
            total = combine(
                total, lanes.choose("<", width - rest, neutral, term(self._length - width))
            )
        size = 1 << (width - 1).bit_length()
        total = total.lanes([min(lane, width) for lane in range(size)], then=total.like(neutral))
        for bit in reversed(range(size.bit_length() - 1)):
            total = combine(total, total.lanes([lane ^ (1 << bit) for lane in range(size)]))
        return total.lanes(range(width))


@cache
def softmax_microkernel(target: Target, dtype: torch.dtype, length: int) -> Microkernel:
    writer = MicrokernelWriter(target)
    source, result, rows = writer.fields("source result rows")
    row, powers = _Row(writer, length), writer.stack(4 * length)
    with writer.loop(rows) as loop:
        x, y = (writer.offset(p, (loop.index, length * dtype.itemsize)) for p in (source, result))
        peak = row.peak(lambda place: row.load(x, place, dtype))

        def power(place: Term) -> Vector:
            value = exp(row.load(x, place, dtype) - peak)
            row.store(value, powers, place, torch.float32)
            return value

        factor = peak.like(1) / row.sum(power)
        with row.places() as place:
            row.store(row.load(powers, place) * factor, y, place, dtype)
    return writer.compile()


@cache
def layer_norm_microkernel(
    target: Target, dtype: torch.dtype, length: int, epsilon: float
) -> Microkernel:
    writer = MicrokernelWriter(target)
    source, result, rows, weight, bias = writer.fields("source result rows weight bias")
    row = _Row(writer, length)
    with writer.loop(rows) as loop:
        x, y = (writer.offset(p, (loop.index, length * dtype.itemsize)) for p in (source, result))
        mean = row.sum(lambda place: row.load(x, place, dtype)) / length

        def square(place: Term) -> Vector:
            deviation = row.load(x, place, dtype) - mean
            return deviation * deviation

        factor = mean.like(1) / (row.sum(square) / length + epsilon).apply("sqrt")
        with row.places() as place:
            normal = (row.load(x, place, dtype) - mean) * factor
            scaled = normal.times_plus(row.load(weight, place, dtype), row.load(bias, place, dtype))
            row.store(scaled, y, place, dtype)
    return writer.compile()


@cache
def mean_microkernel(target: Target, dtype: torch.dtype, width: int) -> Microkernel:
    """Average a channels-last image, `width` channels at a time and, for accuracy, by rows."""
    writer = MicrokernelWriter(target)
    source, result, rows, columns, channels = writer.fields("source result rows columns channels")
    builder, zero = writer.builder, vectors.constant(writer, 0, width).value
    count = vectors.splat(writer, builder.sitofp(builder.mul(rows, columns), FLOAT), width)
    with writer.tiles(channels, width) as channel:
        with writer.loop(rows, carrying=[zero]) as down:
            with writer.loop(columns, carrying=[zero]) as across:
                pixel = writer.offset(across.index, (down.index, columns))
                place = writer.offset(channel, (pixel, channels))
                x = vectors.load(
                    writer, writer.offset(source, (place, dtype.itemsize)), dtype, width
                )
                across.carried = [builder.fadd(across.carried[0], x.value)]
            down.carried = [builder.fadd(down.carried[0], across.carried[0])]
        mean = Vector(writer, builder.fdiv(down.carried[0], count))
        mean.store(writer.offset(result, (channel, dtype.itemsize)), dtype)
    return writer.compile()
