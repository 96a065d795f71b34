"""The shape and element type of a value."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

DType = Literal[
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "bfloat16",
    "float16",
    "float32",
    "float64",
    "complex64",
    "complex128",
]
DTYPES: tuple[DType, ...] = get_args(DType)
Shape = tuple[int, ...]
Shapes = Mapping[str, Shape]


@dataclass(frozen=True, slots=True)
class TensorType:
    shape: Shape
    dtype: DType = "float32"

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        bits = 8 if self.dtype == "bool" else int("".join(filter(str.isdigit, self.dtype)))
        return self.size * bits // 8

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype

    @property
    def is_integer(self) -> bool:
        return "int" in self.dtype

    @property
    def is_complex(self) -> bool:
        return "complex" in self.dtype

    @property
    def array_dtype(self) -> str:
        """Return the numpy dtype that holds such values, since numpy has no bfloat16."""
        return "float32" if self.dtype == "bfloat16" else self.dtype

    def with_shape(self, shape: Shape) -> "TensorType":
        return TensorType(shape, self.dtype)

    def with_dtype(self, dtype: DType) -> "TensorType":
        return TensorType(self.shape, dtype)

    def __str__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"
