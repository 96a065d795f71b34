"""Broadcasting arithmetic."""

from perfkit.lab.ir.inference import broadcast, require_float, require_same_dtype
from perfkit.lab.ir.spec import op, require
from perfkit.lab.ir.tensor_type import TensorType

_REAL_WITH_COMPLEX = ({"float32", "complex64"}, {"float64", "complex128"})


@op("add", "multiply", bf16="listed")
@op("subtract", "divide", bf16="wide")
def binary(x: TensorType, y: TensorType) -> TensorType:
    """Integer division truncates."""
    if {x.dtype, y.dtype} not in _REAL_WITH_COMPLEX:
        require_same_dtype(x, y)
    require(x.dtype != "bool", "takes numbers, not bool; cast them first")
    return (y if y.is_complex else x).with_shape(broadcast(x.shape, y.shape))


@op("scale", bf16="listed")
def scale(
    x: TensorType, *, scale: float = 1.0, bias: float = 0.0, bias_after_scale: bool = True
) -> TensorType:
    """It computes `x * scale + bias`, or `(x + bias) * scale`. An integer result is truncated."""
    require(x.dtype != "bool", "takes numbers, not bool; cast them first")
    return x


@op("clip", bf16="listed")
def clip(x: TensorType, *, min: float | None = None, max: float | None = None) -> TensorType:
    require(x.is_float or x.is_integer, f"takes real numbers, not {x.dtype}")
    return x


@op("sqrt", bf16="wide")
def sqrt(x: TensorType) -> TensorType:
    require_float(x)
    return x
