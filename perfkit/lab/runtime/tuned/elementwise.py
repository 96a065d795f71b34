"""Arithmetic, activations and conversions, each as one compiled pass over memory."""

from torch import Tensor

from perfkit.lab.runtime.buffers import axis_order
from perfkit.lab.runtime.expression import buffer_of
from perfkit.lab.runtime.native.formulas import COPY, FORMULAS, Formula
from perfkit.lab.runtime.plain_kernel import plain_kernel
from perfkit.lab.runtime.tuned._compiled import KernelBuilder, elementwise_partitions, is_compilable
from perfkit.lab.runtime.tuned_kernel import Kernel, KernelContext, tuned


@tuned(*FORMULAS.keys() - {COPY.op}, "quantize", "dequantize")
def elementwise(context: KernelContext) -> Kernel | None:
    # Where torch left an operand, its own single pass beats a copy and then ours.
    leave_to_torch = plain_kernel(context.op).takes_bf16 and any(
        buffer_of(x) is None for x in context.operands
    )
    if leave_to_torch or not is_compilable(context):
        return None
    builder = KernelBuilder(context)
    operands = [builder.operand(position) for position in range(len(context.operands))]
    largest = max(operands, key=Tensor.numel)
    result = builder.result(
        axis_order(largest) if largest.shape == context.result_types[0].shape else None
    )
    formula = Formula.of(context.op, context.attrs) if context.op in FORMULAS else COPY
    return builder.kernel(
        "compiled", elementwise_partitions(context, formula, result, operands), result
    )
