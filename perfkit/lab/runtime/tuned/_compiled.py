"""Builds the kernels that run as compiled microkernels."""

from collections.abc import Sequence

from torch import Tensor

from perfkit.lab.runtime.buffers import axis_order
from perfkit.lab.runtime.expression import Call, Expression, Variable, buffer_of
from perfkit.lab.runtime.native.elementwise import MOST_AXES, elementwise_invocation
from perfkit.lab.runtime.native.formulas import COPY, Formula
from perfkit.lab.runtime.native.parallel import ParallelCall, Partitions, partition_count, spans
from perfkit.lab.runtime.tensors import as_nhwc, nhwc_order, torch_dtype
from perfkit.lab.runtime.tuned_kernel import Kernel, KernelContext


def is_compilable(context: KernelContext) -> bool:
    types = context.operand_types + context.result_types
    return all(kind.is_float and kind.rank <= MOST_AXES for kind in types)


def elementwise_partitions(
    context: KernelContext, formula: Formula, result: Tensor, operands: Sequence[Tensor]
) -> Partitions:
    count = partition_count(4 * result.numel() // context.target.lanes)
    long_axes = [axis for axis in axis_order(result) if result.shape[axis] >= count]
    if count == 1 or not long_axes:
        return [[elementwise_invocation(context.target, formula, result, operands)]]
    partitions, axis = [], long_axes[0]
    for span in spans(result.shape[axis], count):
        part, *parts = (
            x.expand(result.shape).narrow(axis, span.start, len(span)) for x in (result, *operands)
        )
        partitions.append([elementwise_invocation(context.target, formula, part, parts)])
    return partitions


class KernelBuilder:
    """This collects one node's calls: the copies that put its operands in place, then its own."""

    def __init__(self, context: KernelContext) -> None:
        self._context = context
        self._calls: list[Expression] = [x for x in context.operands if isinstance(x, Variable)]

    def operand(self, position: int, order: Sequence[int] | None = None) -> Tensor:
        """Give an operand in a fixed buffer. One that has to be copied there gets `order`."""
        x, kind = self._context.operands[position], self._context.operand_types[position]
        if (buffer := buffer_of(x)) is not None:
            return buffer
        buffer = self._context.pool.take(kind.shape, torch_dtype(kind.dtype), order)
        self._calls.append(Call(Tensor.copy_, (buffer, x), {}))
        return buffer

    def dense_operand(self, position: int, order: Sequence[int] | None = None) -> Tensor:
        """Give an operand in a fixed buffer, without gaps, and with its axes in `order`."""
        x = self.operand(position, order)
        if x.permute(tuple(order or range(x.dim()))).is_contiguous():
            return x
        dense = self._context.pool.take(x.shape, x.dtype, order)
        self.run(elementwise_partitions(self._context, COPY, dense, [x]), dense)
        return dense

    def result(self, order: Sequence[int] | None = None) -> Tensor:
        kind = self._context.result_types[0]
        return self._context.pool.take(kind.shape, torch_dtype(kind.dtype), order)

    def image_and_result(self, layout: str) -> tuple[Tensor, Tensor]:
        """Give the image as NHWC and the result as `layout`, both dense and channels-last."""
        order = nhwc_order(layout)
        return as_nhwc(self.dense_operand(0, order), layout), self.result(order)

    def run(self, partitions: Partitions, result: Tensor) -> None:
        self._calls = [
            Call(ParallelCall(self._context.target, partitions, result), tuple(self._calls), {})
        ]

    def kernel(
        self, name: str, partitions: Partitions, result: Tensor, *, paired: bool = False
    ) -> Kernel:
        self.run(partitions, result)
        return Kernel(name, self._calls[0], (result,), computes_in_bf16=paired)
