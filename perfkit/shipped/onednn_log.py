"""Reads which primitives ran from oneDNN's verbose log."""

import os
import re
from typing import NamedTuple

# The primitive, its implementation, and the type of its first source.
_EXECUTED = re.compile(r",exec,cpu,(\w+),([^,]+),[^,]*,(?:src|data)[_:](\w+?):")


class Primitive(NamedTuple):
    kind: str
    implementation: str
    dtype: str

    def __str__(self) -> str:
        return f"onednn {self.kind} {self.implementation}"


def primitives(log: str) -> list[Primitive]:
    """List those that compute. A reorder only prepares their operands."""
    return [Primitive(*found) for found in _EXECUTED.findall(log) if found[0] != "reorder"]


def is_on() -> bool:
    """Tell whether the user has turned the log on, in which case it must not be turned off."""
    return any(os.environ.get(f"{name}_VERBOSE", "0") != "0" for name in ("ONEDNN", "DNNL"))
