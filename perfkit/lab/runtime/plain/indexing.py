"""Ops that repeat, pad, pick or replace elements."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from perfkit.lab.ir.tensor_type import Shape
from perfkit.lab.runtime.plain_kernel import plain

_TORCH_REDUCTIONS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}


@plain("expand", takes_bf16=True)
def expand(x: Tensor, *, shape: Shape) -> Tensor:
    return x.expand(shape)


@plain("tile", takes_bf16=True)
def tile(x: Tensor, *, repeats: Shape) -> Tensor:
    return x.repeat(repeats)


@plain("pad")
def pad(x: Tensor, *, before: Shape, after: Shape, value: float) -> Tensor:
    last_axis_first = zip(reversed(before), reversed(after), strict=True)
    return functional.pad(x, [amount for pair in last_axis_first for amount in pair], value=value)


@plain("gather_elements", takes_bf16=True)
def gather_elements(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return x.gather(axis, _from_front(indices, x.shape[axis]))


@plain("scatter_elements")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int, reduction: str
) -> Tensor:
    indices = _from_front(indices, x.shape[axis])
    if reduction == "none":
        return x.scatter(axis, indices, updates)
    return x.scatter_reduce(axis, indices, updates, _TORCH_REDUCTIONS[reduction])


@plain("gather_nd", takes_bf16=True)
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int) -> Tensor:
    batch = [
        torch.arange(x.shape[axis]).reshape(-1, *[1] * (indices.dim() - axis - 2))
        for axis in range(batch_dims)
    ]
    return x[(*batch, *indices.long().unbind(-1))]


@plain("scatter_nd")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str) -> Tensor:
    indexed, rest = x.shape[: indices.shape[-1]], x.shape[indices.shape[-1] :]
    row_count, row_size = math.prod(indexed), math.prod(rest)
    rows = gather_nd(torch.arange(row_count).reshape(indexed), indices, batch_dims=0)
    updates = updates.reshape(rows.numel(), row_size)
    rows = rows.reshape(-1, 1).expand_as(updates)
    table = x.reshape(row_count, row_size)
    return scatter_elements(table, rows, updates, axis=0, reduction=reduction).reshape(x.shape)


def _from_front(indices: Tensor, size: int) -> Tensor:
    indices = indices.long()
    return torch.where(indices < 0, indices + size, indices)
