"""Arithmetic, functions, comparisons and logic."""

import math
from functools import partial, reduce

from perfkit.lab.importers.building import compound
from perfkit.lab.importers.building.emitter import Emitter
from perfkit.lab.importers.building.value import Value
from perfkit.lab.importers.from_onnx.registry import onnx_op

_UNARY = {
    name: name.lower()
    for name in (
        *("Abs", "Neg", "Sqrt", "Reciprocal", "Exp", "Expm1", "Log", "Log1p", "Erf"),
        *("Floor", "Ceil", "Round", "Sin", "Cos", "Tan", "Asin", "Acos", "Atan"),
        *("Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh", "Not"),
        *("Relu", "Sigmoid", "HardSwish", "Softplus", "Mish"),
    )
}
_SAME_OPERANDS = _UNARY | {
    "Add": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Div": "divide",
    "Equal": "equal",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
    "And": "and",
    "Or": "or",
    "Xor": "xor",
    "BitwiseAnd": "and",
    "BitwiseOr": "or",
    "BitwiseXor": "xor",
    "BitwiseNot": "not",
    "Where": "where",
    "PRelu": "prelu",
}


def _same_operands(op: str, emit: Emitter, *operands: Value) -> Value:
    return emit(op, *operands)


def _chained(op: str, emit: Emitter, *operands: Value) -> Value:
    return reduce(partial(emit, op), operands)


for op_type, op in _SAME_OPERANDS.items():
    onnx_op(op_type)(partial(_same_operands, op))
for op_type, op in {"Sum": "add", "Max": "maximum", "Min": "minimum"}.items():
    onnx_op(op_type)(partial(_chained, op))
onnx_op("Pow")(compound.power)


@onnx_op("Sign")
def sign(emit: Emitter, x: Value) -> Value:
    """The sign of NaN is NaN here, and 0 in torch."""
    signs = emit("sign", x)
    return emit("where", emit("equal", x, x), signs, x) if "float" in x.dtype else signs


@onnx_op("Mean")
def mean(emit: Emitter, *operands: Value) -> Value:
    return emit("divide", _chained("add", emit, *operands), len(operands))


@onnx_op("Mod")
def mod(emit: Emitter, x: Value, y: Value, *, fmod: int = 0) -> Value:
    return emit("fmod" if fmod else "remainder", x, y)


@onnx_op("Clip")
def clip(emit: Emitter, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    # A clip keeps its bounds as floats, which cannot hold every int64.
    if x.type.is_float and all(not bound or bound.constant is not None for bound in (low, high)):
        least, most = (bound.known("bound").item() if bound else None for bound in (low, high))
        return emit("clip", x, min=least, max=most)
    x = emit("maximum", x, low) if low else x
    return emit("minimum", x, high) if high else x


@onnx_op("IsNaN")
def is_nan(emit: Emitter, x: Value) -> Value:
    return emit("not", emit("equal", x, x))


@onnx_op("IsInf")
def is_inf(emit: Emitter, x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    # Nothing equals NaN.
    below = emit("equal", x, -math.inf if detect_negative else math.nan)
    return emit("or", below, emit("equal", x, math.inf if detect_positive else math.nan))
