"""Ops that read an image between its pixels."""

from typing import Literal

from perfkit.lab.ir.attributes import Pair
from perfkit.lab.ir.inference import image_sizes, require_float, require_same_dtype
from perfkit.lab.ir.spec import op, require
from perfkit.lab.ir.tensor_type import TensorType


@op("bilinear_interp", bf16="listed")
def bilinear_interp(x: TensorType, *, size: Pair, align_corners: bool = False) -> TensorType:
    require_float(x)
    return x.with_shape((*image_sizes(x, "NCHW")[:2], *size))


@op("grid_sample", why_fp32="bf16 cannot tell neighbouring pixels' coordinates apart")
def grid_sample(
    x: TensorType,
    grid: TensorType,
    *,
    mode: Literal["bilinear", "nearest", "bicubic"] = "bilinear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
    align_corners: bool = False,
) -> TensorType:
    """It works as torch's `grid_sample` does, on images and volumes."""
    require_float(x)
    require_same_dtype(x, grid)
    fits = x.rank == grid.rank and x.rank in (4, 5) and grid.shape[-1] == x.rank - 2
    require(fits and grid.shape[0] == x.shape[0], f"the grid {grid} does not fit {x}")
    require(x.rank == 4 or mode != "bicubic", "cannot sample a volume by the bicubic mode")
    return x.with_shape((*x.shape[:2], *grid.shape[1:-1]))
