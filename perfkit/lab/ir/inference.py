"""Shape and dtype checks that several ops share."""

from itertools import zip_longest

from perfkit.lab.ir.attributes import DataFormat
from perfkit.lab.ir.spec import InvalidOp, require
from perfkit.lab.ir.tensor_type import Shape, TensorType


def broadcast(*shapes: Shape) -> Shape:
    result = []
    for sizes in zip_longest(*map(reversed, shapes), fillvalue=1):
        larger = set(sizes) - {1}
        if len(larger) > 1:
            listed = " and ".join(str(list(shape)) for shape in shapes)
            raise InvalidOp(f"the shapes {listed} do not broadcast")
        result.append(larger.pop() if larger else 1)
    return tuple(reversed(result))


def checked_axis(axis: int, rank: int) -> int:
    """Check the axis, and return it counted from the front."""
    require(-rank <= axis < rank, f"axis {axis} is out of range for {rank} dimensions")
    return axis % rank


def require_float(x: TensorType) -> None:
    require(x.is_float, f"takes floating-point data, not {x.dtype}; cast it first")


def require_same_dtype(*operands: TensorType | None) -> None:
    dtypes = {operand.dtype for operand in operands if operand is not None}
    require(len(dtypes) <= 1, f"its inputs mix {' and '.join(sorted(dtypes))}; cast one of them")


def require_shape(name: str, operand: TensorType | None, shape: Shape) -> None:
    if operand is not None and operand.shape != shape:
        raise InvalidOp(f"its {name} has shape {list(operand.shape)}, but must be {list(shape)}")


def image_sizes(x: TensorType, data_format: DataFormat) -> Shape:
    """Return (batch, channels, height, width), whichever way the image is laid out."""
    require(x.rank == 4, f"takes a 4-dimensional {data_format} input, not {x}")
    return tuple(x.shape[data_format.index(letter)] for letter in "NCHW")


def image_type(like: TensorType, sizes: Shape, data_format: DataFormat) -> TensorType:
    """Make an image's type from sizes in the order that `image_sizes` returns."""
    return like.with_shape(tuple(sizes["NCHW".index(letter)] for letter in data_format))


def window_counts(
    sizes: Shape,
    kernel: Shape,
    stride: Shape,
    padding: Shape,
    dilation: Shape = (1, 1),
    ceil_mode: bool = False,
) -> Shape:
    """Count how many times a sliding window fits along the height and along the width."""
    counts = []
    for axis, size in enumerate(sizes):
        before, after = padding[axis], padding[axis + 2]
        room = before + size + after - (dilation[axis] * (kernel[axis] - 1) + 1)
        count = (room + (stride[axis] - 1 if ceil_mode else 0)) // stride[axis] + 1
        if ceil_mode and (count - 1) * stride[axis] >= before + size:
            count -= 1  # The last window may not start in the padding.
        require(count > 0, f"a {list(kernel)} window does not fit a {list(sizes)} input")
        counts.append(count)
    return tuple(counts)
