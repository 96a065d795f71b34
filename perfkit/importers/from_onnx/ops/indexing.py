"""Ops that pick, replace, mask or pad elements."""

import numpy as np

from perfkit.importers.building.emitter import Emitter
from perfkit.importers.building.value import Value
from perfkit.importers.from_onnx.registry import onnx_op
from perfkit.ir.builder import check_limits
from perfkit.ir.inference import checked_axis
from perfkit.ir.spec import require
from perfkit.ir.tensor_type import TensorType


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
    along = axes.numbers("axis list") if axes else range(x.rank)
    before, after = [0] * x.rank, [0] * x.rank
    for axis, front, back in zip(along, amounts[: len(along)], amounts[len(along) :], strict=True):
        x = emit.narrow(x, axis, max(-front, 0), x.shape[axis] - max(-back, 0))
        before[axis], after[axis] = max(front, 0), max(back, 0)
    if mode == "constant":
        value = fill.known("fill value").item() if fill and fill.type.size else 0
        return emit("pad", x, before=before, after=after, value=value) if any(before + after) else x
    for axis, sides in enumerate(zip(before, after, strict=True)):
        if any(sides):
            check_limits("the padding", TensorType((sum(sides),), "int64"))
            sources = np.pad(np.arange(x.shape[axis]), sides, mode)  # type: ignore[call-overload]
            x = emit("gather", x, emit.constant(sources), axis=axis)
    return x


def _positions(emit: Emitter, count: int) -> Value:
    check_limits("its index", TensorType((count,), "int64"))
    return emit.constant(np.arange(count), "int64")
