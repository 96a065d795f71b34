"""The kernels in the why: made-up traces for the words, and real engines for the probe."""

import importlib.util
import json
import subprocess
import sys
import textwrap

import pytest

import perfkit
from perfkit.lab.tracking.extension import EXTENSION
from perfkit.lab.tracking.kernel_probe import onednn_runs
from perfkit.tracker.measuring.tasks import Pair
from tests.support.projects import Project

WHOLE = Pair(0.1, 0.2)


def calls(*kernels, paces=(3, 1, 1.1, 1.05, 1.2)):
    """A kernel is its engine, op, name, number of runs, and their seconds in all."""
    return [
        [(*key, pace * seconds / count) for *key, count, seconds in kernels for _ in range(count)]
        for pace in paces
    ]


def test_ops_that_leave_onednn_are_told_once():
    before = calls(
        ("torch", "conv2d", "mkldnn_convolution", 20, 0.05),
        ("oneDNN", "convolution", "jit:avx2", 20, 0.04),
        ("oneDNN", "reorder", "jit:uni", 59, 0.005),
    )
    after = calls(("torch", "conv2d", "_slow_conv2d_forward", 20, 0.15))
    changes, clauses = EXTENSION.kernels(before, after, WHOLE)
    assert clauses == ["20 convolutions left oneDNN for _slow_conv2d_forward", "59 fewer reorders"]
    first = changes[0].model_dump(include={"op", "kernel", "before", "after"})
    assert first == {"op": "conv2d", "kernel": "_slow_conv2d_forward", "before": 0, "after": 20}


def test_a_new_layout_is_told_by_its_kernel_and_its_reorders():
    before = calls(("oneDNN", "convolution", "brg", 20, 0.05), ("oneDNN", "reorder", "a", 20, 0.01))
    after = calls(("oneDNN", "convolution", "jit", 20, 0.1), ("oneDNN", "reorder", "b", 59, 0.02))
    clauses = EXTENSION.kernels(before, after, WHOLE)[1]
    assert clauses == ["20 convolutions moved from brg to jit", "39 more reorders"]


@pytest.mark.parametrize(
    ("seconds", "paces", "is_told"),
    [
        (0.12, (1,) * 5, True),
        (0.12, (1,), False),
        (0.06, (1,) * 5, False),
        (0.12, (1, 1, 1, 1, 0.45), False),
        (0.9, (1,) * 5, False),
    ],
    ids=["real", "one call", "small", "noisy", "longer than the benchmark"],
)
def test_a_time_is_told_only_beyond_its_noise(seconds, paces, is_told):
    key = "torch", "linear", "addmm", 4
    clauses = EXTENSION.kernels(calls((*key, 0.05)), calls((*key, seconds), paces=paces), WHOLE)[1]
    assert clauses == ["linear (addmm) runs as often, and went from 50 ms to 120 ms"] * is_told


def test_a_count_that_varies_from_call_to_call_is_no_change():
    before, after = ([[("torch", "add", "add", 1e-6)] * n for n in at] for at in ([3, 5], [4, 6]))
    assert EXTENSION.kernels(before, after, WHOLE) == ([], [])


@pytest.mark.parametrize("start", ["dnnl_verbose,", "onednn_verbose,v1,primitive,"])
def test_every_form_of_onednns_log_is_read(start):
    tensors = "src_bf16::blocked:acdb::f0 dst_f32::blocked:acdb::f0"
    log = f"{start}info,cpu,isa\n{start}exec,cpu,matmul,gemm:jit,undef,{tensors},,,8x8:8x8,1.5\n"
    assert onednn_runs(log) == [("oneDNN", "matmul", "gemm:jit in bf16", 0.0015)]


ONNX_MODEL = """
    import numpy as np, onnx.parser
    model = onnx.parser.parse_model('''<ir_version: 8, opset_import: ["": 13]>
        g (float[64, 64] x) => (float[64, 64] y) { y = Softmax(x) }''').SerializeToString()
    x = np.ones((64, 64), "f")
"""
ENGINES = {
    "onnxruntime": f"""{ONNX_MODEL}
    session = onnxruntime.InferenceSession(model)
    run = lambda: session.run(None, {{"x": x}})
    """,
    "openvino": f"""{ONNX_MODEL}
    compiled = openvino.compile_model(openvino.Core().read_model(model), "CPU")
    run = lambda: compiled(x)
    """,
    "paddle": """
    x = paddle.ones([64, 64])
    run = lambda: paddle.nn.functional.softmax(x)
    """,
}


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_the_probe_sees_the_timed_calls_of_an_engine_with_no_hook(engine, tmp_path):
    if not importlib.util.find_spec(engine):
        pytest.skip(f"{engine} is not installed")
    script = f"""
    import json, runpy, sys
    sys.modules["openvino_telemetry"] = None
    probe = runpy.run_path({str(EXTENSION.probe)!r})["Probe"]()
    import {engine}
    {ENGINES[engine]}
    for times in (1, 2):
        run()
        probe.start()
        [run() for _ in range(times)]
        assert probe.stop()
    print(json.dumps(probe.report()))
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    seen = json.loads(subprocess.check_output(command, cwd=tmp_path).splitlines()[-1])
    ops = [[(run[0].lower(), run[1].lower()) for run in call] for call in seen]
    assert [each.count((engine, "softmax")) for each in ops] == [1, 2]


MODEL = """
    import torch
    torch.set_num_threads({threads})
    torch.backends.mkldnn.enabled = {is_onednn}
    layers = torch.nn.Sequential(*(torch.nn.Conv2d(32, 32, 3, padding=1) for _ in range(3)))

    def infer():
        with torch.no_grad():
            for _ in range({rounds}):
                layers(torch.ones(1, 32, 48, 48))
"""


@pytest.mark.slow
def test_a_plain_benchmark_is_explained_by_its_kernels_and_its_threads(tmp_path):
    project = Project(tmp_path, "import subject\ndef time_infer():\n    subject.infer()\n")
    sides = (
        {"threads": 1, "is_onednn": True, "rounds": 1},
        {"threads": 4, "is_onednn": False, "rounds": 4},
    )
    ends = [project.commit({"subject.py": MODEL.format(**each)}) for each in sides]
    why = perfkit.profile(*ends, config=project.config, no_build=True, budget="4m").why
    assert "3 convolutions left oneDNN for _slow_conv2d_forward" in why.profile.summary
    assert ("conv2d", "mkldnn_convolution", 3, 0) in [
        (each.op, each.kernel, each.before, each.after) for each in why.kernels
    ]
    assert why.threads == (1, 4)
    assert "The number of busy threads went from 1 to 4." in why.profile.summary
