"""Ops that repeat, pad, pick or replace elements. Negative indices count from the end."""

from typing import Literal

from pydantic import NonNegativeInt

from perfkit.lab.ir.inference import broadcast, checked_axis, require_same_dtype, require_shape
from perfkit.lab.ir.spec import op, require
from perfkit.lab.ir.tensor_type import TensorType

Sizes = tuple[NonNegativeInt, ...]
ScatterReduction = Literal["none", "add", "mul", "max", "min"]


@op("expand", bf16="wide", integer_operand="shape")
def expand(x: TensorType, *, shape: Sizes) -> TensorType:
    require(broadcast(x.shape, shape) == shape, f"cannot expand {list(x.shape)} to {list(shape)}")
    return x.with_shape(shape)


@op("tile", bf16="wide")
def tile(x: TensorType, *, repeats: Sizes) -> TensorType:
    require(len(repeats) == x.rank, f"needs one repeat count for each axis of {x}")
    return x.with_shape(tuple(size * count for size, count in zip(x.shape, repeats, strict=True)))


@op("pad", bf16="wide")
def pad(x: TensorType, *, before: Sizes, after: Sizes, value: int | float = 0) -> TensorType:
    require(len(before) == len(after) == x.rank, f"needs two amounts for each axis of {x}")
    return x.with_shape(tuple(map(sum, zip(before, x.shape, after, strict=True))))


@op("gather_elements", roles={"indices": "shape"}, bf16="wide")
def gather_elements(x: TensorType, indices: TensorType, *, axis: int = 0) -> TensorType:
    """It works as `torch.gather` does."""
    checked_axis(axis, x.rank)
    fits = indices.is_integer and indices.rank == x.rank
    require(fits, f"takes integer indices of {x.rank} dimensions, not {indices}")
    return x.with_shape(indices.shape)


@op("scatter_elements", roles={"indices": "shape"})
def scatter_elements(
    x: TensorType,
    indices: TensorType,
    updates: TensorType,
    *,
    axis: int = 0,
    reduction: ScatterReduction = "none",
) -> TensorType:
    """It works as `torch.scatter` does."""
    require_same_dtype(x, updates)
    require_shape("update", updates, gather_elements(x, indices, axis=axis).shape)
    return x


@op("gather_nd", roles={"indices": "shape"}, bf16="wide")
def gather_nd(x: TensorType, indices: TensorType, *, batch_dims: NonNegativeInt = 0) -> TensorType:
    """The last axis of `indices` holds coordinates into x's first axes after the batch axes."""
    require(indices.is_integer, f"takes integer indices, not {indices.dtype}")
    fits = indices.rank > batch_dims and 0 < indices.shape[-1] <= x.rank - batch_dims
    same_batch = indices.shape[:batch_dims] == x.shape[:batch_dims]
    require(fits and same_batch, f"the indices {indices} do not fit {x}")
    return x.with_shape((*indices.shape[:-1], *x.shape[batch_dims + indices.shape[-1] :]))


@op("scatter_nd", roles={"indices": "shape"})
def scatter_nd(
    x: TensorType, indices: TensorType, updates: TensorType, *, reduction: ScatterReduction = "none"
) -> TensorType:
    """It writes where `gather_nd` would read."""
    require_same_dtype(x, updates)
    require_shape("update", updates, gather_nd(x, indices).shape)
    return x
