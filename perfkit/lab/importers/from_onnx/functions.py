"""Ops that ONNX itself defines by other ops. We import that definition."""

from collections.abc import Mapping, Sequence
from typing import Any

from onnx import AttributeProto, FunctionProto, NodeProto, TypeProto, defs, helper

from perfkit.lab.importers.building.value import Value
from perfkit.lab.importers.from_onnx.tensors import ELEMENT_TYPES
from perfkit.lab.ir.spec import require

EXPANDED_OPS = frozenset(
    {"Attention", "RotaryEmbedding", "RMSNormalization", "MeanVarianceNormalization"}
    | {"Celu", "Selu", "Shrink", "Softsign", "ThresholdedRelu", "GeGLU", "SwiGLU"}
    | {"CenterCropPad"}
)


def standard_function(
    node: NodeProto,
    attributes: Mapping[str, AttributeProto],
    operands: Sequence[Value | None],
    opset: int,
) -> FunctionProto:
    """Return ONNX's own definition of the node, with the defaults of its attributes."""
    schema: Any = defs.get_schema(node.op_type, opset)
    if schema.has_context_dependent_function:
        version = _nearest(schema.context_dependent_function_opset_versions, opset)
        types = [_type_proto(operand).SerializeToString() for operand in operands]
        body = schema.get_context_dependent_function_with_opset_version(
            version, _with_attributes(node, attributes).SerializeToString(), types
        )
    else:
        version = _nearest(schema.function_opset_versions, opset)
        body = schema.get_function_with_opset_version(version)
    require(body, "ONNX does not define it for these operands and attributes")
    function: FunctionProto = FunctionProto.FromString(body)
    defaults = (attribute.default_value for attribute in schema.attributes.values())
    function.attribute_proto.extend(default for default in defaults if default.name)
    return function


def _with_attributes(node: NodeProto, attributes: Mapping[str, AttributeProto]) -> NodeProto:
    resolved = helper.make_node(node.op_type, node.input, node.output)
    for name, attribute in attributes.items():
        resolved.attribute.append(attribute)
        resolved.attribute[-1].name = name
    return resolved


def _nearest(versions: Sequence[int], opset: int) -> int:
    return min(versions, key=lambda version: abs(version - opset))


def _type_proto(operand: Value | None) -> TypeProto:
    if operand is None:
        return TypeProto()
    return helper.make_tensor_type_proto(ELEMENT_TYPES[operand.dtype], operand.shape)
