"""Which ONNX ops we take, and the one error that lists all of a model's others."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache

from onnx import FunctionProto, ModelProto, NodeProto, OperatorSetIdProto, defs

from perfkit.errors import PerfkitError
from perfkit.lab.importers.from_onnx.functions import EXPANDED_OPS
from perfkit.lab.importers.from_onnx.registry import translators

OLDEST_OPSET = 11
_STANDARD_DOMAINS = ("", "ai.onnx")


@cache
def supported_ops() -> frozenset[str]:
    return frozenset({*translators(), *EXPANDED_OPS, "If"})


def standard_opset(imports: Iterable[OperatorSetIdProto], default: int = OLDEST_OPSET) -> int:
    return next((entry.version for entry in imports if entry.domain in _STANDARD_DOMAINS), default)


def local_functions(model: ModelProto) -> dict[tuple[str, str, str], FunctionProto]:
    return {(f.domain, f.name, f.overload): f for f in model.functions}


def function_key(node: NodeProto) -> tuple[str, str, str]:
    return node.domain, node.op_type, node.overload


def check_supported(model: ModelProto) -> None:
    opset, newest = standard_opset(model.opset_import), defs.onnx_opset_version()
    nodes = list(_reachable_nodes(model))
    if not 0 < opset <= newest or any(_has_changed(node.op_type, opset) for node in nodes):
        raise PerfkitError(
            f"it uses opset {opset}; export it for an opset from {OLDEST_OPSET} to {newest}, "
            "or convert it with onnx.version_converter"
        )
    unsupported = Counter(
        name for node in nodes if (name := _qualified_name(node)) not in supported_ops()
    )
    if unsupported:
        listed = ", ".join(f"{name} (×{count})" for name, count in sorted(unsupported.items()))
        raise PerfkitError(
            f"it uses ops that perfkit does not support: {listed}; pass --as-is to run it on its "
            "engine, or export the model without them"
        )


def _reachable_nodes(model: ModelProto) -> Iterator[NodeProto]:
    """Yield the nodes of the graph, its branches and its functions, but not the calls."""
    functions = local_functions(model)
    unvisited = dict(functions)
    pending = list(model.graph.node)
    while pending:
        node = pending.pop()
        pending += (inner for attribute in node.attribute for inner in attribute.g.node)
        if function_key(node) not in functions:
            yield node
        elif function := unvisited.pop(function_key(node), None):
            pending += function.node


def _qualified_name(node: NodeProto) -> str:
    name = (
        f"{node.op_type}" if node.domain in _STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"
    )
    return name if name.isprintable() else repr(name)


def _has_changed(op_type: str, opset: int) -> bool:
    """Tell whether an op from before the oldest supported opset has changed its meaning."""
    if opset >= OLDEST_OPSET or op_type not in supported_ops():
        return False
    return not defs.has(op_type, OLDEST_OPSET) or (
        defs.get_schema(op_type, OLDEST_OPSET).since_version > opset
    )
