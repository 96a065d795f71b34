"""Reads shapes as people type them."""

import re
from collections.abc import Iterable

from perfkit.errors import PerfkitError
from perfkit.lab.ir.tensor_type import Shape


def parse_shapes(texts: Iterable[str]) -> dict[str, Shape]:
    """Parse texts such as `image=1x3x320x320`. Commas and brackets are accepted too."""
    shapes: dict[str, Shape] = {}
    for text in texts:
        name, _, sizes = (part.strip() for part in text.rpartition("="))
        parts = re.split(r"\s*[xX×,*]\s*", sizes.strip("[](), "))
        if not name or not all(re.fullmatch(r"0*[1-9][0-9]{0,11}", part) for part in parts):
            raise PerfkitError(
                f"cannot read the shape {text!r}; write NAME=1x3x320x320, with sizes above 0"
            )
        shape = tuple(map(int, parts))
        if shapes.setdefault(name, shape) != shape:
            raise PerfkitError(f"the input {name!r} is given two shapes; keep one")
    return shapes
