"""Ops that read an image between its pixels."""

from torch import Tensor
from torch.nn import functional

from perfkit.lab.ir.tensor_type import Shape
from perfkit.lab.runtime.plain_kernel import plain

plain("grid_sample")(functional.grid_sample)


@plain("bilinear_interp")
def bilinear_interp(x: Tensor, *, size: Shape, align_corners: bool) -> Tensor:
    return functional.interpolate(x, size, mode="bilinear", align_corners=align_corners)
