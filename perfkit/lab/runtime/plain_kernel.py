"""Plain kernels: what each op means, in public torch calls.

One takes the op's operands as tensors and all its attributes as keywords. It returns a tensor, or
a sequence if the node has several results, and never writes to an operand. The reference runs
nothing else; the tuned program uses one where it has nothing better.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from torch import Tensor

from perfkit.lab.ir.spec import import_all

Function = Callable[..., Tensor | Sequence[Tensor]]
FunctionT = TypeVar("FunctionT", bound=Function)

_KERNELS: dict[str, "PlainKernel"] = {}


@dataclass(frozen=True)
class PlainKernel:
    function: Function
    takes_bf16: bool


def plain(op: str, *, takes_bf16: bool = False) -> Callable[[FunctionT], FunctionT]:
    """Declare an op's plain kernel.

    `takes_bf16` promises that on bf16 tensors it rounds once and is fast on every CPU. Without it,
    the tuned program widens bf16 operands to fp32 and rounds the results.
    """

    def declare(function: FunctionT) -> FunctionT:
        if op in _KERNELS:
            raise ValueError(f"the op {op} has two plain kernels")
        _KERNELS[op] = PlainKernel(function, takes_bf16)
        return function

    return declare


def plain_kernel(op: str) -> PlainKernel:
    import_all("perfkit.lab.runtime.plain")
    return _KERNELS[op]
