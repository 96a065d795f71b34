"""What every engine must do."""

import json
import os
import re
import sys

import pytest
from hypothesis import given, settings

import perfkit
from perfkit.lab.engines import engine_names
from perfkit.lab.models.loader import builtin_names, load_model
from perfkit.lab.models.model import with_seeded_inputs
from perfkit.lab.passes.placement_file import write_placement
from perfkit.lab.passes.variant import FP32
from perfkit.lab.study.accuracy import Reference
from perfkit.lab.study.description import describe
from perfkit.lab.tracking.description import Description
from perfkit.lab.tracking.graph_difference import graph_difference
from perfkit.shipped.libraries import calling, import_extra
from tests.support.commands import perfkit as command
from tests.support.commands import refusal
from tests.support.engines import built, installed, small_model, with_bf16
from tests.support.graphs import document, graph_of, random_graphs
from tests.support.pretrained import pretrained
from tests.support.threads import one_thread  # noqa: F401
from tools.fetch_test_models import PICODET

OTHERS = ["onednn", "openvino", "paddle"]


def error_of(program):
    return Reference(program.model).accuracy_of(program).error


@pytest.mark.parametrize("model", builtin_names())
@pytest.mark.parametrize("name", OTHERS)
def test_fp32_agrees_with_the_reference(name, model):
    program = built(installed(name), model, "fp32")
    accuracy = Reference(program.model).accuracy_of(program)
    # This model rounds to bf16 by a cast of its own, which OpenVINO may leave out.
    assert accuracy.error < (1e-2 if model == "onednn-cast" else 1e-4)
    assert accuracy.boxes is None or accuracy.boxes.survived == accuracy.boxes.total > 0
    assert list(program.executions) == [node.name for node in program.graph.nodes]


@pytest.mark.parametrize("name", OTHERS)
def test_fp32_agrees_on_the_real_picodet(name):
    assert error_of(built(installed(name), load_model(pretrained(PICODET)), "fp32")) < 1e-4


@pytest.mark.parametrize("name", ["onednn", "openvino"])
@settings(max_examples=40)
@given(graph=random_graphs())
def test_any_graph_keeps_its_values(name, graph):
    model, engine = with_seeded_inputs(graph), installed(name)
    rounds = any(node.attrs.get("dtype") == "bfloat16" for node in graph.nodes)
    assert error_of(built(engine, model, "fp32")) < (5e-2 if rounds else 1e-4)
    assert error_of(built(engine, model, "bf16-wide")) < 0.1


@pytest.mark.parametrize("name", OTHERS)
def test_picodets_convolutions_run_as_bf16(name):
    program = built(with_bf16(name), "picodet", "bf16")
    done = [program.executions[n.name] for n in program.graph.nodes if n.op == "conv2d"]
    assert [each.ran_as for each in done] == ["bf16"] * 98
    assert 1e-3 < error_of(program) < 0.1 and not program.bf16_unused


@pytest.mark.parametrize("name", ["onednn", "openvino"])
def test_a_placement_is_honoured(name, tmp_path):
    nodes = dict.fromkeys(small_model("squash").graph.node_names, "fp32") | {"conv2": "bf16"}
    write_placement(tmp_path / "p.json", nodes, {})
    done = built(with_bf16(name), "squash", tmp_path / "p.json").executions
    assert [done[f"conv{index}"].ran_as for index in (1, 2, 3)] == ["fp32", "bf16", "fp32"]
    assert done["multiply"].ran_as == "fp32"


@pytest.mark.parametrize("name", engine_names())
def test_the_why_shows_a_changed_attribute_and_where_values_part(name):
    def described(bias):
        def rewrite(node):
            return node.with_attrs(bias=bias) if node.name == "bias_after" else node

        program = installed(name).build(small_model("scale-skip"), FP32, 1, rewrite=rewrite)
        return Description.model_validate_json(json.dumps(describe(program), allow_nan=False))

    found = graph_difference(described(1e-9), described(1.0))
    changes = [(c.node, c.attribute, c.before, c.after) for c in found.attribute_changes]
    assert changes == [("bias_after", "bias", 1e-9, 1)]
    assert found.divergences[0].node == "bias_after"


def test_onednn_reports_the_primitives_that_it_logs():
    done = built(installed("onednn"), "transformer", "fp32").executions
    assert done["layer0.attn.query"].kernel.startswith("onednn inner_product ")
    assert done["layer0.attn.scores"].kernel.startswith("onednn inner_product ")
    assert done["layer0.attn.softmax"].kernel.startswith("onednn softmax ")


@pytest.mark.parametrize("variant", ["fp32", "bf16-wide"])
def test_onednn_runs_the_rarer_convolutions(variant):
    graph = graph_of(
        ("up = conv2d_transpose x t b", {"stride": 2, "crop": [1, 1, 0, 0], "groups": 2}),
        ("deep = conv3d v w b", {"padding": [1, 0, 1]}),
        inputs={"x": [1, 4, 5, 5], "v": [1, 2, 4, 4, 4]},
        weights={"t": [4, 3, 3, 3], "w": [6, 2, 3, 3, 3], "b": [6]},
        outputs=["up", "deep"],
    )
    program = built(installed("onednn"), with_seeded_inputs(graph), variant)
    assert "deconvolution" in program.executions["up"].kernel
    assert "convolution" in program.executions["deep"].kernel
    assert error_of(program) < (1e-5 if variant == "fp32" else 2e-2)


def test_onednns_own_log_shows_every_convolution_in_its_real_precision():
    arguments = ["picodet", "--shape", "image=1x3x64x64", "--engine", "onednn", "--variant", "bf16"]
    done = command("run", *arguments, env={"ONEDNN_VERBOSE": "1"})
    widens = "bf16 path widened" in done.stdout
    dtypes = re.findall(r"exec,cpu,convolution,.*?,src[_:](\w+?):", done.stdout)
    assert dtypes[-98:] == ["f32" if widens else "bf16"] * 98
    assert ("no bf16 kernel ran in: bf16" in done.stderr) == widens


@pytest.mark.parametrize("name", OTHERS)
def test_a_cpu_without_bf16_gets_one_line_and_a_flag(name):
    installed(name)
    done = command("run", "squash", "--engine", name, "--json", env={"ONEDNN_MAX_CPU_ISA": "AVX2"})
    (line,) = done.stderr.splitlines()
    assert "has no bf16 on this CPU" in line and line.endswith("no bf16 kernel ran in: bf16.")
    fp32, bf16 = json.loads(done.stdout)["variants"]
    assert (fp32["bf16_unused"], bf16["bf16_unused"], bf16["ran_in_bf16"]) == (False, True, 0)
    assert bf16["engine"] == name and bf16["engine_version"][0].isdigit()


def test_all_engines_run_side_by_side_in_one_process():
    names = [installed(name).name for name in engine_names()]
    result = perfkit.run("squash", variants="fp32", engines=names, shapes={"x": (1, 32, 4, 4)})
    assert [each.engine for each in result.variants] == names
    assert all(each.error < 1e-5 for each in result.variants)


def test_an_unknown_engine_lists_the_known_ones():
    with pytest.raises(perfkit.PerfkitError, match="compiled, onednn, openvino, paddle"):
        perfkit.explain("squash", engine="tensorrt")
    assert perfkit.explain("squash", engine=" OneDNN").engine == "onednn"


def test_a_missing_engine_gives_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "paddle", None)
    with pytest.raises(perfkit.PerfkitError, match=r"pip install '\.\[paddle\]'"):
        import_extra("paddle", "paddle")


def test_unsupported_ops_are_listed_in_one_error(tmp_path):
    installed("paddle")
    graph = document("a = sin x", "b = floor a", ("c = cumsum b", {"axis": 1}))
    (tmp_path / "g.json").write_text(json.dumps(graph))
    with pytest.raises(perfkit.PerfkitError, match="no counterpart of: cumsum, floor, sin;"):
        perfkit.run(tmp_path / "g.json", engines="paddle")


def test_a_librarys_log_and_traceback_become_one_line(capfd):
    with pytest.raises(perfkit.PerfkitError) as raised, calling("Paddle", "run the model"):
        os.write(2, b"I1226 noise\n" * 10_000)
        raise ValueError("C++ Traceback:\n0 frame\n\n(InvalidArgument) bad rank. (at /a.cc:1)\n")
    assert str(raised.value).startswith(
        "Paddle failed to run the model: (InvalidArgument) bad rank;"
    )
    assert capfd.readouterr() == ("", "")


def test_a_crash_in_an_engines_library_becomes_one_line(tmp_path):
    (tmp_path / "paddle.py").write_text("import os\nos.write(2, b'noise')\nos.abort()")
    line = refusal("run", "squash", "--engine", "paddle", env={"PYTHONPATH": str(tmp_path)})
    assert line.startswith("perfkit: the paddle engine crashed (Aborted)")


def test_openvino_loads_without_its_telemetry():
    assert installed("openvino").version
    assert sys.modules["openvino_telemetry"] is None
