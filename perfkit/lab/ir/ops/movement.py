"""Ops that move elements and compute nothing."""

import builtins
import math

from pydantic import NonNegativeInt

from perfkit.lab.ir.inference import checked_axis, require_same_dtype
from perfkit.lab.ir.spec import op, require
from perfkit.lab.ir.tensor_type import TensorType


@op("reshape", bf16="listed", integer_operand="shape")
def reshape(x: TensorType, *, shape: tuple[int, ...]) -> TensorType:
    """One size may be -1, for whatever is left. A 0 is a size of zero."""
    problem = f"cannot reshape {list(x.shape)} to {list(shape)}"
    require(shape.count(-1) <= 1 and all(size >= -1 for size in shape), problem)
    known = math.prod(size for size in shape if size != -1)
    require(known or -1 not in shape, problem)
    result = x.with_shape(tuple(x.size // known if size == -1 else size for size in shape))
    require(result.size == x.size, problem)
    return result


@op("squeeze", bf16="listed")
def squeeze(x: TensorType, *, axes: tuple[int, ...]) -> TensorType:
    dropped = {checked_axis(axis, x.rank) for axis in axes}
    require(len(dropped) == len(axes), f"the axes {list(axes)} repeat")
    require(all(x.shape[axis] == 1 for axis in dropped), f"axes {list(axes)} of {x} are not all 1")
    return x.with_shape(tuple(size for axis, size in enumerate(x.shape) if axis not in dropped))


@op("transpose", bf16="listed")
def transpose(x: TensorType, *, perm: tuple[int, ...]) -> TensorType:
    axes = [checked_axis(axis, x.rank) for axis in perm]
    require(sorted(axes) == list(range(x.rank)), f"{list(perm)} does not permute {x.rank} axes")
    return x.with_shape(tuple(x.shape[axis] for axis in axes))


@op("slice", bf16="listed")
def slice(
    x: TensorType,
    *,
    axes: tuple[int, ...],
    starts: tuple[int, ...],
    ends: tuple[int, ...],
    steps: tuple[int, ...] | None = None,
) -> TensorType:
    """It takes Python's `start:end:step` along each axis. A step may be negative."""
    steps = steps or (1,) * len(axes)
    same_length = len(axes) == len(starts) == len(ends) == len(steps)
    require(same_length, "axes, starts, ends and steps must have the same length")
    require(0 not in steps, "a step cannot be 0")
    require(len({checked_axis(axis, x.rank) for axis in axes}) == len(axes), "its axes repeat")
    shape = list(x.shape)
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        shape[axis] = len(range(shape[axis])[builtins.slice(*bounds)])
    return x.with_shape(tuple(shape))


@op("concat", bf16="listed")
def concat(x: TensorType, *more: TensorType, axis: int = 0) -> TensorType:
    require_same_dtype(x, *more)
    axis = checked_axis(axis, x.rank)
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    for part in more:
        fits = part.rank == x.rank and part.shape == (*before, part.shape[axis], *after)
        require(fits, f"cannot join {list(x.shape)} and {list(part.shape)} along axis {axis}")
    return x.with_shape((*before, sum(part.shape[axis] for part in (x, *more)), *after))


@op("split", bf16="listed")
def split(
    x: TensorType, *, sections: tuple[NonNegativeInt, ...], axis: int = 0
) -> list[TensorType]:
    axis = checked_axis(axis, x.rank)
    adds_up = sections and sum(sections) == x.shape[axis]
    require(adds_up, f"the sections {list(sections)} do not add up to {x.shape[axis]}")
    return [x.with_shape((*x.shape[:axis], size, *x.shape[axis + 1 :])) for size in sections]


@op("gather", roles={"indices": "shape"}, bf16="wide")
def gather(x: TensorType, indices: TensorType, *, axis: int = 0) -> TensorType:
    """It works as numpy's `take` does. Negative indices count from the end."""
    require(indices.is_integer, f"takes integer indices, not {indices.dtype}")
    axis = checked_axis(axis, x.rank)
    return x.with_shape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))
