"""Softmax, its gradient and layer norm."""

import math

import torch
from torch import Tensor

from perfkit.lab.runtime.expression import call
from perfkit.lab.runtime.native.microkernel import Microkernel
from perfkit.lab.runtime.native.parallel import Partitions, partition_count, spans
from perfkit.lab.runtime.native.rows import LONGEST_ROW, layer_norm_microkernel, softmax_microkernel
from perfkit.lab.runtime.tuned._compiled import KernelBuilder, is_compilable
from perfkit.lab.runtime.tuned_kernel import Kernel, KernelContext, tuned

_INSTRUCTIONS_PER_VECTOR = 16


@tuned("softmax")
def softmax(context: KernelContext) -> Kernel:
    (kind,), axis = context.operand_types, context.attrs["axis"]
    if not (is_compilable(context) and kind.rank and kind.shape[axis] <= LONGEST_ROW):
        return Kernel("tuned", call(torch.softmax, context.operands[0], axis))
    builder, axis = KernelBuilder(context), axis % kind.rank
    order = [*range(axis), *range(axis + 1, kind.rank), axis]
    x, result = builder.dense_operand(0, order), builder.result(order)
    microkernel = softmax_microkernel(context.target, x.dtype, kind.shape[axis])
    partitions = _row_partitions(
        context, microkernel, kind.shape[axis], x.permute(order), result.permute(order)
    )
    return builder.kernel("compiled", partitions, result)


@tuned("softmax_grad")
def softmax_grad(context: KernelContext) -> Kernel:
    out, out_grad = context.operands
    dtype = torch.bfloat16 if context.is_bf16 else torch.float32
    backward = torch.ops.aten._softmax_backward_data.default
    return Kernel("tuned", call(backward, out_grad, out, context.attrs["axis"], dtype))


@tuned("layer_norm")
def layer_norm(context: KernelContext) -> Kernel | None:
    length = math.prod(context.operand_types[0].shape[context.attrs["axis"] :])
    if not is_compilable(context) or length > LONGEST_ROW:
        return None
    builder = KernelBuilder(context)
    x, *given = (builder.dense_operand(position) for position in range(len(context.operands)))
    neutral = [torch.ones(length, dtype=x.dtype), torch.zeros(length, dtype=x.dtype)]
    (weight, bias), result = given + neutral[len(given) :], builder.result()
    microkernel = layer_norm_microkernel(context.target, x.dtype, length, context.attrs["epsilon"])
    partitions = _row_partitions(context, microkernel, length, x, result, weight=weight, bias=bias)
    return builder.kernel("compiled", partitions, result)


def _row_partitions(
    context: KernelContext,
    microkernel: Microkernel,
    length: int,
    x: Tensor,
    result: Tensor,
    **others: Tensor,
) -> Partitions:
    x, result = x.view(-1, length), result.view(-1, length)
    count = partition_count(_INSTRUCTIONS_PER_VECTOR * x.numel() // context.target.lanes)
    return [
        [
            microkernel.invocation(
                source=x[span.start], result=result[span.start], rows=len(span), **others
            )
        ]
        for span in spans(len(x), count)
    ]
