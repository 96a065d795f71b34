"""Ops that summarise, accumulate or rank along axes."""

import math

import torch
from torch import Tensor

from perfkit.lab.ir.tensor_type import Shape
from perfkit.lab.runtime.plain_kernel import plain


@plain("reduce_sum")
def reduce_sum(x: Tensor, *, axes: Shape, keepdims: bool) -> Tensor:
    return x.sum(axes, keepdims, dtype=x.dtype)


@plain("reduce_mean")
def reduce_mean(x: Tensor, *, axes: Shape, keepdims: bool) -> Tensor:
    return _as_float(x).mean(axes, keepdims).to(x.dtype)


@plain("reduce_logsumexp")
def reduce_logsumexp(x: Tensor, *, axes: Shape, keepdims: bool) -> Tensor:
    return _as_float(x).logsumexp(axes, keepdims).to(x.dtype)


@plain("reduce_prod")
def reduce_prod(x: Tensor, *, axes: Shape, keepdims: bool) -> Tensor:
    for axis in axes:
        x = x.prod(axis, keepdim=True, dtype=x.dtype)
    return x if keepdims else x.squeeze(axes)


@plain("reduce_max", takes_bf16=True)
def reduce_max(x: Tensor, *, axes: Shape, keepdims: bool) -> Tensor:
    if x.numel() == 0:
        return torch.full_like(x.sum(axes, keepdims), _limits(x)[0], dtype=x.dtype)
    return x.amax(axes, keepdims)


@plain("reduce_min", takes_bf16=True)
def reduce_min(x: Tensor, *, axes: Shape, keepdims: bool) -> Tensor:
    if x.numel() == 0:
        return torch.full_like(x.sum(axes, keepdims), _limits(x)[1], dtype=x.dtype)
    return x.amin(axes, keepdims)


@plain("argmax")
def argmax(x: Tensor, *, axis: int, keepdims: bool) -> Tensor:
    return x.argmax(axis, keepdims)


@plain("argmin")
def argmin(x: Tensor, *, axis: int, keepdims: bool) -> Tensor:
    return x.argmin(axis, keepdims)


@plain("topk")
def topk(x: Tensor, *, k: int, axis: int, largest: bool) -> list[Tensor]:
    # torch.topk returns equal values in no fixed order.
    ranked = x.sort(dim=axis, descending=largest, stable=True)
    return [part.narrow(axis, 0, k) for part in ranked]


@plain("cumsum")
def cumsum(x: Tensor, *, axis: int) -> Tensor:
    return x.cumsum(axis, dtype=x.dtype)


@plain("log_softmax")
def log_softmax(x: Tensor, *, axis: int) -> Tensor:
    if x.numel() == 0:
        return x
    # torch's own adds the peak's 1 to the others' sum, and so turns a near-certain class into 0.
    peak, position = x.max(axis, keepdim=True)
    shifted = x - peak
    return shifted - shifted.exp().scatter_(axis, position, 0).sum(axis, keepdim=True).log1p()


def _as_float(x: Tensor) -> Tensor:
    return x if x.dtype == torch.float32 else x.double()


def _limits(x: Tensor) -> tuple[float, float]:
    if x.is_floating_point():
        return -math.inf, math.inf
    if x.dtype == torch.bool:
        return False, True
    return torch.iinfo(x.dtype).min, torch.iinfo(x.dtype).max
