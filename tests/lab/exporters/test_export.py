import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from onnx.reference import ReferenceEvaluator

import perfkit
from perfkit.lab.exporters.onnx_model import to_onnx
from perfkit.lab.ir.spec import all_specs
from perfkit.lab.models.model import Model
from perfkit.lab.runtime.reference import run_reference
from perfkit.shipped.accuracy import relative_error
from tests.support.engines import built, installed, small_model
from tests.support.graphs import document, first_output, graph_of, placed, random_graphs, seeded
from tests.support.threads import one_thread  # noqa: F401

PLAIN_OPENVINO = """
import sys
sys.modules["openvino_telemetry"] = None
import numpy, openvino
model = openvino.compile_model(sys.argv[1], "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
numpy.save("y.npy", model(numpy.load("x.npy"))["conv3"])
assert "perfkit" not in sys.modules
"""


def check_in_onnxruntime(graph, inputs):
    model = to_onnx(placed(graph, "fp32")).proto
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    expected = run_reference(graph, inputs)
    for name, actual in zip(expected, session.run(list(expected), dict(inputs)), strict=True):
        assert actual.shape == expected[name].shape and actual.dtype == expected[name].dtype, name
        assert relative_error(actual, expected[name]) < 1e-4, name


@given(random_graphs().filter(lambda graph: all(node.op != "cast" for node in graph.nodes)))
def test_any_graph_is_valid_and_keeps_its_values(graph):
    check_in_onnxruntime(graph, seeded(graph))
    onnx.checker.check_model(to_onnx(placed(graph, "bf16-wide")).proto, full_check=True)


def test_every_op_but_the_opaque_one_is_written():
    unary = """sqrt abs neg sign erf log log1p reciprocal rsqrt atan asinh softplus mish exp
        expm1 sin cos tan sinh cosh asin acos atanh floor ceil round elu log_softmax"""
    binary = "maximum minimum pow remainder fmod equal less less_equal greater greater_equal prelu"
    axes = {"axes": [1, -1]}
    ops = [
        "p = sigmoid x",
        "q = exp p",
        *(f"{op}_ = {op} p" for op in unary.split()),
        *(f"{op}_ = {op} q p" for op in binary.split()),
        *(f"{op}_ = {op} less_ greater_" for op in ("and", "or", "xor")),
        *((f"{op}_ = {op} p", axes) for op in all_specs() if op.startswith("reduce_")),
        *((f"{op}_ = {op} x", {"axis": 1}) for op in ("argmax", "argmin", "cumsum")),
        *(f"{op}_ = {op} p x" for op in ("softmax_grad", "swish_grad")),
        *("acosh_ = acosh q", "not_ = not less_", "where_ = where less_ x p", "g = gather x i"),
        ("squeeze_ = squeeze x", {"axes": [0]}),
        (
            "slice_ = slice x",
            {"axes": [2, 3], "starts": [-1, 1], "ends": [-99, 6], "steps": [-2, 2]},
        ),
        ("expand_ = expand x", {"shape": [2, 4, 8, 8]}),
        ("tile_ = tile x", {"repeats": [1, 2, 1, 1]}),
        ("pad_ = pad x", {"before": [0, 1, 0, 2], "after": [0, 0, 1, 0], "value": 3}),
        ("topk_ = topk x", {"k": 3}),
        ("ge = gather_elements x argmax_k", {"axis": 1}),
        ("argmax_k = argmax x", {"axis": 1, "keepdims": True}),
        ("se = scatter_elements x argmax_k ge", {"axis": 1, "reduction": "add"}),
        *("gn = gather_nd x j", "sn = scatter_nd p j gn", "linear_ = linear x m"),
        ("attention_ = attention x p q", {"is_causal": True}),
        "masked = attention x p q greater_",
        ("einsum_ = einsum x p", {"equation": "abcd,abed->ace"}),
        ("group_norm_ = group_norm x", {"groups": 2}),
        ("bilinear = bilinear_interp x", {"size": [5, 13]}),
        "sampled = grid_sample x grid",
        ("up = conv2d_transpose x w b", {"stride": 2, "crop": [1, 0, -1, 0]}),
        ("deep = conv3d v k", {"padding": [1, 0, 1]}),
        ("integers = scale argmax_", {"scale": 0.7, "bias": 1.0}),
    ]
    weights = {"w": [4, 4, 1, 1], "b": [4], "m": [3, 8], "k": [2, 1, 2, 2, 2]}
    weights["i"] = {"shape": [2], "dtype": "int32", "values": [0, -1]}
    weights["j"] = {"shape": [2, 2], "dtype": "int64", "values": [[0, 1], [0, 3]]}
    names = [(op if isinstance(op, str) else op[0]).split()[0] for op in ops]
    inputs = {"x": [1, 4, 8, 8], "grid": [1, 3, 3, 2], "v": [1, 1, 3, 3, 3]}
    graph = graph_of(*ops, inputs=inputs, weights=weights, outputs=[*names, "topk_:1"])
    check_in_onnxruntime(graph, seeded(graph))
    in_random_graphs = """add subtract multiply divide scale clip relu tanh hardswish hardsigmoid
        swish gelu leaky_relu softmax transpose layer_norm conv2d batch_norm max_pool2d avg_pool2d
        matmul nearest_interp global_avg_pool2d split concat reshape"""
    untried = all_specs().keys() - {node.op for node in graph.nodes} - {*in_random_graphs.split()}
    assert untried == {"aten", "cast", "quantize", "dequantize", "reorder", "multiclass_nms"}


@pytest.mark.parametrize("threshold", [0.3, 2.0])
def test_nms_gives_our_rows_for_each_image(threshold):
    attrs = {"score_threshold": threshold, "keep": 12, "top_k": 5}
    inputs = {"b": [2, 30, 4], "s": [2, 3, 30]}
    graph = graph_of(
        ("n = multiclass_nms b s", attrs), inputs=inputs, outputs=["n:0", "n:1", "n:2"]
    )
    rng = np.random.default_rng(0)
    corners = rng.random((2, 30, 2), np.float32)
    given = {"b": np.dstack([corners, corners + 1]), "s": rng.random((2, 3, 30), np.float32)}
    check_in_onnxruntime(graph, given)

    actual = built(installed("openvino"), Model(graph, given), "fp32").run(given)
    for name, expected in run_reference(graph, given).items():
        np.testing.assert_allclose(actual[name], expected, rtol=1e-6)


def test_the_file_rounds_where_the_variant_does(tmp_path):
    (tmp_path / "g.json").write_text(json.dumps(document("a = tanh x", "y = multiply a x")))
    result = perfkit.export(tmp_path / "g.json", out=tmp_path / "m.onnx")
    assert (result.format, result.bf16_ops, result.conversions) == ("onnx", 1, 3)
    graph = graph_of("a = tanh x", "y = multiply a x")
    (actual,) = ReferenceEvaluator(result.out).run(None, dict(seeded(graph)))
    assert relative_error(actual, first_output(graph, "bf16", seeded(graph))) < 1e-3
    assert relative_error(actual, first_output(graph, "fp32", seeded(graph))) > 1e-3


@pytest.mark.parametrize("name", ["m.xml", "m.onnx"])
def test_a_tuned_placement_runs_in_plain_openvino_within_its_budget(tmp_path, name):
    installed("openvino")
    model, shapes = small_model("squash"), {"x": (1, 32, 8, 8)}
    tuned = perfkit.tune(
        "squash", max_error=0.01, out=tmp_path / "p.json", shapes=shapes, engine="openvino"
    )
    for variant in (tuned.out, "bf16"):
        perfkit.export("squash", variant=variant, out=tmp_path / name)
        np.save(tmp_path / "x.npy", model.inputs["x"])
        subprocess.run([sys.executable, "-c", PLAIN_OPENVINO, name], cwd=tmp_path, check=True)
        expected = run_reference(model.graph, model.inputs)["conv3"]
        assert relative_error(np.load(tmp_path / "y.npy"), expected) < 0.01


def test_what_cannot_be_exported_is_refused_and_leaves_no_file(tmp_path):
    with pytest.raises(perfkit.PerfkitError, match=r"end its name in \.onnx"):
        perfkit.export("squash", out=tmp_path / "m.pb")
    graph = document("y = add x x", inputs={"x": {"shape": [2], "dtype": "complex64"}})
    (tmp_path / "g.json").write_text(json.dumps(graph))
    with pytest.raises(perfkit.PerfkitError, match="add on complex numbers"):
        perfkit.export(tmp_path / "g.json", out=tmp_path / "m.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["g.json"]
