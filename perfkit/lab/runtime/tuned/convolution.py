"""Convolution on packed weights, channels-last, fused with its residual and activation."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from perfkit.lab.ir.inference import image_sizes
from perfkit.lab.ir.tensor_type import Shape
from perfkit.lab.runtime import onednn
from perfkit.lab.runtime.expression import Expression, call
from perfkit.lab.runtime.native.layer import (
    Layer,
    dense_shares,
    fits_window,
    is_paired,
    window_shares,
)
from perfkit.lab.runtime.tensors import as_nchw, as_nhwc, from_nchw, nhwc_order
from perfkit.lab.runtime.tuned._compiled import Plan
from perfkit.lab.runtime.tuned._layers import (
    Operands,
    activated,
    activation_formula,
    compiled_name,
    constant_bias,
    in_fp32,
    layer_operands,
    must_widen,
    prefers_onednn,
)
from perfkit.lab.runtime.tuned_kernel import Kernel, Site, tuned

# Padding, stride, dilation and groups, in the order that oneDNN takes them.
_Geometry = tuple[Shape, Shape, Shape, int]


@tuned("conv2d")
def conv2d(site: Site) -> Kernel | None:
    return _compiled(site) or conv2d_by_onednn(site)


def _compiled(site: Site) -> Kernel | None:
    attrs, weight, bias = site.attrs, site.operands[1], constant_bias(site)
    if not isinstance(weight, Tensor) or bias is None:
        return None
    filters, channels, *kernel = weight.shape
    geometry = {name: attrs[name] for name in ("stride", "padding", "dilation")}
    slides = fits_window(tuple(kernel), **geometry)
    is_depthwise = slides and attrs["groups"] == filters > 1 and channels == 1
    multiplications = site.result_types[0].size * weight[0].numel()
    if not is_depthwise and (attrs["groups"] > 1 or prefers_onednn(site, multiplications)):
        return None
    # A product computes a whole vector of filters, however few are wanted.
    is_summed = slides and filters == 1 and channels >= site.target.lanes and kernel != [1, 1]
    plan, layout = Plan(site), attrs["data_format"]
    order = nhwc_order(layout)
    x = plan.dense_operand(0, order) if is_depthwise or is_summed else plan.operand(0, order)
    residual = as_nhwc(plan.dense_operand(3, order), layout) if len(site.operands) > 3 else None
    result = plan.result(order)
    layer = Layer(
        as_nhwc(x, layout),
        as_nhwc(weight, "NCHW"),
        bias,
        as_nhwc(result, layout),
        residual,
        activation_formula(site),
        **geometry,
    )
    if is_depthwise:
        return plan.kernel(compiled_name(site), window_shares(site.target, layer), result)
    if is_summed:
        layer = _after_depthwise(site, plan, layer)
    paired, shares = is_paired(site.target, layer.x), dense_shares(site.target, site.buffers, layer)
    return plan.kernel(compiled_name(site, paired=paired), shares, result, paired=paired)


def _after_depthwise(site: Site, plan: Plan, layer: Layer) -> Layer:
    """One filter is a depthwise convolution, summed over its channels. Returns that sum."""
    channels = layer.x.shape[3]
    each = site.buffers.take((*layer.result.shape[:3], channels), torch.float32)
    weight, bias = layer.weight.transpose(0, 3), torch.zeros(channels)
    depthwise = Layer(layer.x, weight, bias, each, stride=layer.stride, padding=layer.padding)
    plan.run(window_shares(site.target, depthwise), each)
    ones = torch.ones(1, 1, 1, channels)
    return Layer(each, ones, layer.bias, layer.result, layer.residual, layer.activation)


def conv2d_by_onednn(site: Site) -> Kernel | None:
    ops, operands = onednn.ops(), layer_operands(site)
    if ops is None or operands is None:
        return None
    if must_widen(site):
        return in_fp32(site, conv2d_by_onednn)
    y = _fused(site, ops, *_as_evenly_padded_nchw(site, operands))
    if site.attrs["data_format"] == "NHWC":
        y = call(from_nchw, y, "NHWC")
    return Kernel("onednn", y, computes_in_bf16=site.is_bf16)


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
