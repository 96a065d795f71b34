"""Ops that pick, replace, mask or pad elements."""

from typing import Any

import numpy as np

from perfkit.lab.importers.building.emitter import Emitter
from perfkit.lab.importers.building.value import Value
from perfkit.lab.importers.from_onnx.registry import onnx_op
from perfkit.lab.ir.builder import check_limits
from perfkit.lab.ir.graph import Array
from perfkit.lab.ir.inference import checked_axis
from perfkit.lab.ir.spec import require
from perfkit.lab.ir.tensor_type import TensorType


@onnx_op("Gather")
def gather(emit: Emitter, x: Value, indices: Value, *, axis: int = 0) -> Value:
    return emit("gather", x, indices, axis=axis)


@onnx_op("GatherElements")
def gather_elements(emit: Emitter, x: Value, indices: Value, *, axis: int = 0) -> Value:
    return emit("gather_elements", x, indices, axis=axis)


@onnx_op("GatherND")
def gather_nd(emit: Emitter, x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    return emit("gather_nd", x, indices, batch_dims=batch_dims)


@onnx_op("ScatterElements")
def scatter_elements(
    emit: Emitter, *operands: Value, axis: int = 0, reduction: str = "none"
) -> Value:
    return emit("scatter_elements", *operands, axis=axis, reduction=reduction)


@onnx_op("ScatterND")
def scatter_nd(emit: Emitter, *operands: Value, reduction: str = "none") -> Value:
    return emit("scatter_nd", *operands, reduction=reduction)


@onnx_op("OneHot")
def one_hot(emit: Emitter, indices: Value, depth: Value, values: Value, *, axis: int = -1) -> Value:
    count, axis = int(depth.known("depth").item()), checked_axis(axis, indices.rank + 1)
    indices = emit.cast(indices, "int64")
    indices = emit("where", emit("less", indices, 0), emit("add", indices, count), indices)
    indices = emit.reshape(indices, (*indices.shape[:axis], 1, *indices.shape[axis:]))
    classes = emit.reshape(_positions(emit, count), (count, *[1] * (indices.rank - axis - 1)))
    off, on = emit.several("split", values, sections=(1, 1))
    return emit("where", emit("equal", indices, classes), on, off)


@onnx_op("Trilu")
def trilu(emit: Emitter, x: Value, k: Value | None = None, *, upper: int = 1) -> Value:
    rows, columns = (_positions(emit, size) for size in x.shape[-2:])
    diagonal = emit("add", emit.reshape(rows, (x.shape[-2], 1)), emit.reshape(k, ()) if k else 0)
    return emit("where", emit("greater_equal" if upper else "less_equal", columns, diagonal), x, 0)


@onnx_op("Pad")
def pad(
    emit: Emitter,
    x: Value,
    pads: Value,
    fill: Value | None = None,
    axes: Value | None = None,
    *,
    mode: str = "constant",
) -> Value:
    require(mode in ("constant", "edge", "reflect", "wrap"), f"mode {mode!r} is not supported")
    amounts = pads.numbers("padding")
    along = axes.numbers("axis list") if axes else list(range(x.rank))
    before, after = np.zeros((2, x.rank), np.int64)
    before[along], after[along] = np.reshape(amounts, (2, -1))
    if mode != "constant":
        return _repeated(
            emit, _cropped(emit, x, before, after), before.clip(0), after.clip(0), mode
        )
    if max(amounts, default=0) > 0:
        value = fill.known("fill value").item() if fill and fill.type.size else 0
        x = emit(
            "pad", x, before=before.clip(0).tolist(), after=after.clip(0).tolist(), value=value
        )
    return _cropped(emit, x, before, after)


def _cropped(emit: Emitter, x: Value, before: Array, after: Array) -> Value:
    """Apply the negative amounts of padding, which cut the tensor."""
    for axis, size in enumerate(x.shape):
        x = emit.narrow(x, axis, max(-int(before[axis]), 0), size + min(int(after[axis]), 0))
    return x


def _repeated(emit: Emitter, x: Value, before: Array, after: Array, mode: Any) -> Value:
    for axis, sides in enumerate(zip(before.tolist(), after.tolist(), strict=True)):
        if any(sides):
            check_limits("the padding", TensorType((sum(sides),), "int64"))
            sources = np.pad(np.arange(x.shape[axis]), sides, mode)
            x = emit("gather", x, emit.constant(sources), axis=axis)
    return x


def _positions(emit: Emitter, count: int) -> Value:
    check_limits("its index", TensorType((count,), "int64"))
    return emit.constant(np.arange(count), "int64")
