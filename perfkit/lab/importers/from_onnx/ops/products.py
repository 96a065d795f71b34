"""Matrix products."""

from perfkit.lab.importers.building.emitter import Emitter
from perfkit.lab.importers.building.value import Value
from perfkit.lab.importers.from_onnx.registry import onnx_op
from perfkit.lab.ir.spec import require


@onnx_op("MatMul")
def mat_mul(emit: Emitter, a: Value, b: Value) -> Value:
    return emit("matmul", a, b)


@onnx_op("Gemm")
def gemm(
    emit: Emitter,
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    require(a.type.is_float or alpha == beta == 1, "alpha and beta on integers are not supported")
    a = emit.swap_axes(a, -1, -2) if transA else a
    c = emit.times(c, beta) if c and beta else None
    if b.constant is not None and b.type.is_float:
        weight = b if transB else emit.swap_axes(b, -1, -2)
        if alpha == 1 and c and c.shape == weight.shape[:1]:
            return emit("linear", a, weight, c)
        product = emit("linear", a, weight)
    else:
        product = emit("matmul", a, emit.swap_axes(b, -1, -2) if transB else b)
    product = emit.times(product, alpha)
    return emit("add", product, c) if c else product


@onnx_op("Einsum")
def einsum(emit: Emitter, *operands: Value, equation: str) -> Value:
    return emit("einsum", *operands, equation=equation.replace(" ", ""))
