"""Finds the tensors in tuples, lists, dicts and dataclasses, and names them by where they lie."""

import copy
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor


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
