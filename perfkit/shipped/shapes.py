"""Fixes the shape of each input, from what the model declares and what the user gives."""

import shlex
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from perfkit.errors import PerfkitError
from perfkit.shipped.arrays import UNNAMED, InputType, Shape, Shapes


def with_shapes(declared: Mapping[str, InputType], shapes: Shapes) -> dict[str, InputType]:
    """A named dimension that one given shape fixes is fixed for the other inputs too."""
    found = defaultdict(set)
    for name, shape in shapes.items():
        if name not in declared:
            names = ", ".join(map(repr, declared))
            raise PerfkitError(f"it has no input {name!r}; give --shape for one of: {names}")
        dimensions = declared[name].dimensions or ()
        if not declared[name].admits(shape):
            raise PerfkitError(
                f"the input {name!r} is [{', '.join(map(str, dimensions))}], so it cannot be "
                f"{list(shape)}; give --shape its rank and its fixed sizes"
            )
        for dimension, size in zip(dimensions, shape, strict=False):
            found[dimension].add(size)
    # Exporters reuse a name for sizes that differ, so a name with two sizes fixes nothing.
    sizes = {name: min(each) for name, each in found.items() if len(each) == 1 and name != UNNAMED}

    def fixed(name: str, kind: InputType) -> InputType:
        if name in shapes:
            return replace(kind, dimensions=tuple(shapes[name]))
        if kind.dimensions is None:
            return kind
        return replace(kind, dimensions=tuple(sizes.get(size, size) for size in kind.dimensions))

    return {name: fixed(name, kind) for name, kind in declared.items()}


def fixed_shape(name: str, kind: InputType) -> Shape:
    """Return the input's shape, or say which `--shape` would fix it."""
    dimensions = (UNNAMED,) if kind.dimensions is None else kind.dimensions
    unfixed = [
        f"axis {axis}" if size == UNNAMED else repr(size)
        for axis, size in enumerate(dimensions)
        if isinstance(size, str)
    ]
    if unfixed:
        pattern = [f"<{size}>" if isinstance(size, str) else str(size) for size in dimensions]
        raise PerfkitError(
            f"the input {name!r} has no fixed size for {' and '.join(unfixed)}; "
            f"give --shape {shlex.quote(name)}={'x'.join(pattern)}"
        )
    return tuple(map(int, dimensions))
