"""Linear layers on packed weights, fused with their residual or activation; and matmul."""

import torch
from torch import Tensor

from perfkit.runtime import onednn
from perfkit.runtime.expression import call
from perfkit.runtime.tuned._layers import activated, in_fp32, layer_operands, must_widen
from perfkit.runtime.tuned_kernel import Kernel, Site, tuned


@tuned("linear")
def linear(site: Site) -> Kernel | None:
    ops, operands, kind = onednn.ops(), layer_operands(site), site.operand_types[0]
    if ops is None or operands is None or kind.rank < 2:
        return None
    if must_widen(site):
        return in_fp32(site)
    x, bias = operands.x, operands.bias
    packed = ops.pack_linear(operands.weight, kind.size // kind.shape[-1])
    if operands.residual is not None:
        y = call(ops.linear_add, x, call(Tensor.contiguous, operands.residual), packed, bias, "add")
        return Kernel("onednn", activated(site, y))
    post_op = onednn.post_op(site.attrs["activation"])
    y = call(ops.linear, x, packed, bias, *(post_op or onednn.NO_POST_OP))
    return Kernel("onednn", y if post_op else activated(site, y))


@tuned("matmul")
def matmul(site: Site) -> Kernel | None:
    if site.is_bf16 and not must_widen(site):
        return Kernel("bf16", call(torch.matmul, *site.operands))
    return None
