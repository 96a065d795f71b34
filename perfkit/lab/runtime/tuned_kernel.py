"""Tuned kernels: each looks at one node while the program is built, and says what to call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from perfkit.cpu import Bf16Path
from perfkit.lab.ir.spec import import_all
from perfkit.lab.ir.tensor_type import TensorType
from perfkit.lab.runtime.buffers import BufferPool
from perfkit.lab.runtime.expression import Expression, call, rounded, widened
from perfkit.lab.runtime.native.target import Target, target_for
from perfkit.lab.runtime.plain_kernel import plain_kernel


@dataclass(frozen=True)
class KernelContext:
    """This tells a kernel about the op to lower. An operand that is a Tensor is a constant."""

    op: str
    attrs: Mapping[str, Any]
    operands: tuple[Expression, ...]
    operand_types: tuple[TensorType, ...]
    result_types: tuple[TensorType, ...]
    precision: str
    bf16_path: Bf16Path
    pool: BufferPool

    @property
    def target(self) -> Target:
        return target_for(self.bf16_path)

    @property
    def is_bf16(self) -> bool:
        return any(kind.dtype == "bfloat16" for kind in self.operand_types)

    @property
    def widened_operands(self) -> tuple[Expression, ...]:
        pairs = zip(self.operands, self.operand_types, strict=True)
        return tuple(widened(x) if kind.dtype == "bfloat16" else x for x, kind in pairs)

    def rounded_result(self, result: Expression) -> Expression:
        """Convert a result computed from `widened_operands` to the dtype that the graph expects."""
        to_round = tuple(kind.dtype == "bfloat16" for kind in self.result_types)
        if not any(to_round):
            return result
        return rounded(result) if len(to_round) == 1 else call(_round_some, result, to_round)


@dataclass(frozen=True)
class Kernel:
    """A kernel is the calls that run one node. `buffers` hold results whose addresses are fixed."""

    name: str
    expression: Expression
    buffers: tuple[Tensor, ...] = ()
    computes_in_bf16: bool = False
    """Whether it is a bf16 primitive or uses the bf16 dot product, and so does not widen."""


# Returns None for a case that it does not cover, which then runs by the plain kernel.
TunedKernel = Callable[[KernelContext], Kernel | None]
KernelChoice = Callable[[KernelContext], Kernel]

_KERNELS: dict[str, TunedKernel] = {}


def tuned(*ops: str) -> Callable[[TunedKernel], TunedKernel]:
    def declare(kernel: TunedKernel) -> TunedKernel:
        for op in ops:
            if op in _KERNELS:
                raise ValueError(f"the op {op} has two tuned kernels")
            _KERNELS[op] = kernel
        return kernel

    return declare


def choose_kernel(context: KernelContext, kernels: Mapping[str, TunedKernel] = _KERNELS) -> Kernel:
    import_all("perfkit.lab.runtime.tuned")
    if all(isinstance(operand, Tensor) for operand in context.operands):
        return Kernel("constant", generic_kernel(context).expression)
    types = context.operand_types + context.result_types
    usual = all(kind.size and kind.dtype in ("float32", "bfloat16", "int64") for kind in types)
    kernel = kernels[context.op](context) if usual and context.op in kernels else None
    return kernel or generic_kernel(context)


def generic_kernel(context: KernelContext) -> Kernel:
    kernel = plain_kernel(context.op)
    if kernel.takes_bf16 or not context.is_bf16:
        return Kernel("generic", call(kernel.function, *context.operands, **context.attrs))
    in_fp32 = call(kernel.function, *context.widened_operands, **context.attrs)
    return Kernel("generic, widened", context.rounded_result(in_fp32))


def _round_some(results: tuple[Tensor, ...], to_round: tuple[bool, ...]) -> list[Tensor]:
    pairs = zip(results, to_round, strict=True)
    return [result.to(torch.bfloat16) if wanted else result for result, wanted in pairs]
