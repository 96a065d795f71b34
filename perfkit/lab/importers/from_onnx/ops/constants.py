"""Constants, shape arithmetic and casts. Shapes are static, so `Shape` is a constant too."""

import math
from collections.abc import Sequence

import numpy as np

from perfkit.lab.importers.building.emitter import Emitter
from perfkit.lab.importers.building.value import Value
from perfkit.lab.importers.from_onnx.registry import onnx_op
from perfkit.lab.importers.from_onnx.tensors import dtype_of
from perfkit.lab.ir.builder import check_limits
from perfkit.lab.ir.spec import InvalidOp
from perfkit.lab.ir.tensor_type import TensorType


@onnx_op("Constant")
def constant(
    emit: Emitter,
    *,
    value: Value | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
) -> Value:
    floats = value_floats if value_float is None else value_float
    integers = value_ints if value_int is None else value_int
    if floats is not None:
        return emit.constant(floats, "float32")
    if integers is not None:
        return emit.constant(integers, "int64")
    if value is None:
        raise InvalidOp("it has no value")
    return value


@onnx_op("ConstantOfShape")
def constant_of_shape(emit: Emitter, shape: Value, *, value: Value | None = None) -> Value:
    fill = emit.reshape(value, ()) if value else emit.constant(0, "float32")
    return emit.expand(fill, shape.numbers("shape"))


@onnx_op("Shape")
def shape(emit: Emitter, x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return emit.constant(x.shape[start:end], "int64")


@onnx_op("Size")
def size(emit: Emitter, x: Value) -> Value:
    return emit.constant(x.type.size, "int64")


@onnx_op("Range")
def range_(
    emit: Emitter, start: Value, limit: Value, delta: Value, *, stash_type: int = 1
) -> Value:
    first, end, step = (operand.known("extent").item() for operand in (start, limit, delta))
    count = max(math.ceil((end - first) / step), 0)
    check_limits("the range", TensorType((count,), "int64"))
    return emit.cast(emit.constant(first + np.arange(count) * step), start.dtype)


@onnx_op("EyeLike")
def eye_like(emit: Emitter, x: Value, *, dtype: int | None = None, k: int = 0) -> Value:
    rows, columns = x.shape
    wanted = x.dtype if dtype is None else dtype_of(dtype, "the result of an EyeLike")
    return emit.constant(np.eye(rows, columns, k, dtype=bool), wanted)


@onnx_op("NonZero")
def non_zero(emit: Emitter, x: Value) -> Value:
    return emit.constant(np.argwhere(x.known("result's shape")).T, "int64")


@onnx_op("Identity")
def identity(emit: Emitter, x: Value) -> Value:
    return x


# `saturate` and `round_mode` only concern the 8-bit floats, which are refused.
@onnx_op("Cast")
def cast(emit: Emitter, x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    return emit.cast(x, dtype_of(to, "the result of a Cast"))


@onnx_op("CastLike")
def cast_like(
    emit: Emitter, x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up"
) -> Value:
    return emit.cast(x, like.dtype)
