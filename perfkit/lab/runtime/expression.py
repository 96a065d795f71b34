"""What a node lowers to: nested calls on run-time values, with everything else already bound."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor


@dataclass(frozen=True, eq=False)
class Variable:
    """A variable's contents exist only at run time. It has a `buffer` if its address is fixed."""

    name: str
    buffer: Tensor | None = None


@dataclass(frozen=True, eq=False)
class Call:
    function: Callable[..., Any]
    args: tuple[Any, ...]
    keywords: Mapping[str, Any]


Expression = Variable | Call | Tensor


def call(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Expression:
    """Record a call for the program to make, or make it now if it needs no run-time value."""
    if any(isinstance(arg, Variable | Call) for arg in args):
        return Call(function, args, keywords)
    result: Tensor = function(*args, **keywords)
    return result


def buffer_of(x: Expression) -> Tensor | None:
    """Return the buffer that holds x in every run, if that is known."""
    return x.buffer if isinstance(x, Variable) else x if isinstance(x, Tensor) else None


def widened(x: Expression) -> Expression:
    return call(Tensor.float, x)


def rounded(x: Expression) -> Expression:
    return call(Tensor.bfloat16, x)
