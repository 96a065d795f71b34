"""Softmax, its gradient and layer norm."""

import math

import torch
from torch import Tensor

from perfkit.lab.runtime.expression import call
from perfkit.lab.runtime.native.job import Shares, share_count, spans
from perfkit.lab.runtime.native.routine import Routine
from perfkit.lab.runtime.native.rows import LONGEST_ROW, layer_norm_routine, softmax_routine
from perfkit.lab.runtime.tuned._compiled import Plan, is_compilable
from perfkit.lab.runtime.tuned_kernel import Kernel, Site, tuned

_INSTRUCTIONS_PER_VECTOR = 16


@tuned("softmax")
def softmax(site: Site) -> Kernel:
    (kind,), axis = site.operand_types, site.attrs["axis"]
    if not (is_compilable(site) and kind.rank and kind.shape[axis] <= LONGEST_ROW):
        return Kernel("tuned", call(torch.softmax, site.operands[0], axis))
    plan, axis = Plan(site), axis % kind.rank
    order = [*range(axis), *range(axis + 1, kind.rank), axis]
    x, result = plan.dense_operand(0, order), plan.result(order)
    routine = softmax_routine(site.target, x.dtype, kind.shape[axis])
    shares = _row_shares(site, routine, kind.shape[axis], x.permute(order), result.permute(order))
    return plan.kernel("compiled", shares, result)


@tuned("softmax_grad")
def softmax_grad(site: Site) -> Kernel:
    out, out_grad = site.operands
    dtype = torch.bfloat16 if site.is_bf16 else torch.float32
    backward = torch.ops.aten._softmax_backward_data.default
    return Kernel("tuned", call(backward, out_grad, out, site.attrs["axis"], dtype))


@tuned("layer_norm")
def layer_norm(site: Site) -> Kernel | None:
    length = math.prod(site.operand_types[0].shape[site.attrs["axis"] :])
    if not is_compilable(site) or length > LONGEST_ROW:
        return None
    plan = Plan(site)
    x, *given = (plan.dense_operand(position) for position in range(len(site.operands)))
    neutral = [torch.ones(length, dtype=x.dtype), torch.zeros(length, dtype=x.dtype)]
    (weight, bias), result = given + neutral[len(given) :], plan.result()
    routine = layer_norm_routine(site.target, x.dtype, length, site.attrs["epsilon"])
    shares = _row_shares(site, routine, length, x, result, weight=weight, bias=bias)
    return plan.kernel("compiled", shares, result)


def _row_shares(
    site: Site, routine: Routine, length: int, x: Tensor, result: Tensor, **others: Tensor
) -> Shares:
    x, result = x.view(-1, length), result.view(-1, length)
    count = share_count(_INSTRUCTIONS_PER_VECTOR * x.numel() // site.target.lanes)
    return [
        [routine.task(source=x[span.start], result=result[span.start], rows=len(span), **others)]
        for span in spans(len(x), count)
    ]
