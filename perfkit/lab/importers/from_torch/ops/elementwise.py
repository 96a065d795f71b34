"""Arithmetic, functions and activations. torch promotes mixed dtypes; our ops take one."""

from functools import partial

from perfkit.lab.importers.building import compound
from perfkit.lab.importers.building.emitter import Emitter
from perfkit.lab.importers.building.value import Value
from perfkit.lab.importers.from_torch.registry import AtenEmitter, aten_op
from perfkit.lab.ir.spec import require

_UNARY = {
    name: name
    for name in (
        *("abs", "neg", "sqrt", "rsqrt", "reciprocal", "exp", "log", "erf", "sin", "cos"),
        *("relu", "sigmoid", "tanh", "hardswish", "hardsigmoid", "mish"),
    )
} | {"silu": "swish"}
_BINARY = {
    "mul.Tensor": "multiply",
    "mul.Scalar": "multiply",
    "div.Tensor": "divide",
    "div.Scalar": "divide",
    "maximum": "maximum",
    "minimum": "minimum",
}
_WITH_ALPHA = {
    "add.Tensor": "add",
    "add.Scalar": "add",
    "sub.Tensor": "subtract",
    "sub.Scalar": "subtract",
}


def _promoted(emit: AtenEmitter, operand: Value | float) -> Value:
    if isinstance(operand, Value):
        require(emit.result.is_complex or not operand.type.is_complex, "it takes a modulus")
        return emit.cast(operand, emit.result.dtype)
    # torch keeps a number wider than a narrow dtype would, or lets it wrap round.
    require(
        emit.result.dtype not in ("float16", "bfloat16", "uint8", "int8"), "its dtype is narrow"
    )
    return emit.constant(operand, emit.result.dtype)


def _elementwise(op: str, emit: AtenEmitter, *operands: Value | float) -> Value:
    return emit(op, *(_promoted(emit, operand) for operand in operands))


def _with_alpha(
    op: str, emit: AtenEmitter, x: Value | float, y: Value | float, alpha: float
) -> Value:
    return _elementwise(op, emit, x, emit.times(_promoted(emit, y), alpha))


for overload, op in (_UNARY | _BINARY).items():
    aten_op(overload)(partial(_elementwise, op))
for overload, op in _WITH_ALPHA.items():
    aten_op(overload)(partial(_with_alpha, op))


@aten_op("rsub.Tensor", "rsub.Scalar")
def rsub(emit: AtenEmitter, x: Value, y: Value | float, alpha: float) -> Value:
    return _with_alpha("subtract", emit, y, x, alpha)


@aten_op("pow.Tensor_Scalar", "pow.Tensor_Tensor")
def power(emit: AtenEmitter, x: Value, exponent: Value | float) -> Value:
    return compound.power(emit, _promoted(emit, x), _promoted(emit, exponent))


@aten_op("where.self", "where.ScalarOther", "where.ScalarSelf", "where.Scalar")
def where(emit: AtenEmitter, condition: Value, x: Value | float, y: Value | float) -> Value:
    return emit("where", condition, _promoted(emit, x), _promoted(emit, y))


@aten_op("masked_fill.Scalar", "masked_fill.Tensor")
def masked_fill(emit: AtenEmitter, x: Value, mask: Value, fill: Value | float) -> Value:
    return where(emit, mask, fill, x)


@aten_op("clamp", "hardtanh", "clamp_min")
def clamp(emit: AtenEmitter, x: Value, low: float | None, high: float | None = None) -> Value:
    require(emit.result.is_float, "a clip keeps its bounds as floats")
    return emit("clip", _promoted(emit, x), min=low, max=high)


@aten_op("relu6")
def relu6(emit: AtenEmitter, x: Value) -> Value:
    return clamp(emit, x, 0, 6)


@aten_op("leaky_relu")
def leaky_relu(emit: Emitter, x: Value, slope: float) -> Value:
    return emit("leaky_relu", x, slope=slope)


@aten_op("gelu")
def gelu(emit: Emitter, x: Value, approximate: str) -> Value:
    return emit("gelu", x, approximate=approximate == "tanh")


@aten_op("elu")
def elu(emit: Emitter, x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    require(scale == input_scale == 1, "it is scaled")
    return emit("elu", x, alpha=alpha)


@aten_op("prelu")
def prelu(emit: Emitter, x: Value, slope: Value) -> Value:
    return emit("prelu", x, emit.reshape(slope, (slope.type.size, *[1] * (x.rank - 2))))
