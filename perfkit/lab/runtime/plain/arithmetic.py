"""Broadcasting arithmetic."""

import torch
from torch import Tensor

from perfkit.lab.runtime.plain_kernel import plain

plain("add", takes_bf16=True)(torch.add)
plain("subtract", takes_bf16=True)(torch.sub)
plain("multiply", takes_bf16=True)(torch.mul)
plain("sqrt", takes_bf16=True)(torch.sqrt)


@plain("divide", takes_bf16=True)
def divide(x: Tensor, y: Tensor) -> Tensor:
    return torch.div(x, y, rounding_mode="trunc" if _is_integer(x) else None)


@plain("scale")
def scale(x: Tensor, *, scale: float, bias: float, bias_after_scale: bool) -> Tensor:
    exact = x.double() if _is_integer(x) else x
    return (exact * scale + bias if bias_after_scale else (exact + bias) * scale).to(x.dtype)


@plain("clip", takes_bf16=True)
def clip(x: Tensor, *, min: float | None, max: float | None) -> Tensor:
    if min is None and max is None:
        return x
    return torch.clamp(x, _bound_for(x, min), _bound_for(x, max))


def _bound_for(x: Tensor, bound: float | None) -> float | None:
    """Return the nearest bound that x's dtype can hold, since torch refuses any other."""
    if bound is None:
        return None
    if _is_integer(x):
        integers = torch.iinfo(x.dtype)
        return int(min(max(bound, integers.min), integers.max))
    return torch.tensor(bound, dtype=torch.float64).to(x.dtype).item()


def _is_integer(x: Tensor) -> bool:
    return not (x.is_floating_point() or x.is_complex())
