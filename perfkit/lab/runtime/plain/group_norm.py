"""Group normalization."""

import torch
from torch import Tensor

from perfkit.lab.runtime.plain_kernel import plain


@plain("group_norm")
def group_norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    groups: int,
    epsilon: float,
) -> Tensor:
    # torch's channels-last kernel loses the variance of data whose mean is large.
    return torch.group_norm(x.contiguous(), groups, weight, bias, epsilon)
