"""Pooling and upsampling of images."""

from perfkit.lab.ir.attributes import DataFormat, Padding, Pair
from perfkit.lab.ir.inference import image_sizes, image_type, require_float, window_counts
from perfkit.lab.ir.spec import op, require
from perfkit.lab.ir.tensor_type import TensorType


@op("max_pool2d", bf16="listed", integer_operand="kernel size")
def max_pool2d(
    x: TensorType,
    *,
    kernel: Pair,
    stride: Pair | None = None,
    padding: Padding = (0, 0, 0, 0),
    dilation: Pair = (1, 1),
    ceil_mode: bool = False,
    data_format: DataFormat = "NCHW",
) -> TensorType:
    """The stride defaults to the kernel size."""
    require(x.is_float or x.is_integer, f"takes real numbers, not {x.dtype}")
    batch, channels, *sizes = image_sizes(x, data_format)
    counts = window_counts(tuple(sizes), kernel, stride or kernel, padding, dilation, ceil_mode)
    return image_type(x, (batch, channels, *counts), data_format)


@op("avg_pool2d", bf16="listed", integer_operand="kernel size")
def avg_pool2d(
    x: TensorType,
    *,
    kernel: Pair,
    stride: Pair | None = None,
    padding: Padding = (0, 0, 0, 0),
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    data_format: DataFormat = "NCHW",
) -> TensorType:
    require_float(x)
    batch, channels, *sizes = image_sizes(x, data_format)
    counts = window_counts(tuple(sizes), kernel, stride or kernel, padding, ceil_mode=ceil_mode)
    return image_type(x, (batch, channels, *counts), data_format)


@op("global_avg_pool2d", bf16="listed", integer_operand="kernel size")
def global_avg_pool2d(x: TensorType, *, data_format: DataFormat = "NCHW") -> TensorType:
    require_float(x)
    batch, channels, _, _ = image_sizes(x, data_format)
    return image_type(x, (batch, channels, 1, 1), data_format)


@op("nearest_interp", bf16="wide")
def nearest_interp(x: TensorType, *, scale: Pair, data_format: DataFormat = "NCHW") -> TensorType:
    """It repeats each pixel a whole number of times."""
    require_float(x)
    batch, channels, height, width = image_sizes(x, data_format)
    return image_type(x, (batch, channels, height * scale[0], width * scale[1]), data_format)
