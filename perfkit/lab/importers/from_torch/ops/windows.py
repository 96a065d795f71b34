"""Convolution, pooling and upsampling."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from perfkit.lab.importers.building import compound
from perfkit.lab.importers.building.emitter import Emitter
from perfkit.lab.importers.building.value import Value
from perfkit.lab.importers.building.windows import WindowAxis, convolve, pool
from perfkit.lab.importers.from_torch.registry import AtenEmitter, aten_op
from perfkit.lab.ir.spec import require

Sizes = Sequence[int]


@aten_op("conv1d", "conv2d", "conv3d", "conv1d.padding", "conv2d.padding", "conv3d.padding")
def conv(
    emit: Emitter,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: int,
) -> Value:
    windows = _windows(x, weight.shape[2:], stride, dilation, padding)
    return convolve(emit, x, weight, bias, windows, groups)


@aten_op("conv_transpose1d", "conv_transpose2d.input")
def conv_transpose(
    emit: Emitter,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sizes,
    padding: Sizes,
    output_padding: Sizes,
    groups: int,
    dilation: Sizes,
) -> Value:
    windows = _windows(x, weight.shape[2:], stride, dilation, padding)
    extras = zip(windows, _per_axis(output_padding, len(windows)), strict=True)
    windows = [replace(window, after=window.after - extra) for window, extra in extras]
    return convolve(emit, x, weight, bias, windows, groups, transposed=True)


def _max_pool(
    axes: int,
    emit: Emitter,
    x: Value,
    kernel: Sizes,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
) -> Value:
    windows = _windows(x, _per_axis(kernel, axes), stride or kernel, dilation, padding)
    return pool(emit, "max_pool2d", x, windows, ceil_mode=ceil_mode)


def _avg_pool(
    axes: int,
    emit: Emitter,
    x: Value,
    kernel: Sizes,
    stride: Sizes,
    padding: Sizes,
    ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None = None,
) -> Value:
    require(divisor is None, "it has a divisor of its own")
    windows = _windows(x, _per_axis(kernel, axes), stride or kernel, [1], padding)
    attrs = {"ceil_mode": ceil_mode, "count_include_pad": counts_padding}
    return pool(emit, "avg_pool2d", x, windows, **attrs)


for axes in (1, 2, 3):
    aten_op(f"max_pool{axes}d")(partial(_max_pool, axes))
    aten_op(f"avg_pool{axes}d")(partial(_avg_pool, axes))


@aten_op("adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d")
def adaptive_avg_pool(emit: AtenEmitter, x: Value, sizes: Sizes) -> Value:
    if set(sizes) == {1}:
        return compound.reduce(emit, "reduce_mean", x, range(-len(sizes), 0), True)
    kernel = _whole_ratios(x.shape[2:], emit.result.shape[2:])
    return pool(emit, "avg_pool2d", x, [WindowAxis(size, stride=size) for size in kernel])


@aten_op("upsample_nearest2d.vec")
def upsample_nearest(
    emit: AtenEmitter, x: Value, size: Sizes | None, factors: Sequence[float] | None
) -> Value:
    scale = _whole_ratios(emit.result.shape[2:], x.shape[2:])
    require(not factors or list(factors) == scale, "its factors are not whole")
    return emit("nearest_interp", x, scale=scale)


@aten_op("upsample_bilinear2d.vec")
def upsample_bilinear(
    emit: AtenEmitter, x: Value, size: Sizes | None, corners: bool, factors: Sequence[float] | None
) -> Value:
    size = emit.result.shape[2:]
    exact = not factors or np.array_equal(np.multiply(x.shape[2:], factors), size)
    require(exact, "its factors are not those of its sizes")
    return emit("bilinear_interp", x, size=size, align_corners=corners)


def _windows(
    x: Value, kernel: Sizes, stride: Sizes, dilation: Sizes, padding: Sizes | str
) -> list[WindowAxis]:
    count = len(kernel)
    require(x.rank == count + 2, "it has no batch axis")
    stride, dilation = _per_axis(stride, count), _per_axis(dilation, count)
    if padding == "same":
        totals = [(size - 1) * step for size, step in zip(kernel, dilation, strict=True)]
    else:
        totals = [2 * n for n in _per_axis([0] if isinstance(padding, str) else padding, count)]
    columns = zip(kernel, stride, dilation, totals, strict=True)
    return [WindowAxis(k, s, d, total // 2, total - total // 2) for k, s, d, total in columns]


def _per_axis(sizes: Sizes, count: int) -> Sizes:
    return list(sizes) * count if len(sizes) == 1 else sizes


def _whole_ratios(larger: Sizes, smaller: Sizes) -> list[int]:
    pairs = list(zip(larger, smaller, strict=True))
    require(all(small and large % small == 0 for large, small in pairs), "its sizes do not divide")
    return [large // small for large, small in pairs]
