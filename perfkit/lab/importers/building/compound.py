"""Ops that ONNX and torch both have, and that take a choice of nodes or more than one."""

from collections.abc import Sequence

from perfkit.lab.importers.building.emitter import Emitter
from perfkit.lab.importers.building.value import Value


def power(emit: Emitter, x: Value, exponent: Value) -> Value:
    constant = exponent.constant
    if constant is not None and constant.size == 1 and exponent.rank <= x.rank:
        if constant.item() == 2:
            return emit("multiply", x, x)
        if constant.item() == 0.5 and x.type.is_float:
            return emit("sqrt", x)
    if x.type.is_integer and exponent.type.is_float:
        result = emit("pow", emit.cast(x, "float64"), emit.cast(exponent, "float64"))
        return emit.cast(result, x.dtype)
    return emit("pow", x, emit.cast(exponent, x.dtype))


def reduce(emit: Emitter, op: str, x: Value, axes: Sequence[int] | None, keepdims: bool) -> Value:
    """Reduce over `axes`, or over every axis if none is given."""
    if x.rank == 0:
        return x
    axes = axes or range(x.rank)
    over_image = x.rank == 4 and sorted(axes) in ([2, 3], [-2, -1])
    if op == "reduce_mean" and over_image and x.type.is_float:
        pooled = emit("global_avg_pool2d", x)
        return pooled if keepdims else emit.reshape(pooled, x.shape[:2])
    return emit(op, x, axes=list(axes), keepdims=keepdims)
