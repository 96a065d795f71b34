"""`perfkit.bench` and `benchmarks/`, under real asv."""

import json
import math
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from perfkit.bench import Suite
from tests.support.graphs import document

pytestmark = pytest.mark.slow

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
USERS_SUITE = """
from pathlib import Path
from perfkit.bench import Suite

class Mine(Suite):
    models = {
        "squash": "squash",
        "lacking": "from-the-future",
        "nan": Path(__file__).with_name("nan.json"),
        "broken": Path(__file__).with_name("missing.json"),
    }
    variants = {"low": "bf16", "lacking": "bf16-no-future-rule"}

class Tuned(Suite):
    models = {"sample": Path(__file__).with_name("graph-v1.json"), "other": "squash"}
    variants = {
        "tuned": Path(__file__).with_name("placement-v1.json"),
        "newer": Path(__file__).with_name("placement-v2.json"),
    }

class OnEngines(Suite):
    models = ["squash"]
    variants = ["fp32", "bf16-no-nhwc-elementwise"]
    engines = ["onednn", "openvino", "from-the-future"]

class Rewritten(Suite):
    models = ["scale-skip"]
    variants = ["fp32", "bf16"]

    @staticmethod
    def rewrite(node):
        return node.with_attrs(bias=1.0) if (node.op, node.precision) == ("scale", "bf16") else node
"""


def asv_run(folder, benchmark_dir, *arguments, env=None):
    """The results by benchmark, and what asv discovered."""
    git = ["git", "-C", folder, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run([*git, "init", "-q", "-b", "main"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "first"], check=True)
    config = {"version": 1, "repo": ".", "branches": ["main"], "benchmark_dir": str(benchmark_dir)}
    config["environment_type"] = "existing"
    (folder / "asv.conf.json").write_text(json.dumps(config))
    run = ["run", "-E", f"existing:{sys.executable}", "--set-commit-hash", "main", *arguments]
    for command in (["machine", "--yes"], run):
        done = subprocess.run(
            [sys.executable, "-m", "asv", *command],
            cwd=folder,
            env={**os.environ, "HOME": str(folder), **(env or {})},
            capture_output=True,
            text=True,
        )
    found = list((folder / "results").glob("*/*-existing*.json"))
    assert found, done.stdout + done.stderr
    results = {name: row[0] for name, row in json.loads(found[0].read_text())["results"].items()}
    return results, json.loads((folder / "results" / "benchmarks.json").read_text())


@pytest.fixture(scope="module")
def users_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    suite = folder / "benchmarks"
    suite.mkdir()
    (suite / "__init__.py").touch()
    (suite / "own.py").write_text(USERS_SUITE)
    (suite / "nan.json").write_text(json.dumps(document("y = sqrt x")))
    for sample in ("graph-v1.json", "placement-v1.json"):
        shutil.copy(Path(__file__).with_name("formats") / sample, suite)
    (suite / "placement-v2.json").write_text('{"version": 2}')
    return asv_run(folder, suite, "--launch-method", "forkserver")


def test_a_subclass_gets_every_benchmark(users_run):
    results, discovered = users_run
    kinds = ["time_inference", "peakmem_inference", "track_error", "track_conversions"]
    kinds += ["track_converted_bytes", "track_outputs"]
    suites = ("Mine", "Tuned", "Rewritten")
    expected = {f"own.{suite}.{kind}" for suite in (*suites, "OnEngines") for kind in kinds}
    assert set(results) == {*expected, "own.OnEngines.track_bf16_kernels"}
    assert all(values[0] > 0 for name, values in results.items() if "Mine" in name)
    assert results["own.Mine.track_conversions"][0] == 2
    assert discovered["own.Mine.track_error"]["perfkit"]["exact"]
    assert discovered["own.Mine.time_inference"]["param_names"] == ["model", "variant"]


def test_what_a_commit_lacks_is_skipped_and_what_breaks_fails_alone(users_run):
    for name, values in users_run[0].items():
        if "Mine" in name:
            assert all(math.isnan(values[index]) for index in (1, 2, 3, 5, 7))
            assert values[6] is None


def test_an_engine_is_a_third_parameter_and_skips_what_it_cannot_run(users_run):
    results, discovered = users_run
    assert discovered["own.OnEngines.track_error"]["param_names"] == ["model", "variant", "engine"]
    onednn, openvino, future, reordered, inexpressible, _ = results["own.OnEngines.time_inference"]
    assert onednn > 0 and reordered > 0 and math.isnan(future)
    if find_spec("openvino"):
        assert openvino > 0 and math.isnan(inexpressible)


def test_a_change_of_the_models_outputs_moves_their_checksum(tmp_path):
    def checksum(*ops):
        (tmp_path / "g.json").write_text(json.dumps(document(*ops)))

        class Changed(Suite):
            models, variants = {"net": tmp_path / "g.json"}, ["fp32"]

        return Changed().track_outputs(Changed().setup_cache(), "net", "fp32")

    usual = checksum("y = tanh x")
    assert checksum("t = tanh x", ("y = scale t", {"scale": 76})) == pytest.approx(76 * usual)
    assert checksum("t = tanh x", ("y = scale t", {"bias": 1e-7})) == pytest.approx(usual, rel=1e-5)
    for same_norm in ("y = neg t", ("y = transpose t", {"perm": [0, 1, 3, 2]})):
        assert checksum("t = tanh x", same_norm) != pytest.approx(usual, rel=0.01)


def test_nan_outputs_are_a_large_error_not_a_skip(users_run):
    assert users_run[0]["own.Mine.track_error"][4] == 1e9


def test_a_placement_file_is_measured_on_the_model_that_it_fits(users_run):
    tuned, newer, misfit, _ = users_run[0]["own.Tuned.track_conversions"]
    assert tuned == 4 and math.isnan(newer) and misfit is None
    assert users_run[0]["own.Tuned.time_inference"][0] > 0


def test_a_rewrite_reaches_the_measured_program(users_run):
    fp32, bf16 = users_run[0]["own.Rewritten.track_error"]
    assert fp32 < 1e-5 and bf16 > 0.1


def test_our_suite_skips_a_commit_from_before_perfkit_bench(tmp_path):
    (tmp_path / "old" / "perfkit").mkdir(parents=True)
    (tmp_path / "old" / "perfkit" / "__init__.py").touch()
    env = {"ASV_PYTHONPATH": str(tmp_path / "old")}
    results, discovered = asv_run(
        tmp_path, BENCHMARKS, "-b", "Detector", "--launch-method", "forkserver", env=env
    )
    assert len(results) == 12 and "rules.Squash.time_inference" in discovered
    assert all(math.isnan(value) for values in results.values() for value in values)


def test_the_description_can_be_diffed_between_variants():
    class Described(Suite):
        models = ["nhwc-elementwise"]

    def nodes(variant):
        description = Described.describe_benchmark("any", "nhwc-elementwise", variant)
        assert json.loads(json.dumps(description, allow_nan=False))["version"] == 1
        return {node["name"]: node for node in description["nodes"]}

    direct, reordered = nodes("bf16"), nodes("bf16-no-nhwc-elementwise")
    assert {reordered[name]["op"] for name in reordered.keys() - direct.keys()} == {"reorder"}
    assert reordered["multiply"]["values"] == direct["multiply"]["values"]
    assert len(set(direct["multiply"]["values"])) > 50
    assert len(direct["conv1"]["seconds"]) == 15
    assert Described.describe_benchmark("any", "nhwc-elementwise", "bf16-no-future") is None
