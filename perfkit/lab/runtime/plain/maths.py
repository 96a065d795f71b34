"""Elementwise functions, beyond arithmetic and the activations that fuse."""

import torch
from torch import Tensor
from torch.nn import functional

from perfkit.lab.runtime.plain_kernel import plain

for name in ("abs", "neg", "sign", "maximum", "minimum"):
    plain(name, takes_bf16=True)(getattr(torch, name))

for name in (
    *("erf", "exp", "expm1", "log", "log1p", "reciprocal", "rsqrt", "pow"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"),
    *("floor", "ceil", "round", "remainder", "fmod"),
):
    plain(name)(getattr(torch, name))

plain("softplus")(functional.softplus)
plain("mish")(functional.mish)
plain("elu")(functional.elu)


@plain("prelu", takes_bf16=True)
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return torch.where(x < 0, x * slope, x)
