"""Comparisons, logic and selection."""

from perfkit.lab.ir.inference import broadcast, require_same_dtype
from perfkit.lab.ir.spec import op, require
from perfkit.lab.ir.tensor_type import TensorType

_DECIDES = "rounding could change its answer"
_NO_FLOATS = "it takes no floating-point data"


@op("equal", "less", "less_equal", "greater", "greater_equal", why_fp32=_DECIDES)
def comparison(x: TensorType, y: TensorType) -> TensorType:
    require_same_dtype(x, y)
    require(not x.is_complex, "cannot compare complex numbers")
    return TensorType(broadcast(x.shape, y.shape), "bool")


@op("not", why_fp32=_NO_FLOATS)
def inversion(x: TensorType) -> TensorType:
    """On integers, this and the other logical ops work bit by bit."""
    require(x.is_integer or x.dtype == "bool", f"takes bool or integers, not {x.dtype}")
    return x


@op("and", "or", "xor", why_fp32=_NO_FLOATS)
def connective(x: TensorType, y: TensorType) -> TensorType:
    require_same_dtype(x, y)
    return inversion(x).with_shape(broadcast(x.shape, y.shape))


@op("where", roles={"condition": "shape"}, bf16="wide")
def where(condition: TensorType, x: TensorType, y: TensorType) -> TensorType:
    require(condition.dtype == "bool", f"takes a bool condition, not {condition.dtype}")
    require_same_dtype(x, y)
    return x.with_shape(broadcast(condition.shape, x.shape, y.shape))
