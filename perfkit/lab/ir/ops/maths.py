"""Elementwise functions, beyond arithmetic and the activations that fuse."""

from perfkit.lab.ir.inference import broadcast, require_float, require_same_dtype
from perfkit.lab.ir.spec import op, require
from perfkit.lab.ir.tensor_type import TensorType

_JUMPS = "a rounded input can change its result by a whole step"
_MAGNIFIES = "it magnifies the rounding of its input"


@op("abs", "neg", "sign", bf16="wide")
def real_function(x: TensorType) -> TensorType:
    require(x.is_float or x.is_integer, f"takes real numbers, not {x.dtype}")
    return x


@op("erf", "log", "log1p", "reciprocal", "rsqrt", "atan", "asinh", "softplus", "mish", bf16="wide")
@op("exp", "expm1", "sin", "cos", "tan", "sinh", "cosh", why_fp32=_MAGNIFIES)
@op("asin", "acos", "acosh", "atanh", why_fp32=_MAGNIFIES)
@op("floor", "ceil", "round", why_fp32=_JUMPS)
def float_function(x: TensorType) -> TensorType:
    """`round` takes a half to the even side."""
    require_float(x)
    return x


@op("elu", bf16="wide")
def elu(x: TensorType, *, alpha: float = 1.0) -> TensorType:
    return float_function(x)


@op("maximum", "minimum", bf16="wide")
@op("pow", why_fp32=_MAGNIFIES)
@op("remainder", "fmod", why_fp32=_JUMPS)
def of_two_reals(x: TensorType, y: TensorType) -> TensorType:
    """A `remainder` has the sign of y, an `fmod` that of x."""
    require_same_dtype(x, y)
    return real_function(x).with_shape(broadcast(x.shape, y.shape))


@op("prelu", roles={"slope": "weight"}, bf16="listed")
def prelu(x: TensorType, slope: TensorType) -> TensorType:
    """The slope broadcasts to x."""
    require(of_two_reals(x, slope) == x, f"its slope {slope} does not fit {x}")
    return x
