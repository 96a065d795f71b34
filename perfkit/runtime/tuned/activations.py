"""Softmax, swish, their gradients and hard-sigmoid, each in as few passes over memory as we can."""

import torch
from torch import Tensor
from torch.nn import functional

from perfkit.runtime.expression import call
from perfkit.runtime.onednn import has_torch_defaults
from perfkit.runtime.tuned_kernel import Kernel, Site, tuned

# torch vectorises a softmax along its last axis, which is ten times slower on a short one.
_SHORT_AXIS = 16
_MANY_ROWS = 64


@tuned("softmax")
def softmax(site: Site) -> Kernel:
    (x,), (kind,), axis = site.operands, site.operand_types, site.attrs["axis"]
    if _is_short_last_axis(site, axis):
        return Kernel("across rows", call(_softmax_across_rows, x, kind.shape[-1]))
    return Kernel("tuned", call(torch.softmax, x, axis))


@tuned("softmax_grad")
def softmax_grad(site: Site) -> Kernel:
    out, out_grad = site.operands
    dtype = torch.bfloat16 if site.is_bf16 else torch.float32
    backward = torch.ops.aten._softmax_backward_data.default
    return Kernel("tuned", call(backward, out_grad, out, site.attrs["axis"], dtype))


@tuned("swish")
def swish(site: Site) -> Kernel:
    if site.attrs["beta"] == 1:
        return Kernel("tuned", call(functional.silu, *site.operands))
    y = call(_swish, *site.widened_operands, site.attrs["beta"])
    return Kernel("tuned", site.rounded_result(y))


@tuned("swish_grad")
def swish_grad(site: Site) -> Kernel:
    """The slope of swish at x is that of silu at beta * x."""
    backward = torch.ops.aten.silu_backward.default
    if site.attrs["beta"] == 1:
        x, out_grad = site.operands
        return Kernel("tuned", call(backward, out_grad, x))
    x, out_grad = site.widened_operands
    x_grad = call(backward, out_grad, call(torch.mul, x, site.attrs["beta"]))
    return Kernel("tuned", site.rounded_result(x_grad))


@tuned("hardsigmoid")
def hardsigmoid(site: Site) -> Kernel | None:
    if has_torch_defaults(site.attrs):
        return Kernel("tuned", call(functional.hardsigmoid, *site.operands))
    return None


def _is_short_last_axis(site: Site, axis: int) -> bool:
    kind = site.operand_types[0]
    if kind.rank < 2 or axis not in (-1, kind.rank - 1):
        return False
    return kind.shape[-1] < _SHORT_AXIS and kind.size >= _MANY_ROWS * kind.shape[-1]


def _softmax_across_rows(x: Tensor, length: int) -> Tensor:
    return x.reshape(-1, length).t().contiguous().softmax(0).t().reshape(x.shape)


def _swish(x: Tensor, beta: float) -> Tensor:
    return torch.mul(x, beta).sigmoid_().mul_(x)
