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
    dense_partitions,
    fits_window,
    is_paired,
    window_partitions,
)
from perfkit.lab.runtime.tensors import as_nchw, as_nhwc, from_nchw, nhwc_order
from perfkit.lab.runtime.tuned._compiled import KernelBuilder
from perfkit.lab.runtime.tuned._layers import (
    LayerOperands,
    activated,
    activation_formula,
    compiled_name,
    constant_bias,
    in_fp32,
    layer_operands,
    must_widen,
    prefers_onednn,
)
from perfkit.lab.runtime.tuned_kernel import Kernel, KernelContext, tuned

# Padding, stride, dilation and groups, in the order that oneDNN takes them.
_Geometry = tuple[Shape, Shape, Shape, int]


@tuned("conv2d")
def conv2d(context: KernelContext) -> Kernel | None:
    return _compiled(context) or conv2d_by_onednn(context)


def _compiled(context: KernelContext) -> Kernel | None:
    attrs, weight, bias = context.attrs, context.operands[1], constant_bias(context)
    if not isinstance(weight, Tensor) or bias is None:
        return None
    filters, channels, *kernel = weight.shape
    geometry = {name: attrs[name] for name in ("stride", "padding", "dilation")}
    slides = fits_window(tuple(kernel), **geometry)
    is_depthwise = slides and attrs["groups"] == filters > 1 and channels == 1
    multiplications = context.result_types[0].size * weight[0].numel()
    if not is_depthwise and (attrs["groups"] > 1 or prefers_onednn(context, multiplications)):
        return None
    # A product computes a whole vector of filters, however few are wanted.
    is_summed = slides and filters == 1 and channels >= context.target.lanes and kernel != [1, 1]
    builder, layout = KernelBuilder(context), attrs["data_format"]
    order = nhwc_order(layout)
    x = builder.dense_operand(0, order) if is_depthwise or is_summed else builder.operand(0, order)
    residual = (
        as_nhwc(builder.dense_operand(3, order), layout) if len(context.operands) > 3 else None
    )
    result = builder.result(order)
    layer = Layer(
        as_nhwc(x, layout),
        as_nhwc(weight, "NCHW"),
        bias,
        as_nhwc(result, layout),
        residual,
        activation_formula(context),
        **geometry,
    )
    if is_depthwise:
        return builder.kernel(
            compiled_name(context), window_partitions(context.target, layer), result
        )
    if is_summed:
        layer = _after_depthwise(context, builder, layer)
    paired, partitions = (
        is_paired(context.target, layer.x),
        dense_partitions(context.target, context.pool, layer),
    )
    return builder.kernel(compiled_name(context, paired=paired), partitions, result, paired=paired)


def _after_depthwise(context: KernelContext, builder: KernelBuilder, layer: Layer) -> Layer:
    """Run a lone filter as a depthwise convolution, and return a layer that sums its channels."""
    channels = layer.x.shape[3]
    each = context.pool.take((*layer.result.shape[:3], channels), torch.float32)
    weight, bias = layer.weight.transpose(0, 3), torch.zeros(channels)
    depthwise = Layer(layer.x, weight, bias, each, stride=layer.stride, padding=layer.padding)
    builder.run(window_partitions(context.target, depthwise), each)
    ones = torch.ones(1, 1, 1, channels)
    return Layer(each, ones, layer.bias, layer.result, layer.residual, layer.activation)


def conv2d_by_onednn(context: KernelContext) -> Kernel | None:
    ops, operands = onednn.ops(), layer_operands(context)
    if ops is None or operands is None:
        return None
    if must_widen(context):
        return in_fp32(context, conv2d_by_onednn)
    y = _fused(context, ops, *_as_evenly_padded_nchw(context, operands))
    if context.attrs["data_format"] == "NHWC":
        y = call(from_nchw, y, "NHWC")
    return Kernel("onednn", y, computes_in_bf16=context.is_bf16)


def _fused(
    context: KernelContext,
    ops: onednn.OnednnOps,
    operands: LayerOperands,
    shape: Shape,
    geometry: _Geometry,
) -> Expression:
    x, bias, residual = operands.x, operands.bias, operands.residual
    packed = ops.pack_conv(operands.weight, *geometry, shape)
    post_op = onednn.post_op(context.attrs["activation"])
    if residual is None:
        y = call(ops.conv, x, packed, bias, *geometry, *(post_op or onednn.NO_POST_OP))
    else:
        # After a residual torch offers only relu, and with groups even that fails in bf16.
        post_op = post_op if post_op and post_op[0] == "relu" and geometry[-1] == 1 else None
        then = post_op or (None, [], None)
        y = call(ops.conv_add, x, residual, packed, bias, *geometry, "add", None, *then)
    return y if post_op else activated(context, y)


def _as_evenly_padded_nchw(
    context: KernelContext, operands: LayerOperands
) -> tuple[LayerOperands, Shape, _Geometry]:
    attrs, x, residual = context.attrs, operands.x, operands.residual
    batch, channels, height, width = image_sizes(context.operand_types[0], attrs["data_format"])
    if attrs["data_format"] == "NHWC":
        x = call(as_nchw, x, "NHWC")
        residual = None if residual is None else call(as_nchw, residual, "NHWC")
    top, left, bottom, right = attrs["padding"]
    if (top, left) != (bottom, right):
        x = call(functional.pad, x, (left, right, top, bottom))
        height, width, top, left = height + top + bottom, width + left + right, 0, 0
    geometry = ((top, left), attrs["stride"], attrs["dilation"], attrs["groups"])
    return replace(operands, x=x, residual=residual), (batch, channels, height, width), geometry
