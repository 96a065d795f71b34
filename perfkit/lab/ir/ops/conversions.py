"""Changes of element type and of memory layout."""

from perfkit.lab.ir.attributes import DataFormat
from perfkit.lab.ir.inference import image_sizes
from perfkit.lab.ir.spec import op, require
from perfkit.lab.ir.tensor_type import DType, TensorType


@op("cast", bf16="listed")
def cast(x: TensorType, *, dtype: DType) -> TensorType:
    return x.with_dtype(dtype)


@op("quantize", why_fp32="it is itself a conversion")
def quantize(x: TensorType) -> TensorType:
    require(x.dtype == "float32", f"takes float32, not {x.dtype}")
    return x.with_dtype("bfloat16")


@op("dequantize", why_fp32="it is itself a conversion")
def dequantize(x: TensorType) -> TensorType:
    require(x.dtype == "bfloat16", f"takes bfloat16, not {x.dtype}")
    return x.with_dtype("float32")


@op("reorder", why_fp32="it only changes the layout")
def reorder(x: TensorType, *, to: DataFormat, data_format: DataFormat = "NCHW") -> TensorType:
    """It changes an image's memory layout to `to`, and no value. `data_format` names its axes."""
    image_sizes(x, data_format)
    return x
