"""Elementwise ops on vectors. Each is named after its op, and takes that op's attributes."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from perfkit.lab.runtime.native.vectors import WORD, Vector

# Adding this to a small float leaves the nearest integer, plus fp32's bias, in the lowest bits.
_ROUNDER = 1.5 * 2**23 + 127
# ln 2 as a sum, whose first term can be multiplied by an exponent without rounding.
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH
# Abramowitz and Stegun, 7.1.26: erfc to within 1.5e-7.
_ERFC_SCALE = 0.3275911
_ERFC_TERMS = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0.0)


@dataclass(frozen=True)
class Formula:
    op: str = "copy"
    attrs: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def of(cls, op: str, attrs: Mapping[str, Any]) -> "Formula":
        return cls(op, tuple(attrs.items()))

    def __call__(self, *operands: Vector) -> Vector:
        return FORMULAS[self.op](*operands, **dict(self.attrs))


COPY = Formula()


def exp(x: Vector) -> Vector:
    """Compute e^x. It is 0 below -87.7 and infinite above 88.4, just inside fp32's range."""
    power, excess = _exp_parts(x)
    return power * (excess + 1)


def _exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """Split e^x into a power of two and a small excess, so that it is power * (1 + excess)."""
    x = x.at_least(-88).at_most(89)
    shifted = x.times_plus(1 / math.log(2), _ROUNDER)
    exponent = shifted - _ROUNDER
    rest = exponent.times_plus(-_LN2_LOW, exponent.times_plus(-_LN2_HIGH, x))
    builder, words = x.writer.builder, ir.VectorType(WORD, x.width)
    bits = builder.shl(builder.bitcast(shifted.value, words), words(23))
    series = _polynomial(rest, [1 / math.factorial(n) for n in range(7, 0, -1)])
    return Vector(x.writer, builder.bitcast(bits, x.value.type)), series * rest


def _polynomial(x: Vector, highest_first: Sequence[float]) -> Vector:
    total = x.like(highest_first[0])
    for coefficient in highest_first[1:]:
        total = total.times_plus(x, coefficient)
    return total


def _sigmoid(x: Vector) -> Vector:
    return x.like(1) / (exp(x * -1) + 1)


def _tanh(x: Vector) -> Vector:
    power, excess = _exp_parts(x.apply("fabs") * -2)
    exp_minus_one = power.times_plus(excess, power - 1)
    return (exp_minus_one / (exp_minus_one + 2)).apply("copysign", x)


def _gelu(x: Vector, *, approximate: bool) -> Vector:
    if approximate:
        return x * _sigmoid(x * (x * x).times_plus(0.044715, 1) * math.sqrt(8 / math.pi))
    t = x.like(1) / x.apply("fabs").times_plus(_ERFC_SCALE / math.sqrt(2), 1)
    tail = _polynomial(t, [term / 2 for term in _ERFC_TERMS]) * exp(x * x * -0.5)
    return x * x.choose("<", 0, tail, x.like(1) - tail)


def _hardsigmoid(x: Vector, *, slope: float = 1 / 6, offset: float = 0.5) -> Vector:
    return x.times_plus(slope, offset).at_least(0).at_most(1)


def _hardswish(x: Vector) -> Vector:
    return x * _hardsigmoid(x)


def _clip(x: Vector, *, min: float | None, max: float | None) -> Vector:
    x = x if min is None else x.at_least(min)
    return x if max is None else x.at_most(max)


def _scale(x: Vector, *, scale: float, bias: float, bias_after_scale: bool) -> Vector:
    return x * scale + bias if bias_after_scale else (x + bias) * scale


def _swish_grad(x: Vector, out_grad: Vector, *, beta: float) -> Vector:
    gate = _sigmoid(x * beta)
    return out_grad * gate * (x * beta).times_plus(x.like(1) - gate, 1)


FORMULAS: dict[str, Callable[..., Vector]] = {
    "copy": lambda x: x,
    "add": Vector.__add__,
    "subtract": Vector.__sub__,
    "multiply": Vector.__mul__,
    "divide": Vector.__truediv__,
    "sqrt": lambda x: x.apply("sqrt"),
    "scale": _scale,
    "clip": _clip,
    "relu": lambda x: x.at_least(0),
    "leaky_relu": lambda x, *, slope: x.choose(">", 0, x, x * slope),
    "sigmoid": _sigmoid,
    "tanh": _tanh,
    "gelu": _gelu,
    "hardsigmoid": _hardsigmoid,
    "hardswish": _hardswish,
    "swish": lambda x, *, beta: x * _sigmoid(x * beta),
    "swish_grad": _swish_grad,
}
