"""The type of each input, from what the model declares and the shapes that the user gives."""

from onnx import GraphProto, TensorShapeProto, ValueInfoProto

from perfkit.errors import PerfkitError
from perfkit.lab.importers.from_onnx.tensors import dtype_of
from perfkit.lab.ir.tensor_type import Shapes, TensorType
from perfkit.shipped.arrays import UNNAMED, InputType
from perfkit.shipped.shapes import fixed_shape, with_shapes


def input_types(graph: GraphProto, shapes: Shapes) -> dict[str, TensorType]:
    weights = {tensor.name for tensor in graph.initializer}
    inputs = {value.name: value for value in graph.input if value.name not in weights}
    kinds = with_shapes({name: _declared(value) for name, value in inputs.items()}, shapes)
    return {
        name: TensorType(
            fixed_shape(name, kinds[name]),
            dtype_of(value.type.tensor_type.elem_type, f"the input {name!r}"),
        )
        for name, value in inputs.items()
    }


def _declared(value: ValueInfoProto) -> InputType:
    if not value.type.HasField("tensor_type"):
        raise PerfkitError(f"the input {value.name!r} is no tensor; export it with tensor inputs")
    tensor = value.type.tensor_type
    dimensions = tuple(map(_dimension, tensor.shape.dim)) if tensor.HasField("shape") else None
    return InputType(dimensions, "")


def _dimension(dimension: TensorShapeProto.Dimension) -> int | str:
    if dimension.HasField("dim_value") and dimension.dim_value >= 0:
        return int(dimension.dim_value)
    return " ".join(str(dimension.dim_param).split()) or UNNAMED
