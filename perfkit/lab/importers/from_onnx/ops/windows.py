"""Convolution and pooling."""

import math
from collections.abc import Sequence
from dataclasses import replace

from perfkit.lab.importers.building import compound
from perfkit.lab.importers.building.emitter import Emitter
from perfkit.lab.importers.building.value import Value
from perfkit.lab.importers.building.windows import WindowAxis, convolve, pool
from perfkit.lab.importers.from_onnx.registry import onnx_op

Sizes = Sequence[int]


@onnx_op("Conv")
def conv(
    emit: Emitter,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = (),
    group: int = 1,
    kernel_shape: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Value:
    windows = _auto_padded(_windows(weight.shape[2:], strides, dilations, pads), x, auto_pad)
    return convolve(emit, x, weight, bias, windows, group)


@onnx_op("ConvTranspose")
def conv_transpose(
    emit: Emitter,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = (),
    group: int = 1,
    kernel_shape: Sizes = (),
    output_padding: Sizes = (),
    output_shape: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Value:
    windows = _windows(weight.shape[2:], strides, dilations, pads)
    for axis, (window, size) in enumerate(zip(windows, x.shape[2:], strict=True)):
        extra = output_padding[axis] if output_padding else 0
        if output_shape or auto_pad.startswith("SAME"):
            whole = (size - 1) * window.stride + _span(window) + extra
            wanted = output_shape[axis - len(windows)] if output_shape else size * window.stride
            if wanted > whole:  # What the full result lacks is added at its end.
                window = replace(window, before=0, after=whole - wanted)
            else:
                window = _with_padding(window, whole - wanted, auto_pad)
        windows[axis] = replace(window, after=window.after - extra)
    return convolve(emit, x, weight, bias, windows, group, transposed=True)


@onnx_op("MaxPool")
def max_pool(
    emit: Emitter,
    x: Value,
    *,
    kernel_shape: Sizes,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sizes = (),
    pads: Sizes = (),
    storage_order: int = 0,
    strides: Sizes = (),
) -> Value:
    windows = _auto_padded(_windows(kernel_shape, strides, dilations, pads), x, auto_pad)
    return pool(emit, "max_pool2d", x, windows, ceil_mode=ceil_mode)


@onnx_op("AveragePool")
def average_pool(
    emit: Emitter,
    x: Value,
    *,
    kernel_shape: Sizes,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Value:
    windows = _auto_padded(_windows(kernel_shape, strides, dilations, pads), x, auto_pad)
    attrs = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
    return pool(emit, "avg_pool2d", x, windows, **attrs)


@onnx_op("GlobalAveragePool")
def global_average_pool(emit: Emitter, x: Value) -> Value:
    return compound.reduce(emit, "reduce_mean", x, range(2, x.rank), True) if x.rank > 2 else x


@onnx_op("GlobalMaxPool")
def global_max_pool(emit: Emitter, x: Value) -> Value:
    return compound.reduce(emit, "reduce_max", x, range(2, x.rank), True) if x.rank > 2 else x


def _windows(kernel: Sizes, strides: Sizes, dilations: Sizes, pads: Sizes) -> list[WindowAxis]:
    count = len(kernel)
    pads, ones = pads or [0] * 2 * count, [1] * count
    columns = (kernel, strides or ones, dilations or ones, pads[:count], pads[count:])
    return [WindowAxis(*settings) for settings in zip(*columns, strict=True)]


def _auto_padded(windows: list[WindowAxis], x: Value, auto_pad: str) -> list[WindowAxis]:
    if not auto_pad.startswith("SAME"):
        return windows
    padded = []
    for window, size in zip(windows, x.shape[2:], strict=True):
        covered = (math.ceil(size / window.stride) - 1) * window.stride + _span(window)
        padded.append(_with_padding(window, max(covered - size, 0), auto_pad))
    return padded


def _with_padding(window: WindowAxis, total: int, auto_pad: str) -> WindowAxis:
    before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
    return replace(window, before=before, after=total - before)


def _span(window: WindowAxis) -> int:
    return (window.kernel - 1) * window.dilation + 1
