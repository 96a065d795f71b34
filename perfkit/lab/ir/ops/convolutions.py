"""The rarer convolutions, which fuse with nothing."""

from pydantic import NonNegativeInt, PositiveInt

from perfkit.lab.ir.attributes import Pair
from perfkit.lab.ir.inference import image_sizes, require_float, require_same_dtype, require_shape
from perfkit.lab.ir.spec import op, require
from perfkit.lab.ir.tensor_type import TensorType

Triple = tuple[PositiveInt, PositiveInt, PositiveInt]


@op("conv2d_transpose", roles={"weight": "weight", "bias": "weight"}, bf16="listed")
def conv2d_transpose(
    x: TensorType,
    weight: TensorType,
    bias: TensorType | None = None,
    *,
    stride: Pair = (1, 1),
    crop: tuple[int, int, int, int] = (0, 0, 0, 0),
    dilation: Pair = (1, 1),
    groups: PositiveInt = 1,
) -> TensorType:
    """The weight is [in, out / groups, height, width].

    `crop` is cut from the result's (top, left, bottom, right); a negative amount extends it.
    """
    require_float(x)
    require_same_dtype(x, weight, bias)
    batch, channels, *sizes = image_sizes(x, "NCHW")
    fits = weight.rank == 4 and weight.shape[0] == channels and channels % groups == 0
    require(fits, f"a weight {weight} in {groups} group(s) does not fit {channels} channels")
    filters = weight.shape[1] * groups
    require_shape("bias", bias, (filters,))
    for axis, kernel in enumerate(weight.shape[2:]):
        whole = (sizes[axis] - 1) * stride[axis] + (kernel - 1) * dilation[axis] + 1
        sizes[axis] = whole - crop[axis] - crop[axis + 2]
    require(min(sizes) > 0, f"a crop of {list(crop)} leaves nothing")
    return x.with_shape((batch, filters, *sizes))


@op("conv3d", roles={"weight": "weight", "bias": "weight"}, bf16="wide")
def conv3d(
    x: TensorType,
    weight: TensorType,
    bias: TensorType | None = None,
    *,
    stride: Triple = (1, 1, 1),
    padding: tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt] = (0, 0, 0),
    dilation: Triple = (1, 1, 1),
    groups: PositiveInt = 1,
) -> TensorType:
    """Both ends of an axis are padded alike."""
    require_float(x)
    require_same_dtype(x, weight, bias)
    fits = x.rank == weight.rank == 5 and x.shape[1] == weight.shape[1] * groups
    require(fits, f"a weight {weight} in {groups} group(s) does not fit {x}")
    require_shape("bias", bias, weight.shape[:1])
    sizes = [
        (size + 2 * padding[axis] - (kernel - 1) * dilation[axis] - 1) // stride[axis] + 1
        for axis, (size, kernel) in enumerate(zip(x.shape[2:], weight.shape[2:], strict=True))
    ]
    require(min(sizes) > 0, f"a {list(weight.shape[2:])} window does not fit {x}")
    return x.with_shape((x.shape[0], weight.shape[0], *sizes))
