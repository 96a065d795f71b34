import numpy as np
import pytest

from perfkit.errors import PerfkitError
from perfkit.lab.ir.builder import GraphBuilder
from perfkit.lab.runtime.executable import Executable
from perfkit.lab.runtime.reference import run_reference
from tests.support.graphs import graph_of, placed, seeded


def test_the_program_is_a_line_a_node_and_frees_what_is_done_with():
    assert Executable(placed(graph_of("a = relu x", "b = sigmoid a"))).source == (
        "def program(v_x):\n"
        "    v_a_quantize0 = _compiled(v_x)\n"
        "    v_a_bf16 = _compiled_1(v_a_quantize0); del v_a_quantize0\n"
        "    v_b_bf16 = _compiled_2(v_a_bf16); del v_a_bf16\n"
        "    v_b = _compiled_3(v_b_bf16); del v_b_bf16\n"
        "    return (_contiguous(v_b),)\n"
    )


def test_no_name_becomes_code():
    builder = GraphBuilder()
    y = builder.input("probe", [2])
    for name in ["a\nraise SystemExit", "a-b", "a.b", "é", "", "1", "program", "probe.quantize0"]:
        y = builder.add("add", name, y, y)
    program = Executable(placed(builder.finish([y])))
    assert program.run({"probe": np.float32([1, 2])})[y].tolist() == [256, 512]


def test_constants_are_computed_once_and_outputs_are_the_callers_own():
    graph = graph_of(("p = split w", {"sections": [1, 3]}), "k = relu p:1", outputs=["k", "w", "x"])
    program, inputs = Executable(placed(graph, "fp32")), seeded(graph)
    assert program.kernels == {"p": "constant", "k": "constant"}
    for array in program.run(inputs).values():
        array[...] = 7
    np.testing.assert_equal(program.run(inputs), run_reference(graph, seeded(graph)))


def test_a_failing_kernel_is_named():
    inputs = {"x": [3], "i": {"shape": [1], "dtype": "int64"}}
    graph = graph_of("a = relu x", "lookup = gather a i", "b = relu lookup", inputs=inputs)
    for run in (Executable(graph).run, lambda given: run_reference(graph, given)):
        with pytest.raises(PerfkitError, match=r"node 'lookup'.*check the input's values"):
            run({"x": np.zeros(3, np.float32), "i": np.array([5])})


@pytest.mark.parametrize(
    ("op", "attrs", "expected"),
    [
        ("slice", {"axes": [3], "starts": [-1], "ends": [-9], "steps": [-2]}, [2, 0, 5, 3]),
        ("slice", {"axes": [2], "starts": [5], "ends": [9]}, []),
        ("split", {"sections": [2], "axis": 2}, [0, 1, 2, 3, 4, 5]),
        ("max_pool2d", {"kernel": 2, "ceil_mode": True}, [4, 5]),
        ("max_pool2d", {"kernel": 2, "padding": [0, 1, 0, 0]}, [3, 5]),
        ("avg_pool2d", {"kernel": 2, "padding": [0, 1, 0, 0]}, [1.5, 3]),
        (
            "avg_pool2d",
            {"kernel": 2, "padding": [0, 1, 0, 0], "count_include_pad": True},
            [0.75, 3],
        ),
        ("nearest_interp", {"scale": [1, 2]}, [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]),
    ],
)
@pytest.mark.parametrize("variant", ["fp32", "bf16-wide"])
def test_windows_and_slices(op, attrs, expected, variant):
    graph = graph_of((f"y = {op} x", attrs), inputs={"x": [1, 1, 2, 3]})
    x = np.arange(6, dtype=np.float32).reshape(1, 1, 2, 3)
    actual = Executable(placed(graph, variant)).run({"x": x})["y"]
    assert (actual.shape, actual.ravel().tolist()) == (graph.types["y"].shape, expected)
