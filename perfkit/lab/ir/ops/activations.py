"""Activations, softmax and their gradients."""

from perfkit.lab.ir.inference import checked_axis, require_float, require_same_dtype, require_shape
from perfkit.lab.ir.spec import op, require
from perfkit.lab.ir.tensor_type import TensorType


@op("relu", bf16="listed")
def relu(x: TensorType) -> TensorType:
    require(x.is_float or x.is_integer, f"takes real numbers, not {x.dtype}")
    return x


@op("sigmoid", bf16="listed")
@op("tanh", "hardswish", bf16="wide")
def activation(x: TensorType) -> TensorType:
    require_float(x)
    return x


@op("leaky_relu", bf16="wide")
def leaky_relu(x: TensorType, *, slope: float = 0.01) -> TensorType:
    return activation(x)


@op("hardsigmoid", bf16="wide")
def hardsigmoid(x: TensorType, *, slope: float = 1 / 6, offset: float = 0.5) -> TensorType:
    return activation(x)


@op("gelu", bf16="listed")
def gelu(x: TensorType, *, approximate: bool = False) -> TensorType:
    return activation(x)


@op("swish", bf16="wide")
def swish(x: TensorType, *, beta: float = 1.0) -> TensorType:
    """It computes `x * sigmoid(beta * x)`."""
    return activation(x)


@op("swish_grad", bf16="wide")
def swish_grad(x: TensorType, out_grad: TensorType, *, beta: float = 1.0) -> TensorType:
    require_same_dtype(x, out_grad)
    require_shape("gradient", out_grad, x.shape)
    return activation(x)


@op("softmax", bf16="listed")
def softmax(x: TensorType, *, axis: int = -1) -> TensorType:
    checked_axis(axis, max(x.rank, 1))
    return activation(x)


@op("softmax_grad", bf16="wide")
def softmax_grad(out: TensorType, out_grad: TensorType, *, axis: int = -1) -> TensorType:
    """`out` is the softmax's result, not its input."""
    require_same_dtype(out, out_grad)
    require_shape("gradient", out_grad, out.shape)
    return softmax(out, axis=axis)
