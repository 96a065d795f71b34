"""A tensor of the graph that is being built."""

from dataclasses import dataclass
from typing import Any

from perfkit.lab.ir.graph import Array
from perfkit.lab.ir.spec import InvalidOp
from perfkit.lab.ir.tensor_type import DType, Shape, TensorType


@dataclass(frozen=True, eq=False)
class Value:
    """A value is a tensor of the imported graph. `constant` holds it if no input affects it."""

    name: str
    type: TensorType
    constant: Array | None = None

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def rank(self) -> int:
        return self.type.rank

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    def known(self, role: str) -> Array:
        """Return the contents of an operand that must be constant, such as a shape."""
        if self.constant is None:
            raise InvalidOp(
                f"its {role} is computed from the input's values, which perfkit does not support; "
                "make it a constant"
            )
        return self.constant

    def numbers(self, role: str) -> list[Any]:
        return list(self.known(role).reshape(-1).tolist())
