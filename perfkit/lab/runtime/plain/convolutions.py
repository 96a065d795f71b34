"""The rarer convolutions, which fuse with nothing."""

from torch import Tensor
from torch.nn import functional

from perfkit.lab.ir.tensor_type import Shape
from perfkit.lab.runtime.plain_kernel import plain

plain("conv3d")(functional.conv3d)


@plain("conv2d_transpose")
def conv2d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    stride: Shape,
    crop: Shape,
    dilation: Shape,
    groups: int,
) -> Tensor:
    top, left, bottom, right = crop
    y = functional.conv_transpose2d(x, weight, None, stride, groups=groups, dilation=dilation)
    if any(crop):
        y = functional.pad(y, (-left, -right, -top, -bottom))
    return y if bias is None else y + bias.reshape(-1, 1, 1)
