"""Holds the helpers that the convolution and linear kernels share."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from perfkit.lab.runtime.expression import Expression, call
from perfkit.lab.runtime.native.formulas import COPY, Formula
from perfkit.lab.runtime.tuned_kernel import Kernel, KernelContext, generic_kernel

_WORTH_A_CALL = 4_000_000


@dataclass(frozen=True)
class LayerOperands:
    x: Expression
    weight: Tensor
    bias: Expression | None
    residual: Expression | None


def layer_operands(context: KernelContext) -> LayerOperands | None:
    """It gives None if the weight is only known at run time, and so cannot be packed."""
    x, weight, *optional = context.operands
    if not isinstance(weight, Tensor):
        return None
    bias, residual = [*optional, None, None][:2]
    # oneDNN reads a weight and a bias as dense, whatever their strides say.
    dense_bias = None if bias is None else call(Tensor.contiguous, bias)
    return LayerOperands(x, weight.contiguous(), dense_bias, residual)


def must_widen(context: KernelContext) -> bool:
    """Without oneDNN's bf16 kernels torch falls, silently, into ones 10 to 100 times slower."""
    return context.is_bf16 and context.bf16_path == "widened"


def in_fp32(
    context: KernelContext, kernel_of: Callable[[KernelContext], Kernel | None]
) -> Kernel | None:
    """Run the fp32 kernel on bf16 values, and round its result."""
    wide = replace(
        context,
        operands=context.widened_operands,
        operand_types=tuple(kind.with_dtype("float32") for kind in context.operand_types),
        result_types=tuple(kind.with_dtype("float32") for kind in context.result_types),
    )
    kernel = kernel_of(wide)
    return kernel and Kernel(f"{kernel.name}, widened", context.rounded_result(kernel.expression))


def activated(context: KernelContext, y: Expression) -> Expression:
    """Apply, as a call of its own, an activation that the kernel could not fuse."""
    if context.attrs["activation"] is None:
        return y
    op, attrs = context.attrs["activation"]
    after = replace(context, op=op, attrs=attrs, operands=(y,), operand_types=context.result_types)
    return generic_kernel(after).expression


def prefers_onednn(context: KernelContext, multiplications: int) -> bool:
    """Only oneDNN drives a matrix unit, which repays the cost of its call on a large layer."""
    return context.is_bf16 and context.target.has_matrix_unit and multiplications > _WORTH_A_CALL


def constant_bias(context: KernelContext) -> Tensor | None:
    """It gives zeros if the layer has no bias, and None if it is only known at run time."""
    if len(context.operands) < 3:
        return torch.zeros(context.operand_types[1].shape[0])
    return context.operands[2] if isinstance(context.operands[2], Tensor) else None


def activation_formula(context: KernelContext) -> Formula:
    activation = context.attrs["activation"]
    return COPY if activation is None else Formula.of(*activation)


def compiled_name(context: KernelContext, *, paired: bool = False) -> str:
    return "compiled, widened" if context.is_bf16 and not paired else "compiled"
