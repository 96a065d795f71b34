"""Linear layers on packed weights, fused with their residual or activation; and matmul."""

import math

import torch
from torch import Tensor

from perfkit.lab.ir.inference import broadcast
from perfkit.lab.runtime import onednn
from perfkit.lab.runtime.expression import call
from perfkit.lab.runtime.native.layer import Layer, as_column, dense_shares, is_paired
from perfkit.lab.runtime.native.matmul import matmul_shares
from perfkit.lab.runtime.tuned._compiled import Plan, is_compilable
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
from perfkit.lab.runtime.tuned_kernel import Kernel, Site, tuned

# Each matrix of a batch has tasks of its own, which take time to build.
_MOST_MATRICES = 128


@tuned("linear")
def linear(site: Site) -> Kernel | None:
    return _compiled_linear(site) or linear_by_onednn(site)


def _compiled_linear(site: Site) -> Kernel | None:
    weight, bias = site.operands[1], constant_bias(site)
    if not isinstance(weight, Tensor) or bias is None or not is_compilable(site):
        return None
    if prefers_onednn(site, site.result_types[0].size * weight.shape[1]):
        return None
    plan = Plan(site)
    x = as_column(plan.dense_operand(0))
    residual = as_column(plan.dense_operand(3)) if len(site.operands) > 3 else None
    result = plan.result()
    activation = activation_formula(site)
    layer = Layer(x, weight[:, None, None], bias, as_column(result), residual, activation)
    paired, shares = is_paired(site.target, x), dense_shares(site.target, site.buffers, layer)
    return plan.kernel(compiled_name(site, paired=paired), shares, result, paired=paired)


def linear_by_onednn(site: Site) -> Kernel | None:
    ops, operands, kind = onednn.ops(), layer_operands(site), site.operand_types[0]
    if ops is None or operands is None or kind.rank < 2:
        return None
    if must_widen(site):
        return in_fp32(site, linear_by_onednn)
    x, bias = operands.x, operands.bias
    packed = ops.pack_linear(operands.weight, kind.size // kind.shape[-1])
    if operands.residual is not None:
        y = call(ops.linear_add, x, call(Tensor.contiguous, operands.residual), packed, bias, "add")
        return Kernel("onednn", activated(site, y), computes_in_bf16=site.is_bf16)
    post_op = onednn.post_op(site.attrs["activation"])
    y = call(ops.linear, x, packed, bias, *(post_op or onednn.NO_POST_OP))
    return Kernel("onednn", y if post_op else activated(site, y), computes_in_bf16=site.is_bf16)


@tuned("matmul")
def matmul(site: Site) -> Kernel | None:
    if not is_compilable(site):
        return None
    left, right = site.operand_types
    if prefers_onednn(site, site.result_types[0].size * left.shape[-1]):
        return Kernel("bf16", call(torch.matmul, *site.operands), computes_in_bf16=True)
    if max(math.prod(kind.shape[:-2]) for kind in (left, right)) > _MOST_MATRICES:
        return None
    plan = Plan(site)
    x, y, result = plan.operand(0), plan.operand(1), plan.result()
    x, y = x if left.rank > 1 else x[None], y if right.rank > 1 else y[:, None]
    batch = broadcast(x.shape[:-2], y.shape[:-2])
    x, y = x.expand(*batch, -1, -1), y.expand(*batch, -1, -1)
    matrices = result.view(*batch, x.shape[-2], y.shape[-1])
    shares = matmul_shares(site.target, site.buffers, x, y, matrices)
    return plan.kernel(compiled_name(site), shares, result)
