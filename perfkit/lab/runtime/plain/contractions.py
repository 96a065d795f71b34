"""Attention and Einstein sums."""

import torch
from torch import Tensor
from torch.nn import functional

from perfkit.lab.runtime.plain_kernel import plain

plain("attention")(functional.scaled_dot_product_attention)


@plain("einsum")
def einsum(*operands: Tensor, equation: str) -> Tensor:
    return torch.einsum(equation, *operands).to(operands[0].dtype)
