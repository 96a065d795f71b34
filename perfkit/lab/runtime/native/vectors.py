"""Vectors of fp32 in LLVM's IR. bf16 is widened as it is loaded, and rounded as it is stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from llvmlite import ir

from perfkit.lab.runtime.native.microkernel import MicrokernelWriter, Term

FLOAT, HALF_WORD, WORD = ir.FloatType(), ir.IntType(16), ir.IntType(32)
_QUIET_NAN = 0x7FC0_0000


class _BFloat(ir.Type):  # type: ignore[misc]
    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _BFloat)

    def __hash__(self) -> int:
        return hash(_BFloat)


@dataclass(frozen=True)
class Vector:
    """This is a vector of floats in LLVM IR. LLVM splits one of any width into registers."""

    writer: MicrokernelWriter
    value: Term

    @property
    def width(self) -> int:
        return int(self.value.type.count)

    def __add__(self, other: "Vector | float") -> "Vector":
        return self._new(self.writer.builder.fadd(self.value, self.like(other).value))

    def __sub__(self, other: "Vector | float") -> "Vector":
        return self._new(self.writer.builder.fsub(self.value, self.like(other).value))

    def __mul__(self, other: "Vector | float") -> "Vector":
        return self._new(self.writer.builder.fmul(self.value, self.like(other).value))

    def __truediv__(self, other: "Vector | float") -> "Vector":
        return self._new(self.writer.builder.fdiv(self.value, self.like(other).value))

    def like(self, other: "Vector | float") -> "Vector":
        return other if isinstance(other, Vector) else constant(self.writer, other, self.width)

    def times_plus(self, factor: "Vector | float", term: "Vector | float") -> "Vector":
        return self.apply("fmuladd", self.like(factor), self.like(term))

    def apply(self, intrinsic: str, *others: "Vector") -> "Vector":
        operands = [vector.value for vector in (self, *others)]
        name = f"llvm.{intrinsic}.v{self.width}f32"
        return self._new(self.writer.intrinsic(name, self.value.type, *operands))

    def choose(
        self, relation: str, bound: "Vector | float", then: "Vector | float", otherwise: "Vector"
    ) -> "Vector":
        """Take `then` in the lanes where the relation holds. It never holds for a NaN."""
        builder = self.writer.builder
        holds = builder.fcmp_ordered(relation, self.value, self.like(bound).value)
        return self._new(builder.select(holds, self.like(then).value, otherwise.value))

    def at_least(self, bound: "Vector | float") -> "Vector":
        """Raise each lane to `bound`, but keep a NaN."""
        return self.choose("<", bound, bound, self)

    def at_most(self, bound: "Vector | float") -> "Vector":
        return self.choose(">", bound, bound, self)

    def lanes(self, picked: Sequence[int], then: "Vector | None" = None) -> "Vector":
        """Pick lanes by number. Those of `then` are numbered after this vector's."""
        mask = ir.VectorType(WORD, len(picked))(list(picked))
        return self._new(self.writer.builder.shuffle_vector(self.value, (then or self).value, mask))

    def plus_pairs(self, first: Term, second: Term) -> "Vector":
        """Add to each lane the dot product of two pairs of bf16, each held in a word."""
        pairs = ir.VectorType(_BFloat(), 2 * self.width)
        operands = [self.writer.builder.bitcast(words, pairs) for words in (first, second)]
        name = "llvm.x86.avx512bf16.dpbf16ps.512"
        return self._new(self.writer.intrinsic(name, self.value.type, self.value, *operands))

    def store(self, address: Term, dtype: torch.dtype) -> None:
        self.writer.store(self.value if dtype == torch.float32 else self._rounded(), address)

    def _rounded(self) -> Term:
        """Round to the nearest bf16, and to the even one in a tie."""
        builder, words = self.writer.builder, ir.VectorType(WORD, self.width)
        if self.writer.target.rounds_bf16 and self.width % 4 == 0:
            return builder.fptrunc(self.value, ir.VectorType(_BFloat(), self.width))
        bits = builder.bitcast(self.value, words)
        is_odd = builder.and_(builder.lshr(bits, words(16)), words(1))
        nearest = builder.add(builder.add(bits, words(0x7FFF)), is_odd)
        is_nan = builder.fcmp_unordered("uno", self.value, self.value)
        upper = builder.lshr(builder.select(is_nan, words(_QUIET_NAN), nearest), words(16))
        return builder.trunc(upper, ir.VectorType(HALF_WORD, self.width))

    def _new(self, value: Term) -> "Vector":
        return Vector(self.writer, value)


def constant(writer: MicrokernelWriter, number: float, width: int) -> Vector:
    with np.errstate(over="ignore"):
        return Vector(writer, splat(writer, FLOAT(float(np.float32(number))), width))


def splat(writer: MicrokernelWriter, scalar: Term, width: int) -> Term:
    single = writer.builder.insert_element(_undefined(scalar.type, 1), scalar, WORD(0))
    return writer.builder.shuffle_vector(single, single, ir.VectorType(WORD, width)(None))


def load(writer: MicrokernelWriter, address: Term, dtype: torch.dtype, width: int) -> Vector:
    return _widened(writer, writer.load(ir.VectorType(_element(dtype), width), address))


def gather(
    writer: MicrokernelWriter, address: Term, stride: Term, dtype: torch.dtype, width: int
) -> Vector:
    elements = _undefined(_element(dtype), width)
    for lane in range(width):
        element = writer.load(_element(dtype), writer.offset(address, (lane, stride)))
        elements = writer.builder.insert_element(elements, element, WORD(lane))
    return _widened(writer, elements)


def _widened(writer: MicrokernelWriter, elements: Term) -> Vector:
    if elements.type.element == FLOAT:
        return Vector(writer, elements)
    width, builder = elements.type.count, writer.builder
    words = ir.VectorType(WORD, width)
    upper_halves = builder.shl(builder.zext(elements, words), words(16))
    return Vector(writer, builder.bitcast(upper_halves, ir.VectorType(FLOAT, width)))


def _element(dtype: torch.dtype) -> Any:
    return FLOAT if dtype == torch.float32 else HALF_WORD


def _undefined(element: Any, width: int) -> Term:
    return ir.VectorType(element, width)(ir.Undefined)
