"""Ops that summarise, accumulate or rank along axes."""

from pydantic import NonNegativeInt

from perfkit.lab.ir.inference import checked_axis, require_float
from perfkit.lab.ir.spec import op, require
from perfkit.lab.ir.tensor_type import TensorType

_TIES = "rounding would make ties of close values"


@op("reduce_sum", "reduce_mean", "reduce_max", "reduce_min", bf16="wide")
@op("reduce_prod", "reduce_logsumexp", why_fp32="it magnifies the rounding of its input")
def reduction(x: TensorType, *, axes: tuple[int, ...], keepdims: bool = False) -> TensorType:
    reduced = {checked_axis(axis, x.rank) for axis in axes}
    require(axes and len(reduced) == len(axes), f"the axes {list(axes)} are empty, or repeat")
    require(not x.is_complex, f"takes real numbers, not {x.dtype}")
    kept = [axis for axis in range(x.rank) if keepdims or axis not in reduced]
    return x.with_shape(tuple(1 if axis in reduced else x.shape[axis] for axis in kept))


@op("argmax", "argmin", why_fp32=_TIES)
def extreme_index(x: TensorType, *, axis: int, keepdims: bool = False) -> TensorType:
    """In a tie, the first index is taken."""
    return reduction(x, axes=(axis,), keepdims=keepdims).with_dtype("int64")


@op("topk", why_fp32=_TIES)
def topk(
    x: TensorType, *, k: NonNegativeInt, axis: int = -1, largest: bool = True
) -> list[TensorType]:
    """It gives the values, best first, and their indices. Of equal values the earlier is first."""
    axis = checked_axis(axis, x.rank)
    require(k <= x.shape[axis], f"cannot take {k} of {x.shape[axis]} values")
    values = x.with_shape((*x.shape[:axis], k, *x.shape[axis + 1 :]))
    return [values, values.with_dtype("int64")]


@op("cumsum", why_fp32="a long running sum outgrows bf16's 8 bits")
def cumsum(x: TensorType, *, axis: int) -> TensorType:
    checked_axis(axis, x.rank)
    require(x.dtype != "bool", "takes numbers, not bool; cast them first")
    return x


@op("log_softmax", bf16="wide")
def log_softmax(x: TensorType, *, axis: int = -1) -> TensorType:
    checked_axis(axis, max(x.rank, 1))
    require_float(x)
    return x
