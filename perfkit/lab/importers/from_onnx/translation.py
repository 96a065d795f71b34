"""Walks a model's nodes, through its functions and fixed branches, and builds the graph."""

import inspect
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto
from onnx.defs import SchemaError
from onnx.helper import get_attribute_value

from perfkit.errors import PerfkitError
from perfkit.lab.importers.building.builder import FoldingBuilder, check_constant_bytes
from perfkit.lab.importers.building.value import Value
from perfkit.lab.importers.from_onnx.functions import EXPANDED_OPS, standard_function
from perfkit.lab.importers.from_onnx.registry import OnnxEmitter, translators
from perfkit.lab.importers.from_onnx.support import function_key, local_functions, standard_opset
from perfkit.lab.importers.from_onnx.tensors import stored_array, stored_type
from perfkit.lab.ir.graph import Graph, GraphError
from perfkit.lab.ir.spec import InvalidOp, require
from perfkit.lab.ir.tensor_type import TensorType

MAX_NODES = 100_000
MAX_NESTING = 32
# What a translator raises on a node that breaks ONNX's own rules.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, SchemaError)

Operands = Sequence[Value | None]


@dataclass(frozen=True)
class Scope:
    """A scope holds what the nodes of one graph, branch or function body can see."""

    opset: int
    values: ChainMap[str, Value | None] = field(default_factory=ChainMap)
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)
    prefix: str = ""
    depth: int = 0

    def value(self, name: str) -> Value | None:
        require(not name or name in self.values, f"{name!r} is used before it is defined")
        return self.values[name] if name else None

    def resolved(self, node: NodeProto) -> dict[str, AttributeProto]:
        """Return the node's attributes, looking up those that refer to its function's."""
        found = {
            given.name: self.attributes.get(given.ref_attr_name) if given.ref_attr_name else given
            for given in node.attribute
        }
        return {name: attribute for name, attribute in found.items() if attribute is not None}


class OnnxTranslator:
    def __init__(self, model: ModelProto, folder: Path) -> None:
        self._model = model
        self._folder = folder
        self._functions = local_functions(model)
        self._builder = FoldingBuilder()
        self._node_count = 0

    def graph(self, inputs: Mapping[str, TensorType]) -> Graph:
        builder, main = self._builder, self._model.graph
        scope = Scope(standard_opset(self._model.opset_import))
        for name, kind in inputs.items():
            scope.values[name] = builder.value(builder.input(name, kind.shape, kind.dtype))
        try:
            results = zip(main.output, self._subgraph(main, scope), strict=True)
        except InvalidOp as problem:
            raise PerfkitError(f"{problem}; export the model again") from None
        return builder.finish({output.name: value.name for output, value in results if value})

    def _subgraph(self, graph: GraphProto, scope: Scope) -> Operands:
        require(not graph.sparse_initializer, "sparse weights are not supported")
        check_constant_bytes(sum(stored_type(tensor).nbytes for tensor in graph.initializer))
        for tensor in graph.initializer:
            scope.values[tensor.name] = self._constant(tensor.name, tensor)
        self._nodes(graph.node, scope)
        return [scope.value(output.name) for output in graph.output]

    def _nodes(self, nodes: Sequence[NodeProto], scope: Scope) -> None:
        self._node_count += len(nodes)
        if self._node_count > MAX_NODES or scope.depth > MAX_NESTING:
            raise PerfkitError(
                f"it passes the limit of {MAX_NODES:,} nodes, or of {MAX_NESTING} nested functions "
                "and branches; import a part of the model"
            )
        for node in nodes:
            name = scope.prefix + str(node.name or next(filter(None, node.output), node.op_type))
            try:
                results = self._node(node, name, scope)
                missing = [output for output in node.output[len(results) :] if output]
                require(not missing, f"its optional outputs {missing} are not supported")
            except InvalidOp as problem:
                raise GraphError(f"node {name!r} ({node.op_type}): {problem}") from None
            except _MALFORMED as error:
                cause = str(error).partition("\n")[0]
                raise GraphError(
                    f"node {name!r} ({node.op_type}): its operands or attributes are not valid "
                    f"({cause}); check the model with onnx.checker"
                ) from error
            scope.values.update(zip(node.output, results, strict=False))

    def _node(self, node: NodeProto, name: str, scope: Scope) -> Operands:
        operands, attributes = [scope.value(value) for value in node.input], scope.resolved(node)
        inner = replace(scope, prefix=f"{name}/", depth=scope.depth + 1)
        if function := self._functions.get(function_key(node)):
            return self._call(function, operands, attributes, inner)
        if node.op_type in EXPANDED_OPS:
            function = standard_function(node, attributes, operands, scope.opset)
            return self._call(function, operands, attributes, inner)
        if node.op_type == "If":
            (condition,) = operands
            taken = "then_branch" if condition and condition.known("condition") else "else_branch"
            inner = replace(inner, values=scope.values.new_child())
            return self._subgraph(attributes[taken].g, inner)
        for attribute in attributes:
            known = attribute in _signature(node.op_type).parameters
            require(known, f"its attribute {attribute!r} is not supported")
        with self._builder.source_op(name) as name:
            emit = OnnxEmitter(self._builder, name, scope.opset, len(node.output))
            keywords = {key: self._attribute(name, value) for key, value in attributes.items()}
            results = translators()[node.op_type](emit, *operands, **keywords)
        return [results] if isinstance(results, Value) else results

    def _call(
        self,
        function: FunctionProto,
        operands: Operands,
        attributes: Mapping[str, AttributeProto],
        scope: Scope,
    ) -> Operands:
        given = dict(zip(function.input, operands, strict=False))
        defaults = {attribute.name: attribute for attribute in function.attribute_proto}
        scope = replace(
            scope,
            opset=standard_opset(function.opset_import, scope.opset),
            values=ChainMap(given, dict.fromkeys([*function.input, *function.output])),
            attributes={**defaults, **attributes},
        )
        self._nodes(function.node, scope)
        return [scope.value(name) for name in function.output]

    def _attribute(self, node_name: str, attribute: AttributeProto) -> Any:
        if attribute.type == AttributeProto.TENSOR:
            return self._constant(f"{node_name}.{attribute.name}", attribute.t)
        value = get_attribute_value(attribute)
        return value.decode() if isinstance(value, bytes) else value

    def _constant(self, name: str, tensor: TensorProto) -> Value:
        array = stored_array(tensor, self._folder)
        return self._builder.constant(name, array, stored_type(tensor).dtype)


@cache
def _signature(op_type: str) -> inspect.Signature:
    require(op_type in translators(), "the op is not supported")
    return inspect.signature(translators()[op_type])
