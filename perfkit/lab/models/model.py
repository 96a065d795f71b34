"""A graph, and inputs to run it on."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from perfkit.lab.ir.graph import Array, Graph

# Ops through which an input can reach a look-up table and still be its index.
_PASSING_OPS = ("reshape", "squeeze", "transpose", "slice", "cast")


@dataclass(frozen=True, eq=False)
class Model:
    graph: Graph
    inputs: Mapping[str, Array]


def with_seeded_inputs(graph: Graph) -> Model:
    rng = np.random.default_rng(0)
    return Model(graph, {name: _seeded(name, graph, rng) for name in graph.inputs})


def _seeded(name: str, graph: Graph, rng: np.random.Generator) -> Array:
    kind = graph.types[name]
    values: Array
    if "mask" in name.lower() and not kind.is_complex:
        return np.ones(kind.shape, kind.array_dtype)
    if kind.is_float or kind.is_complex:
        values = rng.standard_normal(kind.shape, np.float32)
        if kind.is_complex:
            values = values + 1j * rng.standard_normal(kind.shape, np.float32)
    elif kind.dtype == "bool":
        values = rng.integers(0, 2, kind.shape)
    elif rows := _table_rows(name, graph):
        values = rng.integers(0, min(rows, np.iinfo(kind.dtype).max), kind.shape)
    else:
        values = rng.integers(1, 256 if kind.dtype == "uint8" else 10, kind.shape)
    return np.asarray(values, kind.array_dtype)


def _table_rows(value: str, graph: Graph) -> int | None:
    """Return the size of the smallest table that `value` indexes, if it indexes any."""
    sizes, pending = [], [value]
    while pending:
        value = pending.pop()
        for node in graph.consumers(value):
            if node.op == "gather" and node.inputs[1] == value:
                sizes.append(graph.types[node.inputs[0]].shape[node.attrs["axis"]])
            elif node.op in _PASSING_OPS:
                pending += node.outputs
    return min(sizes, default=None)
