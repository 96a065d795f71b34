"""Walks an exported graph and builds ours."""

import operator
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

from torch import Tensor, fx

from perfkit.lab.importers.building.builder import FoldingBuilder, check_constant_bytes
from perfkit.lab.importers.building.value import Value
from perfkit.lab.importers.from_torch.exporting import ExportedModule
from perfkit.lab.importers.from_torch.opaque import emit_opaque
from perfkit.lab.importers.from_torch.registry import AtenEmitter, translators
from perfkit.lab.importers.from_torch.support import check_supported, results_of
from perfkit.lab.ir.builder import check_limits
from perfkit.lab.ir.graph import Graph, GraphError
from perfkit.lab.ir.spec import InvalidOp, require
from perfkit.lab.ir.tensor_type import DType, TensorType
from perfkit.lab.runtime.tensors import to_array


def translate(exported: ExportedModule) -> Graph:
    check_supported(exported.graph)
    check_constant_bytes(sum(tensor.nbytes for _, tensor in exported.weights.values()))
    builder = FoldingBuilder()
    nodes = {node.name: node for node in exported.graph.nodes}
    values: dict[str, Any] = {}
    for placeholder, name in exported.inputs.items():
        (kind,) = _result_types(nodes[placeholder])
        values[placeholder] = builder.value(builder.input(name, kind.shape, kind.dtype))
    for placeholder, (name, tensor) in exported.weights.items():
        require(tensor.is_cpu and not tensor.is_sparse, f"{name} must be dense, and on the CPU")
        (kind,) = _result_types(nodes[placeholder])
        values[placeholder] = builder.constant(name, to_array(tensor), kind.dtype)
    for node in nodes.values():
        if node.op == "call_function" and results_of(node):
            args, kwargs = fx.map_arg((node.args, node.kwargs), lambda arg: values[arg.name])
            values[node.name] = _call(builder, node, exported.name_of(node), args, kwargs)
    return builder.finish({name: values[node.name].name for name, node in exported.outputs.items()})


def _call(
    builder: FoldingBuilder,
    node: fx.Node,
    name: str,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> Any:
    if node.target is operator.getitem:
        return args[0][args[1]]
    types = _result_types(node)
    with builder.source_op(name) as name:
        emit = AtenEmitter(builder, name, types[0])
        results = _translated(emit, node, args, kwargs)
        results = results or emit_opaque(emit, str(node.target), args, kwargs, types)
    return results[0] if isinstance(node.meta["val"], Tensor) else results


def _translated(
    emit: AtenEmitter, node: fx.Node, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Sequence[Value] | None:
    """Translate the op, unless a result that is read would get another type than torch's."""
    translator = translators().get(str(node.target))
    if translator is None:
        return None
    rest = cast(Any, node.target)._schema.arguments[len(args) :]
    with suppress(InvalidOp, GraphError):
        found = translator(emit, *args, *(kwargs.get(a.name, a.default_value) for a in rest))
        results = [found] if isinstance(found, Value) else found
        has_one = isinstance(node.meta["val"], Tensor)
        read = [0] if has_one else [cast(int, user.args[1]) for user in node.users]
        types = _result_types(node)
        if all(index < len(results) and results[index].type == types[index] for index in read):
            return results
    return None


def _result_types(node: fx.Node) -> list[TensorType]:
    types = [
        TensorType(tuple(result.shape), cast(DType, str(result.dtype).removeprefix("torch.")))
        for result in cast(list[Tensor], results_of(node))
    ]
    for kind in types:
        check_limits(node.name, kind)
    return types
