"""The few exported ops that cannot even run as opaque nodes, and the one error that lists them."""

import operator

from torch import Tensor, fx
from torch._ops import OpOverload

from perfkit.errors import PerfkitError


def results_of(node: fx.Node) -> list[object]:
    """List the results that torch expects of the node. An assertion has none."""
    expected = node.meta.get("val")
    if isinstance(expected, list | tuple):
        return list(expected)
    return [] if expected is None else [expected]


def check_supported(graph: fx.Graph) -> None:
    calls = [node for node in graph.nodes if node.op == "call_function"]
    dynamic = {node for node in calls if not all(map(_is_static, results_of(node)))}
    # What merely inherits a size that depends on the data is not at fault.
    culprits = {node for node in dynamic if dynamic.isdisjoint(node.all_input_nodes)}
    culprits.update(node for node in calls if node not in dynamic and not _is_plain_call(node))
    if culprits:
        listed = ", ".join(sorted({str(node.target) for node in culprits}))
        raise PerfkitError(
            f"it uses ops that depend on the data for a shape or a branch, or on the layout in "
            f"memory: {listed}; leave them out of the module"
        )


def _is_static(result: object) -> bool:
    return isinstance(result, Tensor) and all(isinstance(size, int) for size in result.shape)


def _is_plain_call(node: fx.Node) -> bool:
    if "as_strided" in str(node.target):  # An opaque node sees its operands as dense copies.
        source = node.all_input_nodes[0].meta["val"]
        return bool(source.is_contiguous() and source.storage_offset() == 0)
    return isinstance(node.target, OpOverload) or node.target is operator.getitem
