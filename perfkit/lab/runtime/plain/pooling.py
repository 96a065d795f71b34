"""Pooling and resampling. torch pads a pool only evenly and by up to half its kernel."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from perfkit.lab.ir.inference import window_counts
from perfkit.lab.ir.tensor_type import Shape
from perfkit.lab.runtime.plain_kernel import plain
from perfkit.lab.runtime.tensors import as_nchw, from_nchw


@plain("max_pool2d", takes_bf16=True)
def max_pool2d(
    x: Tensor,
    *,
    kernel: Shape,
    stride: Shape | None,
    padding: Shape,
    dilation: Shape,
    ceil_mode: bool,
    data_format: str,
) -> Tensor:
    x, stride = as_nchw(x, data_format), stride or kernel
    if not x.is_floating_point():
        x = x.contiguous()  # torch's channels-last kernel indexes with integers as narrow as x's.
    if _torch_can_pad(kernel, padding):
        y = functional.max_pool2d(x, kernel, stride, padding[:2], dilation, ceil_mode)
        return from_nchw(y, data_format)
    rows, columns = window_counts(x.shape[2:], kernel, stride, padding, dilation, ceil_mode)
    lowest = -math.inf if x.is_floating_point() else torch.iinfo(x.dtype).min
    y = functional.max_pool2d(_pad(x, padding, lowest), kernel, stride, 0, dilation, ceil_mode)
    return from_nchw(y[..., :rows, :columns], data_format)


@plain("avg_pool2d")
def avg_pool2d(
    x: Tensor,
    *,
    kernel: Shape,
    stride: Shape | None,
    padding: Shape,
    ceil_mode: bool,
    count_include_pad: bool,
    data_format: str,
) -> Tensor:
    x, stride = as_nchw(x, data_format), stride or kernel
    if _torch_can_pad(kernel, padding):
        y = functional.avg_pool2d(x, kernel, stride, padding[:2], ceil_mode, count_include_pad)
        return from_nchw(y, data_format)
    rows, columns = window_counts(x.shape[2:], kernel, stride, padding, ceil_mode=ceil_mode)
    y = functional.avg_pool2d(_pad(x, padding, 0), kernel, stride, 0, ceil_mode)
    if not count_include_pad:
        inside = _pad(torch.ones_like(x[:1, :1]), padding, 0)
        y = y / functional.avg_pool2d(inside, kernel, stride, 0, ceil_mode)
    return from_nchw(y[..., :rows, :columns], data_format)


@plain("global_avg_pool2d", takes_bf16=True)
def global_avg_pool2d(x: Tensor, *, data_format: str) -> Tensor:
    return x.mean((2, 3) if data_format == "NCHW" else (1, 2), keepdim=True)


@plain("nearest_interp", takes_bf16=True)
def nearest_interp(x: Tensor, *, scale: Shape, data_format: str) -> Tensor:
    x = as_nchw(x, data_format)
    size = (x.shape[2] * scale[0], x.shape[3] * scale[1])
    # "nearest" rounds a product that can fall just short of a whole number; this mode cannot.
    return from_nchw(functional.interpolate(x, size, mode="nearest-exact"), data_format)


def _torch_can_pad(kernel: Shape, padding: Shape) -> bool:
    top, left, bottom, right = padding
    return (top, left) == (bottom, right) and top <= kernel[0] // 2 and left <= kernel[1] // 2


def _pad(x: Tensor, padding: Shape, value: float) -> Tensor:
    top, left, bottom, right = padding
    return functional.pad(x, (left, right, top, bottom), value=value)


plain("grid_sample")(functional.grid_sample)


@plain("bilinear_interp")
def bilinear_interp(x: Tensor, *, size: Shape, align_corners: bool) -> Tensor:
    return functional.interpolate(x, size, mode="bilinear", align_corners=align_corners)
