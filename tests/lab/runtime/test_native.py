"""The compiled loops, on every instruction set that this CPU can run, against the plain kernels."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from perfkit.lab.runtime import onednn, tuned_kernel
from perfkit.lab.runtime.buffers import BufferPool
from perfkit.lab.runtime.executable import Executable
from perfkit.lab.runtime.native import layer, parallel
from perfkit.lab.runtime.native.target import Target, target_for
from perfkit.lab.runtime.reference import run_reference
from perfkit.lab.runtime.threads import using_threads
from perfkit.shipped.accuracy import relative_error
from tests.support.graphs import graph_of, placed, seeded

HOST = target_for(onednn.bf16_path())
TARGETS = [HOST, Target("", 4, 16)]
if HOST.lanes == 16:
    TARGETS.append(Target("x86-64-v3", 8, 16))
    TARGETS.append(Target("x86-64-v3", 8, 16, absent_features=("fma", "bmi2")))
if HOST.rounds_bf16:
    TARGETS.append(replace(HOST, multiplies_bf16=not HOST.multiplies_bf16))
FENCE = 4096


def assert_agrees(graph, data):
    """In small bands and partitions, so that small tensors have several; and within their pool."""
    target = data.draw(st.sampled_from(TARGETS))
    variant, tolerance = data.draw(st.sampled_from([("fp32", 1e-5), ("bf16-wide", 2e-2)]))
    fences = []

    def fenced_block(_, size):
        # As a float, this filling is a NaN, which spoils any result that reads it.
        memory = np.full(size + 2 * FENCE, 255, np.uint8)
        fences.extend([memory[:FENCE], memory[-FENCE:]])
        return torch.from_numpy(memory[FENCE:-FENCE])

    with pytest.MonkeyPatch.context() as patch, using_threads(data.draw(st.integers(1, 3))):
        patch.setattr(tuned_kernel, "target_for", lambda _: target)
        patch.setattr(BufferPool, "_block", fenced_block)
        patch.setattr(parallel, "_LEAST_PARTITION", 1)
        patch.setattr(layer, "_MOST_BAND", 1024)
        program, inputs = Executable(placed(graph, variant)), seeded(graph)
        (actual,) = program.run(inputs).values()
    (expected,) = run_reference(graph, inputs).values()
    assert program.kernels["y"].startswith("compiled")
    assert all((fence == 255).all() for fence in fences)
    assert actual.shape == expected.shape
    assert relative_error(actual, expected) < tolerance


@settings(max_examples=80)
@given(st.data())
def test_convolutions_and_max_pools_of_any_size(data):
    def pick(*options):
        return data.draw(st.sampled_from(options))

    kind, size, channels = pick("dense", "depthwise", "pool"), pick(1, 3, 4), pick(3, 18, 32)
    height, width = (data.draw(st.integers(size, 23)) for _ in range(2))
    attrs = {"stride": pick(1, 2), "padding": [pick(0, size // 2, size - 1) for _ in range(4)]}
    filters = pick(1, 5, 50, 100) if kind == "dense" else channels
    groups = 1 if kind == "dense" else channels
    op = ("y = conv2d x w b", {**attrs, "groups": groups, "data_format": "NHWC"})
    if kind == "pool":
        op = ("y = max_pool2d x", {**attrs, "kernel": size, "data_format": "NHWC"})
    inputs = {"x": [pick(1, 2), height, width, channels]}
    weights = {"w": [filters, channels // groups, size, size], "b": [filters]}
    assert_agrees(graph_of(op, inputs=inputs, weights=weights), data)


@settings(max_examples=25)
@given(st.data())
def test_products_of_any_shape(data):
    rows, columns = (data.draw(st.sampled_from([(), (7,), (70,)])) for _ in range(2))
    left, right = data.draw(st.sampled_from([((), ()), ((3,), ()), ((2, 1), (3,))]))
    x, z = [*left, *rows, 19] if rows else [19], [*right, 19, *columns] if columns else [19]
    assert_agrees(graph_of("y = matmul x z", inputs={"x": x, "z": z}), data)


@settings(max_examples=40)
@given(st.data())
def test_reductions_and_broadcasts_of_any_length(data):
    op = data.draw(st.sampled_from(["softmax t", "layer_norm t", "global_avg_pool2d t", "add t z"]))
    length = data.draw(st.sampled_from([2, 5, 16, 37, 70]))
    first = ("t = transpose x", {"perm": data.draw(st.sampled_from([[0, 1, 2, 3], [0, 3, 2, 1]]))})
    inputs = {"x": [2, length, 3, length], "z": [length, 1, 1]}
    assert_agrees(graph_of(first, f"y = {op}", inputs=inputs), data)


@pytest.mark.parametrize(
    "op", ["relu", "sigmoid", "tanh", "gelu", "swish", "hardswish", "hardsigmoid", "leaky_relu"]
)
def test_activations_from_tiny_to_huge_and_of_nan(op):
    sizes = np.geomspace(1e-30, 1e30, 2000)
    x = np.float32([*sizes, *-sizes, *np.linspace(-100, 100, 2001), np.nan])
    graph = graph_of(f"y = {op} x", inputs={"x": [len(x)]})
    actual, expected = Executable(graph).run({"x": x})["y"], run_reference(graph, {"x": x})["y"]
    cancels = op in ("gelu", "hardswish", "hardsigmoid")
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=2e-6 if cancels else 1e-35)


def test_softmax_gives_masked_entries_nothing():
    x = np.float32([[0, -np.inf, 0, -1e9], [-np.inf] * 4, [1e30, 0, 0, 0], [0, np.nan, 0, 0]])
    actual = Executable(graph_of("y = softmax x", inputs={"x": [4, 4]})).run({"x": x})["y"]
    np.testing.assert_equal(actual, [[0.5, 0, 0.5, 0], [np.nan] * 4, [1, 0, 0, 0], [np.nan] * 4])


@pytest.mark.parametrize("path", [None, "widened"])
def test_rounding_to_bf16_is_torchs(path):
    upper = np.arange(2**16, dtype=np.uint32) << 16
    x = (upper[:, None] | np.uint32([0, 0x7FFF, 0x8000, 0x8001, 0xFFFF])).ravel().view(np.float32)
    x = x[~(np.abs(x) < np.finfo(np.float32).tiny)]  # The CPU's own rounding flushes subnormals.
    graph = graph_of(("y = cast x", {"dtype": "bfloat16"}), inputs={"x": [len(x)]})
    program = Executable(placed(graph), bf16_path=path)
    assert "compiled" in program.kernels.values()
    np.testing.assert_equal(program.run({"x": x})["y"], torch.tensor(x).bfloat16().float().numpy())


def test_a_view_that_torch_returns_outlives_its_operands_buffer():
    ops = "a = relu x", ("same = cast a", {"dtype": "float32"}), "b = sigmoid x", "y = add same b"
    graph = graph_of(*ops)
    inputs = seeded(graph)
    actual, expected = Executable(graph).run(inputs)["y"], run_reference(graph, inputs)["y"]
    assert relative_error(actual, expected) < 1e-6


def test_a_chain_of_any_length_takes_turns_in_two_buffers():
    ops = [f"v{index + 1} = tanh v{index}" for index in range(20)]
    steps = Executable(graph_of(*ops, inputs={"v0": [64]}))._lowered.steps
    assert len({step.kernel.buffers[0].data_ptr() for step in steps}) == 2


def test_callers_of_one_program_each_get_their_own_results():
    program = Executable(graph_of("a = relu x", "y = add a a", inputs={"x": [50_000]}))
    inputs = [{"x": np.full(50_000, number, np.float32)} for number in range(40)]
    first, second = (program.bind(each) for each in inputs[1:3])
    assert [float(call()[0][0]) for call in (first, second, first, first)] == [2, 4, 2, 2]
    with ThreadPoolExecutor(4) as pool:
        for each, outputs in zip(inputs, pool.map(program.run, inputs), strict=True):
            np.testing.assert_equal(outputs["y"], 2 * each["x"])


@pytest.mark.parametrize(
    "vectors", [["avx2"], ["avx2", "avx512f", "avx512bw", "avx512vl", "avx512dq"]]
)
def test_code_uses_no_feature_that_a_hypervisor_hides(monkeypatch, vectors):
    flags = frozenset([*vectors, "bmi1", "f16c", "abm", "movbe", "popcnt"])
    monkeypatch.setattr("perfkit.cpu._model_and_flags", lambda: ("Any", flags))
    monkeypatch.delenv("ONEDNN_MAX_CPU_ISA", raising=False)
    target = target_for.__wrapped__("widened")
    assert (target.cpu, target.features) == ("x86-64-v3", "-fma,-bmi2")
