"""Linear layers on packed weights, fused with their residual or activation; and matmul."""

import math

import torch
from torch import Tensor

from perfkit.lab.ir.inference import broadcast
from perfkit.lab.runtime import onednn
from perfkit.lab.runtime.expression import call
from perfkit.lab.runtime.native.layer import Layer, as_column, dense_partitions, is_paired
from perfkit.lab.runtime.native.matmul import matmul_partitions
from perfkit.lab.runtime.tuned._compiled import KernelBuilder, is_compilable
from perfkit.lab.runtime.tuned._layers import (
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

# Each matrix of a batch has invocations of its own, which take time to build.
_MOST_MATRICES = 128


@tuned("linear")
def linear(context: KernelContext) -> Kernel | None:
    return _compiled_linear(context) or linear_by_onednn(context)


def _compiled_linear(context: KernelContext) -> Kernel | None:
    weight, bias = context.operands[1], constant_bias(context)
    if not isinstance(weight, Tensor) or bias is None or not is_compilable(context):
        return None
    if prefers_onednn(context, context.result_types[0].size * weight.shape[1]):
        return None
    builder = KernelBuilder(context)
    x = as_column(builder.dense_operand(0))
    residual = as_column(builder.dense_operand(3)) if len(context.operands) > 3 else None
    result = builder.result()
    activation = activation_formula(context)
    layer = Layer(x, weight[:, None, None], bias, as_column(result), residual, activation)
    paired, partitions = (
        is_paired(context.target, x),
        dense_partitions(context.target, context.pool, layer),
    )
    return builder.kernel(compiled_name(context, paired=paired), partitions, result, paired=paired)


def linear_by_onednn(context: KernelContext) -> Kernel | None:
    ops, operands, kind = onednn.ops(), layer_operands(context), context.operand_types[0]
    if ops is None or operands is None or kind.rank < 2:
        return None
    if must_widen(context):
        return in_fp32(context, linear_by_onednn)
    x, bias = operands.x, operands.bias
    packed = ops.pack_linear(operands.weight, kind.size // kind.shape[-1])
    if operands.residual is not None:
        y = call(ops.linear_add, x, call(Tensor.contiguous, operands.residual), packed, bias, "add")
        return Kernel("onednn", activated(context, y), computes_in_bf16=context.is_bf16)
    post_op = onednn.post_op(context.attrs["activation"])
    y = call(ops.linear, x, packed, bias, *(post_op or onednn.NO_POST_OP))
    return Kernel(
        "onednn", y if post_op else activated(context, y), computes_in_bf16=context.is_bf16
    )


@tuned("matmul")
def matmul(context: KernelContext) -> Kernel | None:
    if not is_compilable(context):
        return None
    left, right = context.operand_types
    if prefers_onednn(context, context.result_types[0].size * left.shape[-1]):
        return Kernel("bf16", call(torch.matmul, *context.operands), computes_in_bf16=True)
    if max(math.prod(kind.shape[:-2]) for kind in (left, right)) > _MOST_MATRICES:
        return None
    builder = KernelBuilder(context)
    x, y, result = builder.operand(0), builder.operand(1), builder.result()
    x, y = x if left.rank > 1 else x[None], y if right.rank > 1 else y[:, None]
    batch = broadcast(x.shape[:-2], y.shape[:-2])
    x, y = x.expand(*batch, -1, -1), y.expand(*batch, -1, -1)
    matrices = result.view(*batch, x.shape[-2], y.shape[-1])
    partitions = matmul_partitions(context.target, context.pool, x, y, matrices)
    return builder.kernel(compiled_name(context), partitions, result)
