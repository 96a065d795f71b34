"""The kernels of the onednn engine: a oneDNN primitive wherever torch offers one.

Pools are the exception. torch hands oneDNN a pool only in NCHW, for which it has a naive kernel
that takes ten times as long as torch's own, and that no deployment runs.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from perfkit.lab.ir.inference import broadcast
from perfkit.lab.ir.tensor_type import Shape
from perfkit.lab.runtime import onednn
from perfkit.lab.runtime.buffers import axis_order
from perfkit.lab.runtime.expression import Expression, call
from perfkit.lab.runtime.plain_kernel import plain_kernel
from perfkit.lab.runtime.tuned._layers import in_fp32, layer_operands, must_widen
from perfkit.lab.runtime.tuned.convolution import conv2d_by_onednn
from perfkit.lab.runtime.tuned.detection import multiclass_nms
from perfkit.lab.runtime.tuned.movement import cast
from perfkit.lab.runtime.tuned.normalization import softmax_grad
from perfkit.lab.runtime.tuned.products import linear_by_onednn
from perfkit.lab.runtime.tuned_kernel import Kernel, KernelContext, TunedKernel, choose_kernel

# torch has no batched product on oneDNN in fp32, so each matrix is a call of its own.
_MOST_MATRICES = 64
_MOST_AXES = 5


def choose_primitive(context: KernelContext) -> Kernel:
    return choose_kernel(context, _KERNELS)


def _primitive(lower: Callable[[KernelContext], Expression | None]) -> TunedKernel:
    """Make a kernel from `lower`, and widen it where oneDNN has no bf16 on this CPU."""

    def kernel(context: KernelContext) -> Kernel | None:
        if not all(kind.is_float and 0 < kind.rank <= _MOST_AXES for kind in context.operand_types):
            return None
        if must_widen(context):
            return in_fp32(context, kernel)
        expression = lower(context)
        if expression is None:
            return None
        return Kernel("onednn", expression, computes_in_bf16=context.is_bf16)

    return kernel


def _conv3d(context: KernelContext) -> Expression | None:
    ops, operands, attrs = onednn.ops(), layer_operands(context), context.attrs
    if ops is None or operands is None:
        return None
    geometry = attrs["padding"], attrs["stride"], attrs["dilation"], attrs["groups"]
    packed = ops.pack_conv(operands.weight, *geometry, context.operand_types[0].shape)
    return call(ops.conv, operands.x, packed, operands.bias, *geometry, *onednn.NO_POST_OP)


def _conv2d_transpose(context: KernelContext) -> Expression | None:
    ops, operands, attrs = onednn.ops(), layer_operands(context), context.attrs
    top, left, bottom, right = attrs["crop"]
    extension = top - bottom, left - right
    fits = all(0 <= more < step for more, step in zip(extension, attrs["stride"], strict=True))
    if ops is None or operands is None or min(top, left) < 0 or not fits:
        return None
    geometry = (top, left), extension, attrs["stride"], attrs["dilation"], attrs["groups"]
    packed = ops.pack_conv_transpose(operands.weight, *geometry, context.operand_types[0].shape)
    x, bias = operands.x, operands.bias
    return call(ops.conv_transpose, x, packed, bias, *geometry, *onednn.NO_POST_OP)


def _matmul(context: KernelContext) -> Expression | None:
    ops, (left, right), shape = onednn.ops(), context.operand_types, context.result_types[0].shape
    batch = broadcast(left.shape[:-2], right.shape[:-2])
    if ops is None or left.rank < 2:
        return None
    if right.rank > 2 and math.prod(batch) > _MOST_MATRICES:
        return call(torch.matmul, *context.operands) if context.is_bf16 else None
    x, y = context.operands
    y = call(Tensor.unsqueeze, y, 0) if right.rank == 1 else call(Tensor.transpose, y, -1, -2)
    weights = call(Tensor.contiguous, y)
    if right.rank > 2:
        return call(_each_product, x, weights, linear=ops.linear, batch=batch, shape=shape)
    return call(Tensor.reshape, call(ops.linear, x, weights, None, *onednn.NO_POST_OP), shape)


def _each_product(
    x: Tensor, weights: Tensor, *, linear: Callable[..., Tensor], batch: Shape, shape: Shape
) -> Tensor:
    xs, ws = (each.expand(*batch, -1, -1).flatten(0, -3) for each in (x, weights))
    products = [linear(*pair, None, *onednn.NO_POST_OP) for pair in zip(xs, ws, strict=True)]
    return torch.stack(products).view(shape)


def _elementwise(context: KernelContext) -> Expression | None:
    """torch's oneDNN ops do not broadcast, and its gelu is only the exact one."""
    if len(set(context.operand_types)) > 1 or context.attrs.get("approximate"):
        return None
    function = partial(plain_kernel(context.op).function, **context.attrs)
    return call(_in_memory_order, *context.operands, function=function)


def _softmax(context: KernelContext) -> Expression:
    return call(_softmax_in_memory_order, context.operands[0], context.attrs["axis"])


def _in_memory_order(*operands: Tensor, function: Callable[..., Tensor]) -> Tensor:
    """These primitives take only oneDNN's own tensors. Copying as the data lies is the cheapest."""
    order = axis_order(operands[0])
    result = function(*(x.permute(order).to_mkldnn() for x in operands))
    return result.to_dense().permute([order.index(axis) for axis in range(len(order))])


def _softmax_in_memory_order(x: Tensor, axis: int) -> Tensor:
    position = axis_order(x).index(axis % x.dim())
    return _in_memory_order(x, function=partial(torch.softmax, dim=position))


def _batch_norm(context: KernelContext) -> Expression | None:
    if (
        context.is_bf16
        or context.attrs["data_format"] != "NCHW"
        or context.operand_types[0].rank < 4
    ):
        return None
    x, *statistics = context.operands
    dense = (call(Tensor.contiguous, each) for each in statistics)
    rest = False, 0.0, context.attrs["epsilon"], False
    return call(Tensor.to_dense, call(torch.batch_norm, call(Tensor.to_mkldnn, x), *dense, *rest))


_KERNELS: dict[str, TunedKernel] = {
    "conv2d": conv2d_by_onednn,
    "linear": linear_by_onednn,
    "conv3d": _primitive(_conv3d),
    "conv2d_transpose": _primitive(_conv2d_transpose),
    "matmul": _primitive(_matmul),
    "softmax": _primitive(_softmax),
    "batch_norm": _primitive(_batch_norm),
    **dict.fromkeys(
        ("relu", "sigmoid", "tanh", "gelu", "add", "multiply"), _primitive(_elementwise)
    ),
    "softmax_grad": softmax_grad,
    "cast": cast,
    "multiclass_nms": multiclass_nms,
}
