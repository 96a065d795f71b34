"""An ATen op that perfkit does not know, and leaves to torch."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor

from perfkit.lab.runtime.plain_kernel import plain


@plain("aten", takes_bf16=True)
def aten(
    *operands: Tensor, target: str, args: list[Any], kwargs: dict[str, Any], results: Any
) -> Tensor | Sequence[Tensor]:
    dense = [operand.contiguous() for operand in operands]  # A view op may need that.
    keywords = {name: _decoded(argument, dense) for name, argument in kwargs.items()}
    returned = attrgetter(target)(torch.ops)(*_decoded(args, dense), **keywords)
    tensors = [returned] if isinstance(returned, Tensor) else returned
    return tensors[0] if len(results) == 1 else tensors


def _decoded(argument: Any, operands: Sequence[Tensor]) -> Any:
    match argument:
        case list():
            return [_decoded(item, operands) for item in argument]
        case {"operand": position}:
            return operands[position]
        case {"torch": name}:
            return getattr(torch, name)
        case {"complex": parts}:
            return complex(*parts)
    return argument
