"""The kernels of the onednn engine: a oneDNN primitive wherever torch offers one.

Pools are the exception. torch hands oneDNN a pool only in NCHW, for which it has a naive kernel
that takes ten times as long as torch's own, and that no deployment runs.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from perfkit.lab.ir.inference import broadcast
from perfkit.lab.ir.tensor_type import Shape
from perfkit.lab.runtime import onednn
from perfkit.lab.runtime.buffers import axis_order
from perfkit.lab.runtime.expression import Expression, call
from perfkit.lab.runtime.plain_kernel import plain_kernel
from perfkit.lab.runtime.tuned._layers import in_fp32, layer_operands, must_widen
from perfkit.lab.runtime.tuned.conversions import cast
from perfkit.lab.runtime.tuned.convolution import conv2d_by_onednn
from perfkit.lab.runtime.tuned.detection import multiclass_nms
from perfkit.lab.runtime.tuned.normalization import softmax_grad
from perfkit.lab.runtime.tuned.products import linear_by_onednn
from perfkit.lab.runtime.tuned_kernel import Kernel, Site, TunedKernel, choose_kernel

# torch has no batched product on oneDNN in fp32, so each matrix is a call of its own.
_MOST_MATRICES = 64
_MOST_AXES = 5


def choose_primitive(site: Site) -> Kernel:
    return choose_kernel(site, _KERNELS)


def _primitive(lower: Callable[[Site], Expression | None]) -> TunedKernel:
    """A kernel from a function that need not know whether oneDNN has bf16 on this CPU."""

    def kernel(site: Site) -> Kernel | None:
        if not all(kind.is_float and 0 < kind.rank <= _MOST_AXES for kind in site.operand_types):
            return None
        if must_widen(site):
            return in_fp32(site, kernel)
        expression = lower(site)
        if expression is None:
            return None
        return Kernel("onednn", expression, computes_in_bf16=site.is_bf16)

    return kernel


def _conv3d(site: Site) -> Expression | None:
    ops, operands, attrs = onednn.ops(), layer_operands(site), site.attrs
    if ops is None or operands is None:
        return None
    geometry = attrs["padding"], attrs["stride"], attrs["dilation"], attrs["groups"]
    packed = ops.pack_conv(operands.weight, *geometry, site.operand_types[0].shape)
    return call(ops.conv, operands.x, packed, operands.bias, *geometry, *onednn.NO_POST_OP)


def _conv2d_transpose(site: Site) -> Expression | None:
    ops, operands, attrs = onednn.ops(), layer_operands(site), site.attrs
    top, left, bottom, right = attrs["crop"]
    extension = top - bottom, left - right
    fits = all(0 <= more < step for more, step in zip(extension, attrs["stride"], strict=True))
    if ops is None or operands is None or min(top, left) < 0 or not fits:
        return None
    geometry = (top, left), extension, attrs["stride"], attrs["dilation"], attrs["groups"]
    packed = ops.pack_conv_transpose(operands.weight, *geometry, site.operand_types[0].shape)
    x, bias = operands.x, operands.bias
    return call(ops.conv_transpose, x, packed, bias, *geometry, *onednn.NO_POST_OP)


def _matmul(site: Site) -> Expression | None:
    ops, (left, right), shape = onednn.ops(), site.operand_types, site.result_types[0].shape
    batch = broadcast(left.shape[:-2], right.shape[:-2])
    if ops is None or left.rank < 2:
        return None
    if right.rank > 2 and math.prod(batch) > _MOST_MATRICES:
        return call(torch.matmul, *site.operands) if site.is_bf16 else None
    x, y = site.operands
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


def _elementwise(site: Site) -> Expression | None:
    """torch's oneDNN ops do not broadcast, and its gelu is only the exact one."""
    if len(set(site.operand_types)) > 1 or site.attrs.get("approximate"):
        return None
    function = partial(plain_kernel(site.op).function, **site.attrs)
    return call(_in_memory_order, *site.operands, function=function)


def _softmax(site: Site) -> Expression:
    return call(_softmax_in_memory_order, site.operands[0], site.attrs["axis"])


def _in_memory_order(*operands: Tensor, function: Callable[..., Tensor]) -> Tensor:
    """These primitives take only oneDNN's own tensors. Copying as the data lies is the cheapest."""
    order = axis_order(operands[0])
    result = function(*(x.permute(order).to_mkldnn() for x in operands))
    return result.to_dense().permute([order.index(axis) for axis in range(len(order))])


def _softmax_in_memory_order(x: Tensor, axis: int) -> Tensor:
    position = axis_order(x).index(axis % x.dim())
    return _in_memory_order(x, function=partial(torch.softmax, dim=position))


def _batch_norm(site: Site) -> Expression | None:
    if site.is_bf16 or site.attrs["data_format"] != "NCHW" or site.operand_types[0].rank < 4:
        return None
    x, *statistics = site.operands
    dense = (call(Tensor.contiguous, each) for each in statistics)
    rest = False, 0.0, site.attrs["epsilon"], False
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
