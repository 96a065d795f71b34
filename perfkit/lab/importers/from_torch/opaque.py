"""Writes an ATen call that we do not know as one opaque node."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from perfkit.lab.importers.building.emitter import Emitter
from perfkit.lab.importers.building.value import Value
from perfkit.lab.ir.spec import InvalidOp
from perfkit.lab.ir.tensor_type import TensorType


def emit_opaque(
    emit: Emitter,
    target: str,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    results: Sequence[TensorType],
) -> list[Value]:
    operands: list[Value] = []
    attrs = {
        "args": _encoded(args, operands),
        "kwargs": {name: _encoded(argument, operands) for name, argument in kwargs.items()},
        "results": [(kind.shape, kind.dtype) for kind in results],
    }
    return emit.several("aten", *operands, target=target, **attrs)


def _encoded(argument: Any, operands: list[Value]) -> Any:
    match argument:
        case None | bool() | int() | float() | str():
            return argument
        case Value():
            operands.append(argument)
            return {"operand": len(operands) - 1}
        case list() | tuple():
            return [_encoded(item, operands) for item in argument]
        case torch.dtype() | torch.layout() | torch.memory_format():
            return {"torch": str(argument).removeprefix("torch.")}
        case torch.device():
            return "cpu"
        case complex():
            return {"complex": [argument.real, argument.imag]}
    raise InvalidOp(f"it takes a {type(argument).__name__}, which a graph cannot hold")
