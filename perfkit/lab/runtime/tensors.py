"""Converts between the IR's arrays and dtypes, and torch's."""

import numpy as np
import torch
from torch import Tensor

from perfkit.lab.ir.graph import Array
from perfkit.lab.ir.tensor_type import DType
from perfkit.shipped.torch_modules.nesting import to_array as to_array


def torch_dtype(dtype: DType) -> torch.dtype:
    found: torch.dtype = getattr(torch, dtype)
    return found


def to_tensor(array: Array, dtype: DType) -> Tensor:
    """Share the array's memory where possible, which is safe since no kernel writes to operands."""
    shareable = array.flags.writeable and array.flags.c_contiguous and array.dtype.isnative
    if not shareable or any(stride < 0 for stride in array.strides):
        array = np.array(array, dtype=array.dtype.newbyteorder("="), order="C")
    return torch.from_numpy(array).to(torch_dtype(dtype))


def as_nchw(x: Tensor, data_format: str) -> Tensor:
    return x.permute(0, 3, 1, 2) if data_format == "NHWC" else x


def from_nchw(x: Tensor, data_format: str) -> Tensor:
    return x.permute(0, 2, 3, 1) if data_format == "NHWC" else x


def nhwc_order(data_format: str) -> tuple[int, ...]:
    """Return the axes of an image in this format, in the order of channels-last memory."""
    return tuple(data_format.index(letter) for letter in "NHWC")


def as_nhwc(x: Tensor, data_format: str) -> Tensor:
    return x.permute(nhwc_order(data_format))
