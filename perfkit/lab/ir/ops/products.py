"""Convolution and matrix products. `conv2d` and `linear` can add a residual, then activate."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, PositiveInt

from perfkit.lab.ir.attributes import DataFormat, Padding, Pair
from perfkit.lab.ir.inference import (
    broadcast,
    image_sizes,
    image_type,
    require_float,
    require_same_dtype,
    require_shape,
    window_counts,
)
from perfkit.lab.ir.spec import op, require, spec_of
from perfkit.lab.ir.tensor_type import TensorType

ActivationOp = Literal[
    "relu", "leaky_relu", "clip", "sigmoid", "tanh", "hardswish", "hardsigmoid", "swish", "gelu"
]
_OpAndAttrs = tuple[ActivationOp, dict[str, Any]]


def _with_checked_attrs(activation: _OpAndAttrs) -> _OpAndAttrs:
    name, attrs = activation
    return name, spec_of(name).checked_attrs(attrs)


Activation = Annotated[_OpAndAttrs, AfterValidator(_with_checked_attrs)]


@op("conv2d", roles={"weight": "weight", "bias": "weight"}, bf16="listed")
def conv2d(
    x: TensorType,
    weight: TensorType,
    bias: TensorType | None = None,
    residual: TensorType | None = None,
    *,
    stride: Pair = (1, 1),
    padding: Padding = (0, 0, 0, 0),
    dilation: Pair = (1, 1),
    groups: PositiveInt = 1,
    data_format: DataFormat = "NCHW",
    activation: Activation | None = None,
) -> TensorType:
    """The weight is [out, in / groups, height, width] in either data format."""
    require_float(x)
    require_same_dtype(x, weight, bias, residual)
    batch, channels, *sizes = image_sizes(x, data_format)
    require(weight.rank == 4 and weight.size, f"takes a 4-dimensional weight, not {weight}")
    filters, per_group, *kernel = weight.shape
    require(
        channels == per_group * groups and filters % groups == 0,
        f"a weight {list(weight.shape)} in {groups} group(s) does not fit {channels} channels",
    )
    require_shape("bias", bias, (filters,))
    counts = window_counts(tuple(sizes), tuple(kernel), stride, padding, dilation)
    result = image_type(x, (batch, filters, *counts), data_format)
    require_shape("residual", residual, result.shape)
    return result


@op("linear", roles={"weight": "weight", "bias": "weight"}, bf16="listed")
def linear(
    x: TensorType,
    weight: TensorType,
    bias: TensorType | None = None,
    residual: TensorType | None = None,
    *,
    activation: Activation | None = None,
) -> TensorType:
    """The weight is [out, in]."""
    require_float(x)
    require_same_dtype(x, weight, bias, residual)
    fits = x.rank >= 1 and weight.rank == 2 and x.shape[-1] == weight.shape[1]
    require(fits, f"a weight {list(weight.shape)} does not fit the input {list(x.shape)}")
    require_shape("bias", bias, weight.shape[:1])
    result = x.with_shape((*x.shape[:-1], weight.shape[0]))
    require_shape("residual", residual, result.shape)
    return result


@op("matmul", bf16="listed")
def matmul(x: TensorType, y: TensorType) -> TensorType:
    """As in numpy, batches broadcast, and either side may be a vector."""
    require_same_dtype(x, y)
    require(x.dtype != "bool", "takes numbers, not bool; cast them first")
    fits = x.rank and y.rank and x.shape[-1] == y.shape[-min(y.rank, 2)]
    require(fits, f"cannot multiply {list(x.shape)} by {list(y.shape)}")
    columns = y.shape[-1:] if y.rank > 1 else ()
    return x.with_shape((*broadcast(x.shape[:-2], y.shape[:-2]), *x.shape[-2:-1], *columns))
