"""Changes of element type and of memory layout."""

import torch
from torch import Tensor

from perfkit.lab.ir.tensor_type import DType
from perfkit.lab.runtime.plain_kernel import plain
from perfkit.lab.runtime.tensors import as_nchw, from_nchw, torch_dtype

plain("quantize", takes_bf16=True)(Tensor.bfloat16)
plain("dequantize", takes_bf16=True)(Tensor.float)


@plain("cast", takes_bf16=True)
def cast(x: Tensor, *, dtype: DType) -> Tensor:
    target = torch_dtype(dtype)
    if x.is_complex() and not target.is_complex and dtype != "bool":
        x = x.real  # What torch would do, less its warning.
    return x.to(target)


@plain("reorder", takes_bf16=True)
def reorder(x: Tensor, *, to: str, data_format: str) -> Tensor:
    layout = torch.channels_last if to == "NHWC" else torch.contiguous_format
    return from_nchw(as_nchw(x, data_format).contiguous(memory_format=layout), data_format)
