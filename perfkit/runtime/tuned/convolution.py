"""Convolution on packed weights, channels-last, fused with its residual and activation."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from perfkit.ir.inference import image_sizes
from perfkit.ir.tensor_type import Shape
from perfkit.runtime import onednn
from perfkit.runtime.expression import Expression, call
from perfkit.runtime.tensors import as_nchw, from_nchw
from perfkit.runtime.tuned._layers import Operands, activated, in_fp32, layer_operands, must_widen
from perfkit.runtime.tuned_kernel import Kernel, Site, tuned

# oneDNN computes this many output channels at a time, however few are wanted.
_VECTOR_WIDTH = 16
# Up to this many multiplications, a plain product is over before a oneDNN call has begun.
_TINY = 300_000

# Padding, stride, dilation and groups, in the order that oneDNN takes them.
_Geometry = tuple[Shape, Shape, Shape, int]


@tuned("conv2d")
def conv2d(site: Site) -> Kernel | None:
    ops, operands = onednn.ops(), layer_operands(site)
    if ops is None or operands is None:
        return None
    if must_widen(site) or (site.is_bf16 and _has_one_filter(site)):
        return in_fp32(site)
    operands, shape, geometry = _as_evenly_padded_nchw(site, operands)
    if _is_tiny_pointwise(site):
        name, y = "matmul", _as_matmul(site, operands)
    elif _has_one_filter(site):
        name, y = "onednn depthwise + sum", _as_depthwise(site, ops, operands, shape, geometry)
    else:
        name, y = "onednn", _fused(site, ops, operands, shape, geometry)
    return Kernel(name, call(from_nchw, y, "NHWC") if site.attrs["data_format"] == "NHWC" else y)


def _fused(
    site: Site, ops: onednn.Ops, operands: Operands, shape: Shape, geometry: _Geometry
) -> Expression:
    x, bias, residual = operands.x, operands.bias, operands.residual
    packed = ops.pack_conv(operands.weight, *geometry, shape)
    post_op = onednn.post_op(site.attrs["activation"])
    if residual is None:
        y = call(ops.conv, x, packed, bias, *geometry, *(post_op or onednn.NO_POST_OP))
    else:
        # After a residual torch offers only relu, and with groups even that fails in bf16.
        post_op = post_op if post_op and post_op[0] == "relu" and geometry[-1] == 1 else None
        then = post_op or (None, [], None)
        y = call(ops.conv_add, x, residual, packed, bias, *geometry, "add", None, *then)
    return y if post_op else activated(site, y)


def _has_one_filter(site: Site) -> bool:
    filters, channels, height, width = site.operand_types[1].shape
    no_residual = len(site.operands) < 4
    return no_residual and filters == 1 and channels >= _VECTOR_WIDTH and height * width > 1


def _as_depthwise(
    site: Site, ops: onednn.Ops, operands: Operands, shape: Shape, geometry: _Geometry
) -> Expression:
    """One filter is a depthwise convolution, which fills the vectors, summed over its channels."""
    channels = shape[1]
    geometry = (*geometry[:3], channels)
    packed = ops.pack_conv(operands.weight.transpose(0, 1).contiguous(), *geometry, shape)
    per_channel = call(ops.conv, operands.x, packed, None, *geometry, *onednn.NO_POST_OP)
    return activated(site, call(_pointwise, per_channel, torch.ones(1, channels), operands.bias))


def _is_tiny_pointwise(site: Site) -> bool:
    _, channels, *kernel = site.operand_types[1].shape
    attrs = site.attrs
    pointwise = kernel == [1, 1] and attrs["stride"] == (1, 1) and not any(attrs["padding"])
    simple = pointwise and attrs["groups"] == 1 and len(site.operands) < 4 and not site.is_bf16
    return simple and site.result_types[0].size * channels <= _TINY


def _as_matmul(site: Site, operands: Operands) -> Expression:
    return activated(site, call(_pointwise, operands.x, operands.weight.flatten(1), operands.bias))


def _pointwise(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return functional.linear(x.permute(0, 2, 3, 1), weight, bias).permute(0, 3, 1, 2)


def _as_evenly_padded_nchw(site: Site, operands: Operands) -> tuple[Operands, Shape, _Geometry]:
    attrs, x, residual = site.attrs, operands.x, operands.residual
    batch, channels, height, width = image_sizes(site.operand_types[0], attrs["data_format"])
    if attrs["data_format"] == "NHWC":
        x = call(as_nchw, x, "NHWC")
        residual = None if residual is None else call(as_nchw, residual, "NHWC")
    top, left, bottom, right = attrs["padding"]
    if (top, left) != (bottom, right):
        x = call(functional.pad, x, (left, right, top, bottom))
        height, width, top, left = height + top + bottom, width + left + right, 0, 0
    geometry = ((top, left), attrs["stride"], attrs["dilation"], attrs["groups"])
    return replace(operands, x=x, residual=residual), (batch, channels, height, width), geometry
