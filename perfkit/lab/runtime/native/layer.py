"""Cuts a convolution into a partition for each thread, and that into bands that fit the cache."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from perfkit.lab.ir.tensor_type import Shape
from perfkit.lab.runtime.buffers import BufferPool, axis_order
from perfkit.lab.runtime.native.elementwise import elementwise_invocation
from perfkit.lab.runtime.native.epilogue import Epilogue
from perfkit.lab.runtime.native.formulas import COPY, Formula
from perfkit.lab.runtime.native.microkernel import Invocation
from perfkit.lab.runtime.native.parallel import Partitions, partition_count, spans
from perfkit.lab.runtime.native.product import Tile, best_tile, grid_offsets, product_microkernel
from perfkit.lab.runtime.native.target import Target
from perfkit.lab.runtime.native.window import WindowGeometry, window_microkernel

# Every band reads all the weights, so a band's input is about as large as they are, within these.
_LEAST_BAND, _MOST_BAND = 64 * 1024, 512 * 1024
# Each band takes time to build.
_MOST_BANDS = 128
# On data that fits the second-level cache, prefetching costs 5% and gains nothing.
_CACHE = 2560 * 1024
# A row of the window is unrolled.
_WIDEST_WINDOW = 15


@dataclass(frozen=True)
class Layer:
    """Images are [batch, row, column, channel], and the weight is [filter, row, column, channel].

    The result and the residual are contiguous.
    """

    x: Tensor
    weight: Tensor
    bias: Tensor
    result: Tensor
    residual: Tensor | None = None
    activation: Formula = COPY
    stride: Shape = (1, 1)
    padding: Shape = (0, 0, 0, 0)
    dilation: Shape = (1, 1)

    @property
    def epilogue(self) -> Epilogue:
        return Epilogue(self.result.dtype, self.activation, self.residual is not None)

    @property
    def has_heavy_weights(self) -> bool:
        return self.weight.numel() > self.x.numel()

    def partition_count(self, target: Target) -> int:
        return partition_count(self.result.numel() * (self.weight[0].numel() + 8) // target.lanes)

    def outputs_at(self, *position: int) -> dict[str, Tensor | int]:
        residual = 0 if self.residual is None else self.residual[position]
        return {"result": self.result[position], "residual": residual}


def is_paired(target: Target, x: Tensor) -> bool:
    """Tell whether a dense layer multiplies x as pairs of bf16 channels, without widening it."""
    in_pairs = x.dtype == torch.bfloat16 and x.shape[-1] % 2 == 0 and x.stride(-1) == 1
    return in_pairs and target.multiplies_bf16


def fits_window(kernel: Shape, stride: Shape, padding: Shape, dilation: Shape) -> bool:
    """Tell whether `window_partitions` can run this geometry."""
    is_small = max(kernel[1], stride[1]) <= _WIDEST_WINDOW and dilation == (1, 1)
    return is_small and all(side < size for side, size in zip(padding, kernel * 2, strict=True))


def dense_partitions(target: Target, pool: BufferPool, layer: Layer) -> Partitions:
    """Partition a layer whose filters each read every channel. `x` may have any strides."""
    layer = _as_one_column(layer)
    x, (batch, height, width, filters) = layer.x, layer.result.shape
    prefetches = layer.has_heavy_weights or x.nbytes + layer.result.nbytes > _CACHE
    tile = best_tile(
        target, height * width, filters, paired=is_paired(target, x), prefetches=prefetches
    )
    weights, bias = tile.pack(layer.weight.flatten(1)), tile.pack_bias(layer.bias)
    microkernel = product_microkernel(tile, layer.epilogue)
    starts = tile.block_starts(filters)
    count, rows, blocks = layer.partition_count(target), batch * height, len(starts)
    if layer.has_heavy_weights and (blocks % count == 0 or blocks > 4 * count):
        parts = [(range(rows), part) for part in spans(blocks, count)]
    else:
        parts = [(part, range(blocks)) for part in spans(rows, count)]
    partitions = []
    for its_rows, its_blocks in parts:
        source, invocations = _BandInput(layer, tile, pool, weights.nbytes), []
        first, end = starts[its_blocks[0]], starts[its_blocks[-1]] + tile.columns
        for image, band in _bands(its_rows, height, source.band_height):
            invocations += source.staging(image, band)
            ahead, per_block = _needed_next(
                layer, image, band, weights[its_blocks.start : its_blocks.stop]
            )
            steps = math.ceil(len(band) * width / tile.rows) * weights.shape[1]
            invocation = microkernel.invocation(
                ahead=ahead,
                pace=math.ceil(per_block / steps),
                **source.arguments(image, band),
                **layer.outputs_at(image, band.start, 0, first),
                weights=weights[its_blocks[0]],
                bias=bias[first],
                rows=len(band) * width,
                columns=end - first,
                row_stride=filters,
            )
            invocations.append(invocation)
        partitions.append(invocations)
    return partitions


def _needed_next(layer: Layer, image: int, band: range, blocks: Tensor) -> tuple[Tensor, float]:
    """Return what to prefetch in a band, and how many bytes during each block of weights."""
    if layer.has_heavy_weights and len(blocks) > 1:
        return blocks[1], blocks[1].nbytes
    first, count = band.stop * layer.stride[0], len(band) * layer.stride[0]
    following = layer.x[image, first : first + count]
    if following.numel() and following.is_contiguous():
        return following, following.nbytes / len(blocks)
    return blocks, 0


def window_partitions(target: Target, layer: Layer, *, takes_maximum: bool = False) -> Partitions:
    """Partition a layer whose filters each read one channel. `x` is contiguous."""
    _, window_height, window_width, _ = layer.weight.shape
    batch, rows, columns, channels = layer.result.shape
    top, left, _, right = layer.padding
    window = WindowGeometry(
        target,
        layer.x.dtype,
        takes_maximum,
        window_width,
        layer.stride[1],
        left,
        right,
        columns=_tile_columns(columns),
        channels=min(channels, target.lanes),
    )
    microkernel = window_microkernel(window, layer.epilogue)
    common: dict[str, Tensor | int] = {
        "outside": torch.full([window.channels], window.outside, dtype=window.dtype),
        "weights": layer.weight.movedim(0, -1).float().contiguous(),
        "bias": layer.bias.float().contiguous(),
        "height": layer.x.shape[1],
        "width": layer.x.shape[2],
        "channels": channels,
        "columns": columns,
        "window_height": window_height,
        "row_stride": layer.stride[0],
        "top": top,
    }
    return [
        [
            microkernel.invocation(
                **common,
                **layer.outputs_at(image),
                source=layer.x[image],
                first_row=band.start,
                end_row=band.stop,
            )
            for image, band in _bands(part, rows, rows)
        ]
        for part in spans(batch * rows, layer.partition_count(target))
    ]


def _tile_columns(columns: int) -> int:
    """Eight or more sums in flight keep the multipliers busy."""
    if columns <= 10:
        return columns
    return min((10, 8), key=lambda size: math.ceil(columns / size) * size)


def as_column(x: Tensor) -> Tensor:
    """View x as one image, one pixel wide, whose channels are the last axis."""
    return x.view(1, -1, 1, x.shape[-1])


def _as_one_column(layer: Layer) -> Layer:
    """A pointwise layer need not end its bands, and so its tiles, where the image's rows end."""
    is_pointwise = layer.weight.shape[1:3] == layer.stride == (1, 1) and not any(layer.padding)
    if not (is_pointwise and layer.x.is_contiguous()):
        return layer

    residual = None if layer.residual is None else as_column(layer.residual)
    return replace(layer, x=as_column(layer.x), result=as_column(layer.result), residual=residual)


def _bands(rows: range, height: int, band_height: int) -> Iterator[tuple[int, range]]:
    """Yield each band's image and its rows in that image. `rows` counts through the batch."""
    for image in range(rows.start // height, math.ceil(rows.stop / height)):
        first, end = max(rows.start - image * height, 0), min(rows.stop - image * height, height)
        for start in range(first, end, band_height):
            yield image, range(start, min(start + band_height, end))


class _BandInput:
    """A band's input is read in place, or from a copy that is padded and widened."""

    def __init__(self, layer: Layer, tile: Tile, pool: BufferPool, weight_bytes: int) -> None:
        self._layer, self._target = layer, tile.target
        x, (_, height, width, _) = layer.x, layer.result.shape
        _, left, _, right = layer.padding
        budget = max(min(max(weight_bytes, _LEAST_BAND), _MOST_BAND), x.nbytes // _MOST_BANDS)
        row_bytes = x[0, 0].numel() * layer.stride[0] * tile.dtype.itemsize
        whole_tiles = tile.rows // math.gcd(tile.rows, width)
        self.band_height = min(math.ceil(budget / row_bytes / whole_tiles) * whole_tiles, height)
        self._copy = None
        if any(layer.padding) or x.dtype != tile.dtype:
            shape = (self._rows_read(self.band_height), left + x.shape[2] + right, x.shape[3])
            self._copy = pool.take(shape, tile.dtype, axis_order(x[0]))
        self._has_margins = False
        read = x[0] if self._copy is None else self._copy
        down, across, deep = (stride * read.itemsize for stride in read.stride())
        _, window_height, window_width, channels = layer.weight.shape
        per_step = 1 + tile.paired
        self._row_offsets = grid_offsets(
            (self.band_height, layer.stride[0] * down), (width, layer.stride[1] * across)
        )
        self._step_offsets = grid_offsets(
            (window_height, layer.dilation[0] * down),
            (window_width, layer.dilation[1] * across),
            (channels // per_step, per_step * deep),
        )

    def arguments(self, image: int, band: range) -> dict[str, Tensor | int]:
        first = band.start * self._layer.stride[0]
        return {
            "source": self._layer.x[image, first] if self._copy is None else self._copy,
            "row_offsets": self._row_offsets,
            "step_offsets": self._step_offsets,
            "steps": len(self._step_offsets),
        }

    def staging(self, image: int, band: range) -> list[Invocation]:
        if self._copy is None:
            return []
        x, (top, left, _, _) = self._layer.x[image], self._layer.padding
        first, count = band.start * self._layer.stride[0] - top, self._rows_read(len(band))
        start, stop = (min(max(row - first, 0), count) for row in (0, len(x)))
        right, zero = left + x.shape[1], torch.zeros((), dtype=self._copy.dtype)
        copies = [(self._copy[start:stop, left:right], x[first + start : first + stop])]
        if any(self._layer.padding):
            copies += [(self._copy[:start], zero), (self._copy[stop:count], zero)]
            if not self._has_margins:
                copies += [(self._copy[:, :left], zero), (self._copy[:, right:], zero)]
                self._has_margins = True
        return [
            elementwise_invocation(self._target, COPY, part, [contents])
            for part, contents in copies
            if part.numel()
        ]

    def _rows_read(self, band_height: int) -> int:
        reach = (self._layer.weight.shape[1] - 1) * self._layer.dilation[0] + 1
        return (band_height - 1) * self._layer.stride[0] + reach
