"""A program as data, for the tracker to diff between two commits."""

import math
from typing import Any

import numpy as np

from perfkit.lab.ir.graph import Array, Node
from perfkit.lab.models.model import Model
from perfkit.lab.runtime.program import Program

VERSION = 1
TIMED_RUNS = 15
SAMPLED_VALUES = 64
# Strict JSON has no NaN or infinity, and a diff must still see them.
NOT_FINITE = 1e30


def describe(model: Model, program: Program) -> dict[str, Any]:
    values: dict[str, list[float]] = {}

    def sample(node: Node, name: str, contents: Array) -> None:
        if name == node.outputs[0]:
            values[node.name] = _sampled(contents)

    program.watch(model.inputs, sample)
    timings = program.time_nodes(model.inputs, TIMED_RUNS)
    nodes = [
        {
            "name": node.name,
            "op": node.op,
            "precision": node.precision,
            "rule": str(node.rule),
            "reason": node.reason,
            "seconds": seconds,
            "values": values[node.name],
        }
        for node, seconds in zip(program.graph.nodes, timings, strict=True)
    ]
    return {"version": VERSION, "nodes": nodes}


def _sampled(contents: Array) -> list[float]:
    """The positions depend on the size alone, and count in logical order, whatever the layout."""
    count = min(SAMPLED_VALUES, contents.size)
    positions = np.sort(np.random.default_rng(0).choice(contents.size, count, replace=False))
    picked = map(float, contents.flat[positions].real)
    return [value if math.isfinite(value) else NOT_FINITE for value in picked]
