"""The types in which data passes to an engine and back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = Mapping[str, Array]
Shape = tuple[int, ...]
Shapes = Mapping[str, Shape]
# Each is a size, or the name of a dimension that is left open.
Dimensions = tuple[int | str, ...]
UNNAMED = "?"
MAX_TENSOR_BYTES = 4 * 2**30


@dataclass(frozen=True)
class InputType:
    """`dimensions` is None where the model does not even declare a rank. `dtype` is numpy's."""

    dimensions: Dimensions | None
    dtype: str

    def admits(self, shape: Shape) -> bool:
        if self.dimensions is None:
            return True
        return len(shape) == len(self.dimensions) and all(
            isinstance(wanted, str) or wanted == size
            for wanted, size in zip(self.dimensions, shape, strict=True)
        )

    def __str__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.dimensions or ()))}]"
