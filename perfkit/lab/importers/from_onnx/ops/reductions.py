"""Ops that summarise, accumulate or rank along axes."""

from collections.abc import Sequence
from functools import partial

from perfkit.lab.importers.building import compound
from perfkit.lab.importers.building.emitter import Emitter
from perfkit.lab.importers.building.value import Value
from perfkit.lab.importers.from_onnx.registry import onnx_op
from perfkit.lab.ir.inference import checked_axis

# Each as: what is done to every element, the reduction, and what is done to its result.
_REDUCTIONS = {
    "ReduceSum": (None, "reduce_sum", None),
    "ReduceMean": (None, "reduce_mean", None),
    "ReduceMax": (None, "reduce_max", None),
    "ReduceMin": (None, "reduce_min", None),
    "ReduceProd": (None, "reduce_prod", None),
    "ReduceLogSumExp": (None, "reduce_logsumexp", None),
    "ReduceLogSum": (None, "reduce_sum", "log"),
    "ReduceSumSquare": ("square", "reduce_sum", None),
    "ReduceL1": ("abs", "reduce_sum", None),
    "ReduceL2": ("square", "reduce_sum", "sqrt"),
}


def reduction(
    op_type: str,
    emit: Emitter,
    x: Value,
    given: Value | None = None,
    *,
    axes: Sequence[int] = (),
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Value:
    first, op, last = _REDUCTIONS[op_type]
    axes = given.numbers("axis list") if given else axes
    if first:
        x = emit("multiply", x, x) if first == "square" else emit(first, x)
    if axes or not noop_with_empty_axes:
        x = compound.reduce(emit, op, x, axes, bool(keepdims))
    if last and "float" not in x.dtype:
        return emit.cast(emit(last, emit.cast(x, "float64")), x.dtype)
    return emit(last, x) if last else x


def _extreme_index(
    op: str,
    emit: Emitter,
    x: Value,
    *,
    axis: int = 0,
    keepdims: int = 1,
    select_last_index: int = 0,
) -> Value:
    if not select_last_index:
        return emit(op, x, axis=axis, keepdims=keepdims)
    from_end = emit(op, emit.flip(x, axis), axis=axis, keepdims=keepdims)
    return emit("subtract", x.shape[axis] - 1, from_end)


for op_type in _REDUCTIONS:
    onnx_op(op_type)(partial(reduction, op_type))
onnx_op("ArgMax")(partial(_extreme_index, "argmax"))
onnx_op("ArgMin")(partial(_extreme_index, "argmin"))


@onnx_op("TopK")
def top_k(
    emit: Emitter, x: Value, k: Value, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[Value]:
    return emit.several("topk", x, k=k.known("k").item(), axis=axis, largest=largest)


@onnx_op("CumSum")
def cum_sum(
    emit: Emitter, x: Value, along: Value, *, exclusive: int = 0, reverse: int = 0
) -> Value:
    axis = checked_axis(along.known("axis").item(), x.rank)
    if reverse:
        x = emit.flip(x, axis)
    if exclusive:
        before = [int(other == axis) for other in range(x.rank)]
        shifted = emit("pad", x, before=before, after=[0] * x.rank)
        x = emit.narrow(shifted, axis, 0, x.shape[axis])
    sums = emit("cumsum", x, axis=axis)
    return emit.flip(sums, axis) if reverse else sums
