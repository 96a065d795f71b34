"""Adds the nodes that stand for one op of the source model."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from perfkit.lab.importers.building.builder import FoldingBuilder
from perfkit.lab.importers.building.value import Value
from perfkit.lab.ir.inference import checked_axis
from perfkit.lab.ir.tensor_type import DType

Operand = Value | float | None


class Emitter:
    """An emitter adds the IR nodes of one imported op, and names each of them `NAME.op`."""

    def __init__(self, builder: FoldingBuilder, name: str) -> None:
        self._builder = builder
        self._name = name

    def __call__(self, op: str, /, *operands: Operand, **attrs: Any) -> Value:
        (result,) = self.several(op, *operands, **attrs)
        return result

    def several(self, op: str, /, *operands: Operand, **attrs: Any) -> list[Value]:
        """Add an op of several results. None is skipped; a number takes the last tensor's dtype."""
        dtypes = [operand.dtype for operand in operands if isinstance(operand, Value)]
        inputs = [
            operand if isinstance(operand, Value) else self.constant(operand, dtypes[-1])
            for operand in operands
            if operand is not None
        ]
        return self._builder.emit(op, f"{self._name}.{op}", inputs, attrs)

    def constant(self, values: ArrayLike, dtype: DType | None = None) -> Value:
        return self._builder.constant(f"{self._name}.constant", values, dtype)

    def cast(self, x: Value, dtype: DType) -> Value:
        return x if x.dtype == dtype else self("cast", x, dtype=dtype)

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        return x if x.shape == tuple(shape) else self("reshape", x, shape=shape)

    def expand(self, x: Value, shape: Sequence[int]) -> Value:
        return x if x.shape == tuple(shape) else self("expand", x, shape=shape)

    def times(self, x: Value, factor: float) -> Value:
        return x if factor == 1 else self("multiply", x, factor)

    def swap_axes(self, x: Value, first: int, second: int) -> Value:
        perm = list(range(x.rank))
        perm[first], perm[second] = perm[second], perm[first]
        return self("transpose", x, perm=perm)

    def narrow(self, x: Value, axis: int, start: int, end: int) -> Value:
        if (start, end) == (0, x.shape[axis]):
            return x
        return self("slice", x, axes=[axis], starts=[start], ends=[end])

    def flip(self, x: Value, axis: int) -> Value:
        size = x.shape[checked_axis(axis, x.rank)]
        return self("slice", x, axes=[axis], starts=[-1], ends=[-size - 1], steps=[-1])
