"""A graph, and inputs to run it on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from perfkit.lab.ir.graph import Array, Graph
from perfkit.shipped.inputs import seeded

if TYPE_CHECKING:
    from perfkit.lab.importers.from_onnx.post_processing import PostProcessing

# Ops through which an input can reach a look-up table and still be its index.
_PASSING_OPS = ("reshape", "squeeze", "transpose", "slice", "cast")


@dataclass(frozen=True, eq=False)
class Model:
    graph: Graph
    inputs: Mapping[str, Array]
    post_processing: "PostProcessing | None" = None
    """What turns the graph's outputs into those of an ONNX detector."""


def with_seeded_inputs(graph: Graph) -> Model:
    rng = np.random.default_rng(0)
    kinds = {name: graph.types[name] for name in graph.inputs}
    inputs = {
        name: seeded(name, kind.shape, kind.array_dtype, rng, _table_rows(name, graph))
        for name, kind in kinds.items()
    }
    return Model(graph, inputs)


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
