"""The values that each rule's ops give, against numpy and autograd."""

import itertools
import operator

import numpy as np
import pytest
import torch

from perfkit.lab.ir.tensor_type import DTYPES
from perfkit.lab.passes.variant import Rule
from perfkit.lab.runtime.executable import Executable
from perfkit.shipped.accuracy import relative_error
from tests.support.graphs import first_output, graph_of, placed, seeded, sequence

PRECISIONS = [("fp32", 1e-5), ("bf16-wide", 2e-2)]
SOFTMAXES = [
    ([], 0),
    ([], -1),
    ([7], 0),
    ([100, 8], -1),
    *(([2, 3, 4, 5], a) for a in range(-1, 4)),
]


@pytest.mark.parametrize("variant", ["fp32", "bf16", "bf16-wide", *(f"bf16-no-{r}" for r in Rule)])
def test_a_scale_keeps_its_bias(variant):
    for bias, after in itertools.product([1e-9, 0.25, -3, 7], [True, False]):
        attrs = {"scale": 0.5, "bias": bias, "bias_after_scale": after}
        graph = graph_of(("s = scale x", attrs), inputs={"x": [2]})
        actual = first_output(graph, variant, {"x": np.float32([0, 2])})
        expected = np.array([0, 1]) + (bias if after else bias / 2)
        np.testing.assert_allclose(actual, expected, rtol=2**-8)


def assert_matches_autograd(graph, function, variant, tolerance):
    inputs = seeded(graph)
    x = torch.tensor(inputs["x"], dtype=torch.float64, requires_grad=True)
    y = function(x)
    y.backward(torch.tensor(inputs["g"], dtype=torch.float64))
    program = Executable(placed(graph, variant))
    assert sequence(program.graph).count("*") == (0 if variant == "fp32" else 2)
    actual = program.run(inputs)
    for ours, theirs in [(actual["y"], y.detach()), (actual["dx"], x.grad)]:
        assert ours.shape == theirs.shape
        assert relative_error(ours, theirs.numpy()) < tolerance


@pytest.mark.parametrize(("variant", "tolerance"), PRECISIONS)
@pytest.mark.parametrize(("shape", "axis"), SOFTMAXES)
def test_softmax_and_its_gradient(shape, axis, variant, tolerance):
    ops = ("y = softmax x", {"axis": axis}), ("dx = softmax_grad y g", {"axis": axis})
    graph = graph_of(*ops, inputs={"x": shape, "g": shape}, outputs=["y", "dx"])
    assert_matches_autograd(graph, lambda x: x.softmax(axis), variant, tolerance)


@pytest.mark.parametrize(("variant", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("beta", [1, 0, 2.5, -1])
@pytest.mark.parametrize("shape", [[], [6, 50]])
def test_swish_and_its_gradient(shape, beta, variant, tolerance):
    ops = ("y = swish x", {"beta": beta}), ("dx = swish_grad x g", {"beta": beta})
    graph = graph_of(*ops, inputs={"x": shape, "g": shape}, outputs=["y", "dx"])
    assert_matches_autograd(graph, lambda x: x * (beta * x).sigmoid(), variant, tolerance)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("shape", [[1, 1, 1, 3], [3], [6, 1], [2, 4, 6, 3], [], [2, 1, 1, 1, 1]])
@pytest.mark.parametrize("op", ["add", "subtract", "multiply", "divide"])
def test_elementwise_after_an_nhwc_convolution(op, shape, dtype):
    function = getattr(
        operator, {"subtract": "sub", "multiply": "mul", "divide": "truediv"}.get(op, op)
    )
    for order in (1, -1):
        graph = graph_of(
            ("c = conv2d x w", {"data_format": "NHWC"}),
            f"y = {op} " + " ".join(["c", "b"][::order]),
            inputs={"x": [1, 4, 6, 5], "b": {"shape": shape, "dtype": dtype}},
            weights={"w": {"shape": [3, 5, 1, 1], "values": list(range(1, 16))}},
        )
        inputs = {name: np.asarray(values + 5) for name, values in seeded(graph).items()}
        conv = inputs["x"] @ graph.weights["w"][:, :, 0, 0].T
        expected = function(*[conv, inputs["b"]][::order])
        for variant in ("fp32", "bf16", "bf16-wide", "bf16-no-nhwc-elementwise"):
            actual = first_output(graph, variant, inputs)
            assert (actual.shape, actual.dtype) == (expected.shape, dtype)
            np.testing.assert_allclose(actual, expected, rtol=1e-5 if variant == "fp32" else 2e-2)
        generic = dtype == "complex64" and len(shape) < 5
        assert ("reorder" in sequence(placed(graph))) == generic


@pytest.mark.parametrize("variant", ["fp32", "bf16", "bf16-no-onednn-cast"])
@pytest.mark.parametrize("source", DTYPES)
def test_every_cast(source, variant):
    for target in DTYPES:
        graph = graph_of(
            ("k = cast x", {"dtype": target}), inputs={"x": {"shape": [5], "dtype": source}}
        )
        x = np.array([0, 1, 2.75, 100, 1.001 if source != "bfloat16" else 1])
        x = x.astype(graph.types["x"].array_dtype)
        expected = (x if "complex" in target else x.real).astype(graph.types["k"].array_dtype)
        if target == "bfloat16":
            expected[-1] = 1
        program = Executable(placed(graph, variant))
        np.testing.assert_array_equal(program.run({"x": x})["k"], expected, strict=True)
        joins = variant == "bf16" and {source, target} == {"float32", "bfloat16"}
        assert program.kernels["k"] == ("bf16 region" if joins else "generic")
