"""A program as data, for the tracker to diff between two commits."""

import math
from typing import Any

from perfkit.lab.engines import Program
from perfkit.lab.ir.graph import Array, Node
from perfkit.shipped.cases import DESCRIPTION_VERSION, TIMED_RUNS, sampled


def describe(program: Program) -> dict[str, Any]:
    """Precisions, kernels and attributes are those with which the engine ran each node."""
    inputs, graph = program.model.inputs, program.graph_as_run
    values: dict[str, list[float]] = {}

    def sample(node: Node, name: str, contents: Array) -> None:
        if name == node.outputs[0]:
            values[node.name] = sampled(contents)

    program.watch(inputs, sample)
    counts = {}
    if graph.nodes_of("multiclass_nms"):
        found = program.nms_values(inputs).items()
        counts = {name: {"candidates": int(results[-1].sum())} for name, results in found}
    nodes = [
        {
            "name": node.name,
            "op": node.op,
            "precision": node.precision,
            "rule": str(node.rule),
            "reason": node.reason,
            "kernel": program.executions[node.name].kernel,
            "attrs": {k: _plain(v) for k, v in node.attrs.items()} | counts.get(node.name, {}),
            "seconds": seconds,
            "result": program.counterpart(node, node.outputs[0]),
            "values": values.get(node.name, []),
        }
        for node, seconds in zip(graph.nodes, program.time_nodes(inputs, TIMED_RUNS), strict=True)
    ]
    return {"version": DESCRIPTION_VERSION, "nodes": nodes}


def _plain(attribute: Any) -> bool | int | float | str | None:
    """A number keeps six digits, which is all that Paddle prints."""
    if isinstance(attribute, float) and math.isfinite(attribute):
        return float(f"{attribute:.6g}")
    return attribute if isinstance(attribute, int | str | None) else str(attribute)
