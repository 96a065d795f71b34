"""Finds where a program spends its time, and where its error grows."""

import statistics
from dataclasses import dataclass

from perfkit.lab.engines import Program
from perfkit.lab.ir.graph import Array, Node
from perfkit.lab.models.model import Model
from perfkit.lab.runtime.reference import reference_values
from perfkit.shipped.accuracy import relative_error

RUNS = 15


@dataclass(frozen=True)
class NodeProfile:
    """`error` is that of the node's result, and `error_added` what its inputs did not have.

    Both are None for a node that the reference lacks, such as a conversion, and for NMS.
    """

    name: str
    op: str
    precision: str
    seconds: float
    error: float | None
    error_added: float | None


def profile_nodes(model: Model, program: Program) -> tuple[NodeProfile, ...]:
    graph = program.graph_as_run
    errors = _value_errors(model, program)
    profiles = []
    for node, seconds in zip(graph.nodes, program.time_nodes(model.inputs, RUNS), strict=True):
        inherited = max((errors.get(value, 0.0) for value in node.inputs), default=0.0)
        error = added = None
        if measured := [errors[value] for value in node.outputs if value in errors]:
            error = max(measured)
            added = 0.0 if error == inherited else error - inherited
        else:
            errors.update(dict.fromkeys(node.outputs, inherited))
        median = statistics.median(seconds)
        profiles.append(NodeProfile(node.name, node.op, node.precision, median, error, added))
    return tuple(profiles)


def _value_errors(model: Model, program: Program) -> dict[str, float]:
    originals = {
        value: original
        for node in program.graph.nodes
        for value in node.outputs
        if node.op != "multiclass_nms" and (original := program.counterpart(node, value))
    }
    expected = reference_values(model.graph, model.inputs, list(originals.values()))
    errors = {}

    def compare(_: Node, name: str, contents: Array) -> None:
        if name in originals:
            errors[name] = relative_error(contents, expected[originals[name]])

    program.watch(model.inputs, compare)
    return errors
