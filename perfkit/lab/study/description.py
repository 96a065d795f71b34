"""A program as data, for the tracker to diff between two commits."""

import math
from typing import Any

import numpy as np

from perfkit.lab.engines import Program
from perfkit.lab.ir.graph import Array, Node

VERSION = 1
TIMED_RUNS = 15
SAMPLED_VALUES = 64
# Strict JSON has no NaN or infinity, and a diff must still see them.
NOT_FINITE = 1e30


def describe(program: Program) -> dict[str, Any]:
    """Precisions, kernels and attributes are those with which the engine ran each node."""
    inputs, graph = program.model.inputs, program.graph_as_run
    values: dict[str, list[float]] = {}

    def sample(node: Node, name: str, contents: Array) -> None:
        if name == node.outputs[0]:
            values[node.name] = _sampled(contents)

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
    return {"version": VERSION, "nodes": nodes}


def _plain(attribute: Any) -> bool | int | float | str | None:
    """A number keeps six digits, which is all that Paddle prints."""
    if isinstance(attribute, float) and math.isfinite(attribute):
        return float(f"{attribute:.6g}")
    return attribute if isinstance(attribute, int | str | None) else str(attribute)


def _sampled(contents: Array) -> list[float]:
    """The positions depend on the size alone, and count in logical order, whatever the layout."""
    count = min(SAMPLED_VALUES, contents.size)
    positions = np.sort(np.random.default_rng(0).choice(contents.size, count, replace=False))
    picked = map(float, contents.flat[positions].real)
    return [value if math.isfinite(value) else NOT_FINITE for value in picked]
