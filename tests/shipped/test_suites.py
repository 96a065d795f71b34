"""A `Suite` of models as they are shipped, under the tracker."""

import math
import os
import subprocess
import sys

import pytest

import perfkit
from perfkit.bench import DetectorSuite, Suite
from perfkit.shipped.commit_files import NotInCommit, file_in_commit
from tests.support.commands import perfkit_json
from tests.support.projects import Project
from tests.support.shipped_models import CLASSES, POINTS, classifier, detector, image_file

DETECTOR = """
    from pathlib import Path
    from perfkit.bench import DetectorSuite

    class Shipped(DetectorSuite):
        models = {"detector": Path(__file__).parent / "model.onnx"}
        variants = ["fp32"]
        engines = ["%s"]
"""
MODULE = "import torch\ndef net(): return torch.nn.%s(), torch.linspace(-1, 1, 9)[None]\n"


def flooding_project(path, engine, **config):
    project = Project(path, DETECTOR % engine, **config)
    for bias in (0.0, 1.0):
        detector(path / "benchmarks/model.onnx", bias=bias)
        project.commit()
    return project


@pytest.fixture
def checked_out(tmp_path, monkeypatch):
    """A working tree, and the checkout of its first commit."""
    project = Project(tmp_path / "tree")
    project.commit({"benchmarks/m.onnx": "old", "models/m.onnx": "old", ".gitignore": "big.onnx"})
    project.commit({"benchmarks/m.onnx": "new", "models/later.onnx": "new", "big.onnx": "data"})
    project.git("clone", "-q", "--shared", ".", tmp_path / "checkout")
    subprocess.run(["git", "-C", tmp_path / "checkout", "checkout", "-q", "HEAD~"], check=True)
    monkeypatch.setenv("ASV_CONF_DIR", str(project.path))
    monkeypatch.setenv("ASV_BUILD_DIR", str(tmp_path / "checkout"))
    return tmp_path


@pytest.mark.parametrize("top", ["tree", "copy"])
def test_every_way_to_name_a_tracked_model_leads_into_the_commit(checked_out, top):
    suite = checked_out / top / "benchmarks"
    suite.mkdir(parents=True, exist_ok=True)
    for given, expected in [
        (suite / "m.onnx", "checkout/benchmarks/m.onnx"),
        (suite / "../models/m.onnx", "checkout/models/m.onnx"),
        (checked_out / "tree/models/m.onnx", "checkout/models/m.onnx"),
        (type(suite)("models/m.onnx"), "checkout/models/m.onnx"),
        (type(suite)("big.onnx"), "tree/big.onnx"),
        (checked_out / "tree/big.onnx", "tree/big.onnx"),
        (checked_out.parent / "models/m.onnx", "../models/m.onnx"),
    ]:
        assert os.path.relpath(file_in_commit(given, suite), checked_out) == expected
    with pytest.raises(NotInCommit, match=r"models/later\.onnx"):
        file_in_commit(suite.parent / "models/later.onnx", suite)


def test_a_suite_opts_into_what_teams_watch(tmp_path):
    image_file(tmp_path / "x.npy")

    class Watched(DetectorSuite):
        models = {"d": detector(tmp_path / "d.onnx", bias=1.0)}
        as_is, inputs = True, tmp_path / "x.npy"
        watch = ["loading", "first_inference", "p99", "throughput", "agreement"]

    suite, case = Watched(), ("d", "fp32", "onnxruntime")
    assert suite.params == [["d"], ["fp32", "bf16"], ["onnxruntime"]]
    counters = suite.setup_cache()
    assert suite.track_nms_candidates(counters, *case) == CLASSES * POINTS
    assert suite.track_boxes_kept(counters, *case) == 5 * CLASSES
    assert suite.track_agreement(counters, *case) == 1
    assert (
        0 < suite.track_p99(counters, *case) < math.inf
        and suite.track_throughput(counters, *case) > 0
    )
    for timed in (suite.time_loading, suite.time_first_inference):
        timed.setup(counters, *case)
        timed(counters, *case)
    with pytest.raises(NotImplementedError, match="cannot run bf16"):
        suite.setup(counters, "d", "bf16", "onnxruntime")
    nodes = {node["op"]: node for node in Watched.describe_benchmark("any", *case)["nodes"]}
    assert nodes["NonMaxSuppression"]["attrs"]["candidates"] == CLASSES * POINTS


@pytest.mark.slow
def test_a_suite_does_not_time_the_plain_form_of_a_module_that_casts(tmp_path):
    (tmp_path / "self_casting.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Linear):\n"
        "    forward = torch.autocast('cpu')(torch.nn.Linear.forward)\n"
        "def net(): return Net(2, 2), torch.ones(1, 2)\n"
    )

    class Casting(Suite):
        models, variants = {"net": f"{tmp_path}/self_casting.py:net"}, ["fp32"]

    with pytest.raises(perfkit.PerfkitError, match=r'uses autocast.*set engines = \["torch"\]'):
        Casting().setup(Casting().setup_cache(), "net", "fp32")


def test_a_suite_on_an_engine_imports_no_other_library(tmp_path):
    path = classifier(tmp_path / "m.onnx")
    code = f"""
import sys
from perfkit.bench import Suite
class Mine(Suite):
    models, engines, shapes = [{str(path)!r}], "onnxruntime", {{"x": (1, 32)}}
Mine().time_inference(Mine().setup_cache(), Mine.models[0], "fp32", "onnxruntime")
print(*{{"torch", "onnx", "scipy", "pydantic", "perfkit.lab"}} & set(sys.modules), end="")
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == ""


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["onnxruntime", "onednn"])
def test_the_gate_takes_a_model_in_the_suites_folder_from_each_commit(engine, tmp_path):
    project = flooding_project(tmp_path, engine)
    arguments = "compare", "HEAD~", "HEAD", "--no-build", "--bench=candidates"
    (result,) = perfkit_json(*arguments, cwd=project.path, status=1)["benchmarks"]
    assert result["ratio"] > 2


@pytest.mark.slow
def test_a_module_in_the_suites_package_comes_from_each_commit(tmp_path):
    suite = """
        from perfkit.bench import Suite
        class Mine(Suite):
            models, variants, engines = ["benchmarks.nets:net"], ["fp32"], ["torch"]
    """
    project = Project(tmp_path, suite)
    for layer in ("ReLU", "Tanh"):
        project.commit({"benchmarks/nets.py": MODULE % layer})
    perfkit_json(
        "compare", "HEAD~", "HEAD", "--no-build", "--bench=outputs", cwd=tmp_path, status=1
    )


@pytest.mark.slow
def test_a_suite_runs_in_a_built_environment_that_holds_only_its_engine(tmp_path):
    steps = {"build_command": [], "install_command": [], "uninstall_command": []}
    project = flooding_project(
        tmp_path, "onnxruntime", matrix={"req": {"onnxruntime": []}}, **steps
    )
    arguments = "compare", "HEAD~", "HEAD", "--bench=candidates"
    (result,) = perfkit_json(*arguments, cwd=project.path, status=1)["benchmarks"]
    assert result["ratio"] > 2
