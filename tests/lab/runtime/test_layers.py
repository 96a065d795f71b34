"""The tuned convolution and linear kernels, and so torch's private ops, against the public ones."""

import itertools
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perfkit.lab.runtime import onednn, tuned_kernel
from perfkit.lab.runtime.executable import Executable
from perfkit.lab.runtime.native.target import target_for
from perfkit.lab.runtime.reference import run_reference
from perfkit.shipped.accuracy import relative_error
from tests.support.graphs import first_output, graph_of, placed, seeded

ACTIVATIONS = [
    None,
    *([op, {}] for op in ["relu", "sigmoid", "tanh", "hardswish", "hardsigmoid", "swish", "gelu"]),
    ["gelu", {"approximate": True}],
    ["swish", {"beta": 2.0}],
    ["hardsigmoid", {"slope": 0.2}],
    ["leaky_relu", {"slope": 0.3}],
    ["clip", {"min": -0.2, "max": 0.4}],
    ["clip", {"max": 0.4}],
]
needs_onednn = pytest.mark.skipif(onednn.ops() is None, reason="this torch has no oneDNN")


def assert_agrees(graph):
    inputs = seeded(graph)
    (expected,) = run_reference(graph, inputs).values()
    for variant, path, tolerance in [
        ("fp32", None, 1e-5),
        ("bf16", None, 2e-2),
        ("bf16", "widened", 2e-2),
    ]:
        actual = first_output(graph, variant, inputs, bf16_path=path)
        assert actual.shape == expected.shape
        assert relative_error(actual, expected) < tolerance, (variant, path)


def layer(op, attrs, x, weight, operands):
    parts = {"inputs": {"x": x}, "weights": {"w": weight, "b": weight[:1]}}
    parts["inputs"]["r"] = list(graph_of((f"y = {op} x w", attrs), **parts).types["y"].shape)
    return graph_of((f"y = {op} {operands}", attrs), **parts)


@settings(max_examples=150)
@given(st.data())
def test_any_convolution(data):
    def pick(*options):
        return data.draw(st.sampled_from(options))

    channels, filters, groups = pick((3, 8, 1), (16, 1, 1), (8, 8, 8), (8, 16, 8), (12, 6, 2))
    attrs = {
        "stride": pick(1, 2, [1, 2]),
        "padding": pick(0, 1, [0, 2], [0, 0, 1, 1]),
        "dilation": pick(1, 2),
        "groups": groups,
        "data_format": pick("NCHW", "NHWC"),
        "activation": pick(*ACTIVATIONS),
    }
    sizes = {"N": pick(1, 2), "C": channels, "H": 11, "W": 13}
    weight = [filters, channels // groups, *pick((1, 1), (3, 3), (2, 5))]
    x = [sizes[axis] for axis in attrs["data_format"]]
    assert_agrees(layer("conv2d", attrs, x, weight, pick("x w", "x w b", "x w b r")))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_any_linear_layer(activation):
    for x, operands in itertools.product([[24], [5, 24], [2, 3, 4, 24]], ["x w", "x w b r"]):
        assert_agrees(layer("linear", {"activation": activation}, x, [40, 24], operands))


@needs_onednn
def test_the_private_ops_are_in_use():
    graph = layer("conv2d", {"groups": 2}, [1, 8, 9, 9], [8, 4, 3, 3], "x w b r")
    assert Executable(placed(graph, "fp32")).kernels == {"y": "onednn"}
    assert Executable(placed(graph), bf16_path="widened").kernels["y"] == "onednn, widened"


@needs_onednn
@pytest.mark.parametrize("activation", [None, ["relu", {}], ["swish", {"beta": 2.0}]])
@pytest.mark.parametrize("operands", ["x w", "x w b r"])
def test_large_bf16_layers_go_to_onednn_for_a_matrix_unit(monkeypatch, activation, operands):
    target = replace(target_for(onednn.bf16_path()), has_matrix_unit=True)
    monkeypatch.setattr(tuned_kernel, "target_for", lambda _: target)
    for op, x, weight in [
        ("linear", [130, 256], [128, 256]),
        ("conv2d", [1, 32, 24, 24], [32, 32, 3, 3]),
    ]:
        graph = layer(op, {"activation": activation}, x, weight, operands)
        assert Executable(placed(graph)).kernels["y"].startswith("onednn")
        assert Executable(placed(graph, "fp32")).kernels["y"] == "compiled"
        assert_agrees(graph)


def test_the_public_ops_stand_in_for_missing_private_ones(monkeypatch):
    onednn.bf16_path()  # Cached now, so that it does not remember the stand-in.
    monkeypatch.setattr(onednn, "ops", lambda: None)
    graph = layer("conv2d", {"groups": 2}, [1, 8, 9, 9], [8, 4, 3, 3], "x w b r")
    assert Executable(placed(graph)).kernels["y"] == "generic, widened"
    assert_agrees(graph)


def test_a_weight_may_come_at_run_time():
    assert_agrees(
        graph_of("y = conv2d x w", inputs={"x": [1, 4, 8, 8], "w": [4, 4, 3, 3]}, weights={})
    )
