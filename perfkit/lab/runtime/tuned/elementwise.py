"""Arithmetic, activations and conversions, each as one compiled pass over memory."""

from torch import Tensor

from perfkit.lab.runtime.buffers import axis_order
from perfkit.lab.runtime.expression import home_of
from perfkit.lab.runtime.native.formulas import COPY, FORMULAS, Formula
from perfkit.lab.runtime.plain_kernel import plain_kernel
from perfkit.lab.runtime.tuned._compiled import Plan, elementwise_shares, is_compilable
from perfkit.lab.runtime.tuned_kernel import Kernel, Site, tuned


@tuned(*FORMULAS.keys() - {COPY.op}, "quantize", "dequantize")
def elementwise(site: Site) -> Kernel | None:
    # Where torch left an operand, its own single pass beats a copy and then ours.
    leave_to_torch = plain_kernel(site.op).takes_bf16 and any(
        home_of(x) is None for x in site.operands
    )
    if leave_to_torch or not is_compilable(site):
        return None
    plan = Plan(site)
    operands = [plan.operand(position) for position in range(len(site.operands))]
    largest = max(operands, key=Tensor.numel)
    result = plan.result(
        axis_order(largest) if largest.shape == site.result_types[0].shape else None
    )
    formula = Formula.of(site.op, site.attrs) if site.op in FORMULAS else COPY
    return plan.kernel("compiled", elementwise_shares(site, formula, result, operands), result)
