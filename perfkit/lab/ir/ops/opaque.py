"""An ATen op that perfkit does not know, and leaves to torch."""

from typing import Any

from perfkit.lab.ir.spec import op
from perfkit.lab.ir.tensor_type import DType, Shape, TensorType


@op("aten", why_fp32="opaque: perfkit does not know this ATen op, so torch runs it in fp32")
def aten(
    *operands: TensorType,
    target: str,
    args: list[Any],
    kwargs: dict[str, Any],
    results: tuple[tuple[Shape, DType], ...],
) -> list[TensorType]:
    """`target` is a path under `torch.ops`.

    Among the arguments, `{"operand": 0}` is an operand, `{"torch": "float32"}` is a constant of
    torch's, and `{"complex": [0, 1]}` is a complex number.
    """
    return [TensorType(shape, dtype) for shape, dtype in results]
