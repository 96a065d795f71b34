from dataclasses import replace

import pytest

from perfkit.lab.ir.graph import GraphError
from perfkit.lab.ir.tensor_type import TensorType
from perfkit.lab.ir.verify import verify
from tests.support.graphs import graph_of

GRAPH = graph_of("a = relu x", "b = relu a")
A, B = GRAPH.nodes


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"nodes": (B, A)}, "not yet defined"),
        ({"nodes": (A, replace(B, name="a"))}, "another node has this name"),
        ({"nodes": (A, replace(B, outputs=("a",)))}, "a second time"),
        ({"nodes": (A,)}, "output 'b' is not defined"),
        ({"types": {**GRAPH.types, "b": TensorType((1,))}}, "where the graph expects"),
    ],
)
def test_a_broken_invariant_is_found(changes, problem):
    with pytest.raises(GraphError, match=problem):
        verify(replace(GRAPH, **changes))
