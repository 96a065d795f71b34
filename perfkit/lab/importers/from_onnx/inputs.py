"""Fixes the shape of each input, from what the model declares and what the user gives."""

import shlex
from collections import defaultdict

from onnx import GraphProto, TensorShapeProto, ValueInfoProto

from perfkit.errors import PerfkitError
from perfkit.lab.importers.from_onnx.tensors import dtype_of
from perfkit.lab.ir.tensor_type import Shape, Shapes, TensorType

# A size, or the name of a dimension that is left open.
Dimensions = list[int | str]
_UNNAMED = "?"


def input_types(graph: GraphProto, shapes: Shapes) -> dict[str, TensorType]:
    """A named dimension that one given shape fixes is fixed for the other inputs too."""
    weights = {tensor.name for tensor in graph.initializer}
    inputs = {value.name: value for value in graph.input if value.name not in weights}
    for name in shapes:
        if name not in inputs:
            names = ", ".join(map(repr, inputs))
            raise PerfkitError(f"it has no input {name!r}; give --shape for one of: {names}")
    declared = {name: _declared(value, shapes.get(name)) for name, value in inputs.items()}
    sizes = _named_sizes(declared, shapes)
    fixed = {
        name: list(shapes.get(name) or (sizes.get(size, size) for size in dimensions))
        for name, dimensions in declared.items()
    }
    _check_all_fixed(fixed)
    return {
        name: TensorType(
            tuple(map(int, fixed[name])),
            dtype_of(value.type.tensor_type.elem_type, f"the input {name!r}"),
        )
        for name, value in inputs.items()
    }


def _declared(value: ValueInfoProto, given: Shape | None) -> Dimensions:
    if not value.type.HasField("tensor_type"):
        raise PerfkitError(f"the input {value.name!r} is no tensor; export it with tensor inputs")
    if not value.type.tensor_type.HasField("shape"):
        return [_UNNAMED] * len(given) if given else [_UNNAMED]
    declared = [_dimension(dimension) for dimension in value.type.tensor_type.shape.dim]
    if given is not None and not _fits(given, declared):
        raise PerfkitError(
            f"the input {value.name!r} is [{', '.join(map(str, declared))}], so it cannot be "
            f"{list(given)}; give --shape its rank and its fixed sizes"
        )
    return declared


def _dimension(dimension: TensorShapeProto.Dimension) -> int | str:
    if dimension.HasField("dim_value") and dimension.dim_value >= 0:
        return int(dimension.dim_value)
    return " ".join(str(dimension.dim_param).split()) or _UNNAMED


def _fits(given: Shape, declared: Dimensions) -> bool:
    return len(given) == len(declared) and all(
        isinstance(wanted, str) or wanted == size
        for wanted, size in zip(declared, given, strict=True)
    )


def _named_sizes(declared: dict[str, Dimensions], shapes: Shapes) -> dict[int | str, int | str]:
    """Exporters reuse a name for sizes that differ, so a name with two sizes fixes nothing."""
    sizes = defaultdict(set)
    for name, shape in shapes.items():
        for dimension, size in zip(declared[name], shape, strict=True):
            sizes[dimension].add(size)
    sizes.pop(_UNNAMED, None)
    return {dimension: min(found) for dimension, found in sizes.items() if len(found) == 1}


def _check_all_fixed(inputs: dict[str, Dimensions]) -> None:
    for name, dimensions in inputs.items():
        unfixed = [
            f"axis {axis}" if size == _UNNAMED else repr(size)
            for axis, size in enumerate(dimensions)
            if isinstance(size, str)
        ]
        if unfixed:
            pattern = [f"<{size}>" if isinstance(size, str) else str(size) for size in dimensions]
            raise PerfkitError(
                f"the input {name!r} has no fixed size for {' and '.join(unfixed)}; "
                f"give --shape {shlex.quote(name)}={'x'.join(pattern)}"
            )
