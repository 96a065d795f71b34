"""Batch, layer and group normalization."""

import torch
from torch import Tensor
from torch.nn import functional

from perfkit.lab.runtime.plain_kernel import plain


@plain("batch_norm")
def batch_norm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float,
    data_format: str,
) -> Tensor:
    axis = 1 if data_format == "NCHW" else -1
    y = torch.batch_norm(x.movedim(axis, 1), weight, bias, mean, variance, False, 0, epsilon, False)
    return y.movedim(1, axis)


@plain("layer_norm", takes_bf16=True)
def layer_norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    axis: int,
    epsilon: float,
) -> Tensor:
    return functional.layer_norm(x, x.shape[axis:], weight, bias, epsilon)


@plain("group_norm")
def group_norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    groups: int,
    epsilon: float,
) -> Tensor:
    # torch's channels-last kernel loses the variance of data whose mean is large.
    return torch.group_norm(x.contiguous(), groups, weight, bias, epsilon)
