"""Finds the tensors in tuples, lists, dicts and dataclasses, and names them by where they lie."""

import copy
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from perfkit.shipped.arrays import Array


def map_tensors(item: Any, name: str, change: Callable[[str, Tensor], Tensor]) -> Any:
    """Copy `item`, with `change(name, tensor)` in the place of each tensor."""

    def inner(key: object, part: Any) -> Any:
        return map_tensors(part, f"{name}.{key}" if name else str(key), change)

    if isinstance(item, Tensor):
        return change(name, item)
    if isinstance(item, Mapping):
        return {key: inner(key, part) for key, part in item.items()}
    if dataclasses.is_dataclass(item) and not isinstance(item, type):
        changed = copy.copy(item)
        for field in dataclasses.fields(item):
            # A plain assignment would fail on a frozen dataclass.
            object.__setattr__(changed, field.name, inner(field.name, getattr(item, field.name)))
        return changed
    if isinstance(item, tuple) and hasattr(item, "_fields"):
        return type(item)(*map(inner, item._fields, item))
    if isinstance(item, tuple | list):
        parts = [inner(index, part) for index, part in enumerate(item)]
        return parts if isinstance(item, list) else tuple(parts)
    return item


def named_tensors(item: Any, name: str = "") -> dict[str, Tensor]:
    found: dict[str, Tensor] = {}
    map_tensors(item, name, found.setdefault)
    return found


def named_outputs(result: Any) -> dict[str, Tensor]:
    is_unnamed = isinstance(result, Tensor) or type(result) in (tuple, list)
    return named_tensors(result, "output" if is_unnamed else "")


def to_array(tensor: Tensor) -> Array:
    """numpy has no bfloat16, so that comes as float32."""
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
