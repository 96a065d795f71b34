"""Convolution and linear layers on packed weights, fused with their residual and activation."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from perfkit.runtime import onednn
from perfkit.runtime.expression import Expression, call
from perfkit.runtime.tensors import as_nchw, from_nchw
from perfkit.runtime.tuned_kernel import Kernel, Site, choose_kernel, tuned


@tuned("conv2d")
def conv2d(site: Site) -> Kernel | None:
    ops = onednn.ops()
    if ops is None or not isinstance(site.operands[1], Tensor):
        return None
    if _must_widen(site):
        return _in_fp32(site)
    x, weight, bias, residual = _four_operands(site)
    attrs, data_format = site.attrs, site.attrs["data_format"]
    shape = [site.operand_types[0].shape[data_format.index(axis)] for axis in "NCHW"]
    if data_format == "NHWC":
        x = call(as_nchw, x, data_format)
        residual = None if residual is None else call(as_nchw, residual, data_format)
    top, left, bottom, right = attrs["padding"]
    if (top, left) != (bottom, right):
        x = call(functional.pad, x, (left, right, top, bottom))
        shape[2:] = shape[2] + top + bottom, shape[3] + left + right
        top = left = 0
    geometry = ((top, left), attrs["stride"], attrs["dilation"], attrs["groups"])
    packed = ops.pack_conv(weight, *geometry, tuple(shape))
    post_op = onednn.post_op(attrs["activation"])
    if residual is None:
        y = call(ops.conv, x, packed, bias, *geometry, *(post_op or onednn.NO_POST_OP))
    else:
        post_op = post_op if post_op and post_op[0] == "relu" else None  # All that oneDNN offers.
        then = post_op or (None, [], None)
        y = call(ops.conv_add, x, residual, packed, bias, *geometry, "add", None, *then)
    if data_format == "NHWC":
        y = call(from_nchw, y, data_format)
    return Kernel("onednn", y if post_op else _activated(site, y))


@tuned("linear")
def linear(site: Site) -> Kernel | None:
    ops, kind = onednn.ops(), site.operand_types[0]
    if ops is None or not isinstance(site.operands[1], Tensor) or kind.rank < 2:
        return None
    if _must_widen(site):
        return _in_fp32(site)
    x, weight, bias, residual = _four_operands(site)
    packed = ops.pack_linear(weight, kind.size // kind.shape[-1])
    post_op = onednn.post_op(site.attrs["activation"]) if residual is None else None
    if residual is None:
        y = call(ops.linear, x, packed, bias, *(post_op or onednn.NO_POST_OP))
    else:
        y = call(ops.linear_add, x, call(Tensor.contiguous, residual), packed, bias, "add")
    return Kernel("onednn", y if post_op else _activated(site, y))


@tuned("matmul")
def matmul(site: Site) -> Kernel | None:
    if site.is_bf16 and not _must_widen(site):
        return Kernel("bf16", call(torch.matmul, *site.operands))
    return None


def _must_widen(site: Site) -> bool:
    """Without oneDNN's bf16 kernels torch falls, silently, into ones 10 to 100 times slower."""
    return site.is_bf16 and site.bf16_path == "widened"


def _in_fp32(site: Site) -> Kernel:
    wide = replace(
        site,
        operands=site.widened_operands,
        operand_types=tuple(kind.with_dtype("float32") for kind in site.operand_types),
        result_types=tuple(kind.with_dtype("float32") for kind in site.result_types),
    )
    kernel = choose_kernel(wide)
    return Kernel(f"{kernel.name}, widened", site.rounded_result(kernel.expression))


def _four_operands(site: Site) -> tuple[Expression, Tensor, Expression | None, Expression | None]:
    x, weight, *optional = site.operands
    assert isinstance(weight, Tensor)
    bias, residual = [*optional, None, None][:2]
    # oneDNN reads a weight and a bias as dense, whatever their strides say.
    return x, weight.contiguous(), None if bias is None else call(Tensor.contiguous, bias), residual


def _activated(site: Site, y: Expression) -> Expression:
    """Applies, as a call of its own, an activation that oneDNN could not take in."""
    if site.attrs["activation"] is None:
        return y
    op, attrs = site.attrs["activation"]
    after = replace(site, op=op, attrs=attrs, operands=(y,), operand_types=site.result_types)
    return choose_kernel(after).expression
