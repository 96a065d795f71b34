"""Linear layers, matrix products and attention."""

from collections.abc import Sequence
from typing import Any

from perfkit.lab.importers.building.emitter import Emitter
from perfkit.lab.importers.building.value import Value
from perfkit.lab.importers.from_torch.registry import aten_op
from perfkit.lab.ir.spec import require


@aten_op("linear")
def linear(emit: Emitter, x: Value, weight: Value, bias: Value | None) -> Value:
    return emit("linear", x, weight, bias)


@aten_op("matmul", "mm", "bmm")
def matmul(emit: Emitter, x: Value, y: Value) -> Value:
    return emit("matmul", x, y)


@aten_op("addmm", "baddbmm")
def addmm(emit: Emitter, bias: Value, x: Value, y: Value, beta: float, alpha: float) -> Value:
    product = emit.times(emit("matmul", x, y), alpha)
    return emit("add", product, emit.times(bias, beta)) if beta else product


@aten_op("einsum")
def einsum(emit: Emitter, equation: str, operands: Sequence[Value], path: Any) -> Value:
    return emit("einsum", *operands, equation=equation.replace(" ", ""))


@aten_op("scaled_dot_product_attention")
def attention(
    emit: Emitter,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    dropout: float,
    is_causal: bool,
    scale: float | None,
    shares_heads: bool,
) -> Value:
    require(not dropout and not shares_heads, "it drops scores, or shares heads")
    return emit("attention", query, key, value, mask, is_causal=is_causal, scale=scale)
