"""Tuned kernels: each looks at one node while the program is built, and says what to call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from perfkit.cpu import Bf16Path
from perfkit.lab.ir.discovery import import_all
from perfkit.lab.ir.tensor_type import TensorType
from perfkit.lab.runtime.buffers import Buffers
from perfkit.lab.runtime.expression import Expression, call, rounded, widened
from perfkit.lab.runtime.native.target import Target, target_for
from perfkit.lab.runtime.plain_kernel import plain_kernel


@dataclass(frozen=True)
class Site:
    """One op to lower. An operand that is a Tensor is a constant."""

    op: str
    attrs: Mapping[str, Any]
    operands: tuple[Expression, ...]
    operand_types: tuple[TensorType, ...]
    result_types: tuple[TensorType, ...]
    precision: str
    bf16_path: Bf16Path
    buffers: Buffers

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
        """A result computed from `widened_operands`, in the dtype that the graph expects."""
        to_round = tuple(kind.dtype == "bfloat16" for kind in self.result_types)
        if not any(to_round):
            return result
        return rounded(result) if len(to_round) == 1 else call(_round_some, result, to_round)


@dataclass(frozen=True)
class Kernel:
    """`homes` are the tensors in which the expression leaves its results, if they are fixed."""

    name: str
    expression: Expression
    homes: tuple[Tensor, ...] = ()
    computes_in_bf16: bool = False
    """Whether it is a bf16 primitive or uses the bf16 dot product, and so does not widen."""


# Returns None for a case that it does not cover, which then runs by the plain kernel.
TunedKernel = Callable[[Site], Kernel | None]
KernelChoice = Callable[[Site], Kernel]

_KERNELS: dict[str, TunedKernel] = {}


def tuned(*ops: str) -> Callable[[TunedKernel], TunedKernel]:
    def declare(kernel: TunedKernel) -> TunedKernel:
        for op in ops:
            if op in _KERNELS:
                raise ValueError(f"the op {op} has two tuned kernels")
            _KERNELS[op] = kernel
        return kernel

    return declare


def choose_kernel(site: Site, kernels: Mapping[str, TunedKernel] = _KERNELS) -> Kernel:
    import_all("perfkit.lab.runtime.tuned")
    if all(isinstance(operand, Tensor) for operand in site.operands):
        return Kernel("constant", generic_kernel(site).expression)
    types = site.operand_types + site.result_types
    usual = all(kind.size and kind.dtype in ("float32", "bfloat16", "int64") for kind in types)
    kernel = kernels[site.op](site) if usual and site.op in kernels else None
    return kernel or generic_kernel(site)


def generic_kernel(site: Site) -> Kernel:
    kernel = plain_kernel(site.op)
    if kernel.takes_bf16 or not site.is_bf16:
        return Kernel("generic", call(kernel.function, *site.operands, **site.attrs))
    in_fp32 = call(kernel.function, *site.widened_operands, **site.attrs)
    return Kernel("generic, widened", site.rounded_result(in_fp32))


def _round_some(results: tuple[Tensor, ...], to_round: tuple[bool, ...]) -> list[Tensor]:
    pairs = zip(results, to_round, strict=True)
    return [result.to(torch.bfloat16) if wanted else result for result, wanted in pairs]
