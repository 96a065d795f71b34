"""`run` and `explain` on models that the engine loads itself."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic

import perfkit
from perfkit.lab.engines.openvino import save_ir
from perfkit.lab.exporters.paddle_model import to_paddle
from perfkit.shipped import timing
from perfkit.shipped.engines import Settings, load_engine
from perfkit.shipped.engines.onnxruntime import OnnxruntimeSession
from tests.support.commands import perfkit as command
from tests.support.commands import refusal
from tests.support.engines import installed, with_bf16
from tests.support.graphs import graph_of
from tests.support.onnx_models import run_onnxruntime
from tests.support.shipped_models import (
    CLASSES,
    POINTS,
    classifier,
    detector,
    image_file,
    scores_of,
)

ROWS = {"x": (4, 32)}
NETS = """
import torch

def plain():
    net = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU())
    return net, torch.randn(2, 3, 16, 16).to(memory_format=torch.channels_last)

class Casting(torch.nn.Linear):
    def forward(self, x):
        with torch.autocast("cpu", torch.bfloat16):
            return super().forward(x)

class Picky(torch.nn.Module):
    def forward(self, x):
        assert x.is_contiguous(memory_format=torch.channels_last)
        return {"large": x[x > 1]} if x.sum() != 0 else None

def casting():
    return Casting(8, 8), torch.randn(2, 8)

def compiled():
    return torch.compile(torch.nn.Linear(8, 8), backend="eager"), torch.randn(2, 8)

def picky():
    return Picky(), plain()[1]
"""
PADDLE_3_DETECTOR = """
import sys, paddle

class Detector(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.conv = paddle.nn.Conv2D(3, 7, 1)

    def forward(self, x):
        y = paddle.nn.functional.sigmoid(self.conv(x)).reshape([1, 7, -1])
        boxes = y[:, :4].transpose([0, 2, 1])
        limits = 0.0, 100, 10, 0.5, True, 1.0, -1
        return paddle._C_ops.multiclass_nms3(boxes, y[:, 4:], None, *limits)[0]

inputs = [paddle.static.InputSpec([1, 3, None, None], name="x")]
paddle.jit.save(paddle.jit.to_static(Detector(), inputs, full_graph=True), sys.argv[1])
"""


@pytest.fixture(autouse=True)
def few_rounds(monkeypatch):
    monkeypatch.setattr(timing, "MOST_ROUNDS", 7)


@pytest.fixture
def nets(tmp_path):
    path = tmp_path / f"nets_{tmp_path.name}.py"
    path.write_text(NETS)
    return path


def pdmodel(path, graph):
    installed("paddle").version  # noqa: B018 (this imports Paddle quietly)
    written = to_paddle(graph)
    path.write_bytes(written.program)
    path.with_suffix(".pdiparams").write_bytes(written.parameters)
    return path


@pytest.mark.parametrize("engine", ["onnxruntime", "openvino"])
def test_the_outputs_are_those_of_a_plain_script(engine, tmp_path):
    if engine == "openvino":
        installed(engine)
    path = classifier(tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    np.save(tmp_path / "x.npy", x := np.random.default_rng(1).normal(size=(5, 32)).astype("f4"))
    options = {"input": tmp_path / "x.npy", "save_outputs": tmp_path / "y.npz"}
    (row,) = perfkit.run(path, engines=engine, as_is=True, variants="fp32", **options).variants
    (expected,) = run_onnxruntime(onnx.load(path), {"x": x})
    np.testing.assert_allclose(np.load(tmp_path / "y.npz")["y"], expected, rtol=1e-4, atol=1e-4)
    assert row.as_is and row.error < 1e-5 and not row.wrong
    assert row.top1 == perfkit.Survival(5, 5)
    assert row.calls >= 100 and min(row.p99, row.loading, row.first_inference, row.throughput) > 0


def test_an_engine_without_bf16_says_so_and_has_no_such_row(tmp_path):
    path = classifier(tmp_path / "m.onnx")
    result = perfkit.run(path, as_is=True, shapes=ROWS)
    assert [(row.engine, row.name) for row in result.variants] == [("onnxruntime", "fp32")]
    assert result.notes == ("onnxruntime has no bf16 on the CPU",)
    assert perfkit.explain(path, as_is=True, shapes=ROWS).variant == "fp32"
    with pytest.raises(perfkit.PerfkitError, match="no bf16 on the CPU; use --variant fp32"):
        perfkit.run(path, as_is=True, shapes=ROWS, variants="bf16")


@pytest.mark.slow
def test_bf16_is_the_engines_own_setting_and_openvinos_files_imply_as_is(tmp_path):
    with_bf16("openvino")
    out = tmp_path / "m.xml"
    save_ir(classifier(tmp_path / "m.onnx", 256).read_bytes(), out)
    fp32, bf16 = perfkit.run(out, shapes=ROWS).variants
    assert (fp32.engine, fp32.ran_in_bf16, bf16.ran_in_bf16) == ("openvino", 0, 2)
    assert fp32.error < 1e-5 < bf16.error < 0.05
    difference = perfkit.explain(out, shapes=ROWS, against="fp32")
    assert [node.ran_as for node in difference.nodes if node.op == "FullyConnected"] == ["bf16"] * 2
    out.with_suffix(".bin").unlink()
    with pytest.raises(perfkit.PerfkitError, match=r"lacks its weights; put m\.bin beside it"):
        perfkit.run(out)


def test_an_int8_model_shows_its_integer_kernels(tmp_path):
    quantize_dynamic(classifier(tmp_path / "m.onnx"), tmp_path / "q.onnx")
    nodes = perfkit.explain(tmp_path / "q.onnx", engine="onnxruntime", shapes=ROWS).nodes
    assert [node.ran_as for node in nodes if "MatMul" in node.op] == ["int8", "int8"]


def test_fp32_that_is_far_from_the_reference_is_said_to_be_wrong(tmp_path, monkeypatch):
    right = OnnxruntimeSession.run

    def run(session, inputs):
        return {
            n: y * (1 + 0.02 * session._settings.optimized)
            for n, y in right(session, inputs).items()
        }

    monkeypatch.setattr(OnnxruntimeSession, "run", run)
    result = perfkit.run(classifier(tmp_path / "m.onnx"), as_is=True, shapes=ROWS, variants="fp32")
    assert result.variants[0].wrong
    assert "is wrong: its error against the reference is 0.02;" in result.notes[0]
    quantize_dynamic(tmp_path / "m.onnx", tmp_path / "q.onnx")
    assert not perfkit.run(tmp_path / "q.onnx", as_is=True, shapes=ROWS).variants[0].wrong


@pytest.mark.parametrize(("engine", "centres"), [("onnxruntime", 0), ("openvino", 1)])
def test_candidates_and_boxes_are_counted_over_all_inputs(engine, centres, tmp_path):
    if engine == "openvino":
        installed(engine)
    (tmp_path / "images").mkdir()
    images = [image_file(tmp_path / f"images/{seed}.npy", seed) for seed in range(2)]
    path = detector(tmp_path / "d.onnx", centres=centres)
    options = {"engines": engine, "as_is": True, "variants": "fp32", "input": tmp_path / "images"}
    (row,) = perfkit.run(path, **options).variants
    kept = sum(len(run_onnxruntime(onnx.load(path), {"image": each})[1]) for each in images)
    assert row.nms_candidates == sum((scores_of(each) > 0.8).sum() for each in images) > kept
    assert (row.boxes_kept, row.boxes) == (kept, perfkit.Survival(kept, kept))
    (flooded,) = perfkit.run(detector(path, bias=1.0), **options).variants
    assert flooded.nms_candidates == 2 * CLASSES * POINTS


@pytest.mark.slow
def test_limits_that_are_inputs_get_usual_values_unless_given(tmp_path):
    path, image = (
        detector(tmp_path / "d.onnx", limits_as_inputs=True),
        image_file(tmp_path / "a.npy"),
    )
    np.savez(tmp_path / "b.npz", image=image, least=[0.9])
    for file, threshold in (("a.npy", 0.5), ("b.npz", 0.9)):
        options = {"engines": ["onnxruntime", "onednn"], "variants": "fp32"}
        rows = perfkit.run(path, input=tmp_path / file, **options).variants
        assert [row.nms_candidates for row in rows] == [(scores_of(image) > threshold).sum()] * 2
        assert [row.as_is for row in rows] == [True, False]


@pytest.mark.parametrize("engine", ["onnxruntime", "onednn"])
def test_the_user_names_the_scores_of_an_nms_outside_the_model(engine, tmp_path):
    path, out = classifier(tmp_path / "m.onnx"), tmp_path / "y.npz"
    options = {"engines": engine, "shapes": ROWS, "variants": "fp32", "score_threshold": 2.5}
    (row,) = perfkit.run(path, scores="*", save_outputs=out, **options).variants
    assert row.nms_candidates == (np.load(out)["y"] > 2.5).sum() > 0
    with pytest.raises(perfkit.PerfkitError, match="no output 'scores'; use one of: y"):
        perfkit.run(path, scores="scores", **options)


@pytest.mark.slow
def test_a_pdmodel_runs_with_its_own_nms(tmp_path):
    nms = ("found = multiclass_nms boxes scores", {"score_threshold": 0.5, "keep": 7})
    graph = graph_of(
        *("sums = add x w", "scores = sigmoid sums", nms),
        inputs={"x": [1, 2, 30], "boxes": [1, 30, 4]},
        weights={"w": {"shape": [1], "values": [100]}},
        outputs=["found:0"],
    )
    path = pdmodel(tmp_path / "d.pdmodel", graph)
    (row,) = perfkit.run(path, variants="fp32", profile=True).variants
    assert (row.engine, row.nms_candidates, row.boxes_kept) == ("paddle", 60, 7)
    assert row.profile[-1].op == "multiclass_nms3" and row.profile[-1].seconds > 0
    assert sorted(each.name for each in tmp_path.iterdir()) == ["d.pdiparams", "d.pdmodel"]


@pytest.mark.slow
def test_paddles_json_is_told_from_ours_by_its_content(tmp_path):
    if installed("paddle").version < "3":
        pytest.skip("this format came with Paddle 3")
    (tmp_path / "save.py").write_text(PADDLE_3_DETECTOR)
    subprocess.run([sys.executable, tmp_path / "save.py", tmp_path / "inference"], check=True)
    path, shapes = tmp_path / "inference.json", {"x": (1, 3, 4, 5)}
    (row,) = perfkit.run(path, shapes=shapes, variants="fp32").variants
    assert (row.nms_candidates, row.boxes_kept) == (60, 10) and row.error < 1e-5
    kernels = [node.kernel for node in perfkit.explain(path, shapes=shapes, variant="fp32").nodes]
    assert kernels[0].startswith("onednn convolution")
    assert "conv2d_bias_fuse_pass" in load_engine("paddle").passes(str(path), Settings())
    assert "--shape x=1x3x<?>x<?>" in refusal("run", path)


@pytest.mark.slow
def test_torch_runs_what_cannot_be_traced_in_the_layout_of_its_example(nets, tmp_path):
    out = tmp_path / "y.npz"
    (row,) = perfkit.run(
        f"{nets}:picky", engines="torch", variants="fp32", save_outputs=out
    ).variants
    assert row.error == 0 and np.load(out)["large"].min() > 1


@pytest.mark.slow
def test_bf16_on_torch_is_autocast(nets):
    fp32, bf16 = perfkit.run(f"{nets}:plain", engines="torch").variants
    assert (fp32.ran_in_bf16, fp32.conversions, bf16.ran_in_bf16, bf16.conversions) == (0, 0, 2, 3)
    assert fp32.error < 1e-6 and 1e-4 < bf16.error < 0.02


@pytest.mark.parametrize(("name", "used"), [("casting", "autocast"), ("compiled", "torch.compile")])
@pytest.mark.slow
def test_a_module_that_casts_or_compiles_is_not_replaced_in_silence(nets, name, used):
    result = perfkit.run(f"{nets}:{name}", variants="fp32")
    assert (result.variants[0].engine, result.variants[0].wrong) == ("torch", False)
    assert result.notes == (f"the module uses {used}, so it runs as it is, on torch",)
    placed = perfkit.explain(f"{nets}:{name}", engine="onednn", variant="fp32")
    assert any(f"uses {used}, which the lab's graph of it leaves out" in n for n in placed.notes)


@pytest.mark.slow
def test_inductor_compiles_the_module_and_names_its_loops(nets):
    (row,) = perfkit.run(
        f"{nets}:plain", engines="inductor", variants="fp32", profile=True
    ).variants
    assert row.error < 1e-5 and {"convolution", "compiled_loop"} <= {n.op for n in row.profile}


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        (
            "m.onnx",
            {"engines": "onnxruntime"},
            "no fixed size for 'batch'; give --shape x=<batch>x32",
        ),
        ("m.onnx", {"engines": "torch"}, "an ONNX file, which torch does not load as it is; use"),
        ("m.onnx", {"engines": "onednn", "as_is": True}, "use --engine onnxruntime"),
        ("m.onnx", {"as_is": True, "shapes": {"x": (1, 5)}}, r"cannot be \[1, 5\]"),
        ("m.onnx", {"as_is": True, "shapes": ROWS, "variants": "bf16-wide"}, "use fp32 or bf16"),
        ("m.onnx", {"shapes": ROWS, "without_passes": "ConstantFold"}, "such as: ConstantFolding"),
        ("m.onnx", {"scores": "y"}, "needs both --scores and --score-threshold"),
        ("cut.onnx", {"as_is": True}, "cut off, or is no ONNX model"),
        ("m.pdmodel", {"engines": "onnxruntime"}, "a Paddle model, .*; use --engine paddle"),
        ("m.pdiparams", {}, "holds only weights; give the .pdmodel"),
        ("absent.xml", {}, "there is no model file"),
    ],
)
def test_bad_input_gets_its_remedy(name, options, message, tmp_path):
    content = classifier(tmp_path / "m.onnx").read_bytes()
    (tmp_path / "cut.onnx").write_bytes(content[:500])
    (tmp_path / "m.pdmodel").write_bytes(content)
    with pytest.raises(perfkit.PerfkitError, match=message):
        perfkit.run(tmp_path / name, **options)


def test_a_paddle_model_that_is_not_whole_is_refused(tmp_path):
    path = pdmodel(tmp_path / "m.pdmodel", graph_of("y = conv2d x w"))
    path.write_bytes(path.read_bytes()[:99])
    with pytest.raises(perfkit.PerfkitError, match="cut off, or is no Paddle inference model"):
        perfkit.run(path)
    path.with_suffix(".pdiparams").unlink()
    with pytest.raises(perfkit.PerfkitError, match=r"lacks its weights; put m\.pdiparams beside"):
        perfkit.run(path)


def test_an_engines_crash_is_one_line_even_for_a_caller_in_python(tmp_path, monkeypatch):
    (tmp_path / "onnxruntime.py").write_text("import os\nos.abort()")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(perfkit.PerfkitError, match=r"crashed \(Aborted\) in fp32; `perfkit ablate"):
        perfkit.run(classifier(tmp_path / "m.onnx"), as_is=True, shapes=ROWS)


@pytest.mark.slow
def test_the_command_prints_what_teams_watch(tmp_path):
    path = detector(tmp_path / "d.onnx")
    text = command("run", path, "--as-is").stdout
    assert all(each in text for each in ("NMS candidates", "first inference", "p99", "samples/s"))
    options = "--option=graph_optimization_level=ORT_DISABLE_ALL", "--json"
    nodes = json.loads(command("explain", path, *options).stdout)["nodes"]
    assert [node["op"] for node in nodes[:2]] == ["Conv", "Reshape"]
