import numpy as np
import pytest

from perfkit.lab.ir.builder import GraphBuilder
from perfkit.lab.ir.graph import GraphError
from perfkit.lab.ir.spec import all_specs
from perfkit.lab.ir.text import to_text
from perfkit.lab.runtime.plain_kernel import plain_kernel
from tests.support.graphs import graph_of


def test_a_graph_prints_with_its_defaults_filled_in():
    assert to_text(graph_of(("s = scale x", {"scale": 2}), inputs={"x": [2, 3]}, weights={})) == (
        "input x: float32[2,3]\n"
        "s [fp32] s: float32[2,3] = scale(x, bias=0.0, bias_after_scale=True, scale=2.0)\n"
        "output s = s\n"
    )


def test_a_taken_name_gets_a_number():
    builder = GraphBuilder()
    x = builder.input("x", [2])
    assert [builder.add("relu", "x", x) for _ in range(2)] == ["x_1", "x_2"]


def test_a_reshape_takes_its_shape_as_an_operand_too():
    builder = GraphBuilder()
    y = builder.add("reshape", "r", builder.input("x", [6]), builder.weight("s", np.array([2, 3])))
    assert builder.types[y].shape == (2, 3)


@pytest.mark.parametrize(
    ("text", "attrs", "problem"),
    [
        ("conv2d x w", {"groups": 2}, "does not fit 4 channels"),
        ("conv2d x w", {"stride": 0}, "'stride' cannot be 0"),
        ("conv2d x w", {"strides": 1}, "unknown attribute 'strides'; it takes: stride"),
        ("conv2d x w", {"activation": ["swish", {"alpha": 1}]}, "unknown attribute 'alpha'"),
        ("conv2d x", {}, "has 1 inputs"),
        ("relu x x", {}, "has 2 inputs"),
        ("rellu x", {}, "unknown op; use one such as: relu"),
        ("relu nowhere", {}, "'nowhere' is not defined"),
        ("reshape x", {}, "needs the attribute 'shape'"),
        ("reshape x", {"shape": [7, -1]}, "cannot reshape"),
        ("reshape x x", {}, "must be a weight"),
        ("matmul x w", {}, "cannot multiply"),
        ("softmax x", {"axis": 4}, "axis 4 is out of range"),
        ("transpose x", {"perm": [0, 0, 1, 2]}, "does not permute"),
        ("concat x w", {"axis": 1}, "cannot join"),
        ("split x", {"sections": [1, 1], "axis": 1}, "do not add up"),
        ("max_pool2d x", {"kernel": 9}, "does not fit"),
        ("nearest_interp x", {"scale": 10**6}, "over the limit"),
        ("cast x", {"dtype": "float8"}, "'dtype' cannot be"),
        ("gather x x", {}, "integer indices"),
    ],
)
def test_a_bad_node_is_refused_by_name(text, attrs, problem):
    with pytest.raises(GraphError, match="'culprit'") as refusal:
        graph_of((f"culprit = {text}", attrs))
    assert problem in str(refusal.value)


def test_every_op_has_a_plain_kernel():
    assert all(callable(plain_kernel(op).function) for op in all_specs())
