"""Convolutions, matrix products, attention and Einstein sums."""

from typing import cast

import torch
from torch import Tensor
from torch.nn import functional

from perfkit.lab.ir.ops.products import Activation
from perfkit.lab.ir.tensor_type import Shape
from perfkit.lab.runtime.plain_kernel import plain, plain_kernel
from perfkit.lab.runtime.tensors import as_nchw, from_nchw

plain("matmul")(torch.matmul)


@plain("conv2d")
def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    groups: int,
    data_format: str,
    activation: Activation | None,
) -> Tensor:
    x = as_nchw(x, data_format)
    top, left, bottom, right = padding
    if (top, left) != (bottom, right):
        x, top, left = functional.pad(x, (left, right, top, bottom)), 0, 0
    y = functional.conv2d(x, weight, bias, stride, (top, left), dilation, groups)
    return _finish(from_nchw(y, data_format), residual, activation)


@plain("linear")
def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: Activation | None,
) -> Tensor:
    return _finish(functional.linear(x, weight, bias), residual, activation)


def _finish(y: Tensor, residual: Tensor | None, activation: Activation | None) -> Tensor:
    if residual is not None:
        y = y + residual
    if activation is None:
        return y
    op, attrs = activation
    return cast(Tensor, plain_kernel(op).function(y, **attrs))


plain("attention")(functional.scaled_dot_product_attention)


@plain("einsum")
def einsum(*operands: Tensor, equation: str) -> Tensor:
    return torch.einsum(equation, *operands).to(operands[0].dtype)


plain("conv3d")(functional.conv3d)


@plain("conv2d_transpose")
def conv2d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    stride: Shape,
    crop: Shape,
    dilation: Shape,
    groups: int,
) -> Tensor:
    top, left, bottom, right = crop
    y = functional.conv_transpose2d(x, weight, None, stride, groups=groups, dilation=dilation)
    if any(crop):
        y = functional.pad(y, (-left, -right, -top, -bottom))
    return y if bias is None else y + bias.reshape(-1, 1, 1)
