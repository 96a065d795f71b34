"""Ops that move elements and compute nothing."""

import torch
from torch import Tensor

from perfkit.lab.ir.tensor_type import Shape
from perfkit.lab.runtime.plain_kernel import plain


@plain("reshape", takes_bf16=True)
def reshape(x: Tensor, *, shape: Shape) -> Tensor:
    return x.reshape(shape)


@plain("squeeze", takes_bf16=True)
def squeeze(x: Tensor, *, axes: Shape) -> Tensor:
    return x.squeeze(axes)


@plain("transpose", takes_bf16=True)
def transpose(x: Tensor, *, perm: Shape) -> Tensor:
    return x.permute(perm)


@plain("slice", takes_bf16=True)
def slice_(x: Tensor, *, axes: Shape, starts: Shape, ends: Shape, steps: Shape | None) -> Tensor:
    for axis, start, end, step in zip(axes, starts, ends, steps or (1,) * len(axes), strict=True):
        picked = range(x.shape[axis])[start:end:step]
        if step == 1:
            x = x.narrow(axis, picked.start, len(picked))
        else:
            x = x.index_select(axis, torch.tensor(picked, dtype=torch.int64))
    return x


@plain("concat", takes_bf16=True)
def concat(*parts: Tensor, axis: int) -> Tensor:
    return torch.cat(parts, axis)


@plain("split", takes_bf16=True)
def split(x: Tensor, *, sections: Shape, axis: int) -> Tensor | tuple[Tensor, ...]:
    return torch.split_with_sizes(x, sections, axis) if len(sections) > 1 else x


@plain("gather", takes_bf16=True)
def gather(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    axis %= x.dim()
    flat = indices.reshape(-1).long()
    picked = x.index_select(axis, torch.where(flat < 0, flat + x.shape[axis], flat))
    return picked.reshape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))
