import os
from pathlib import Path

import pytest

from perfkit.cpu import this_cpu
from perfkit.demo.story import ADDS_THE_SCALE_SKIP, CORRUPTS_THE_BIAS
from tests.support.commands import perfkit_json, refusal


@pytest.mark.slow
def test_the_demo_flags_the_right_commits_and_says_why(tmp_path):
    result = perfkit_json("demo", tmp_path / "new", timeout=1800)
    messages = result["commits"]
    counted = {
        (each["benchmark"].split(".")[2], messages[each["bad"]], each["status"])
        for each in result["alerts"]
        if each["kind"] == "regression" and ".track_" in each["benchmark"]
    }
    assert {each for each in counted if "bf16_kernels" not in each[0]} == {
        ("track_error('picodet', 'bf16', 'onednn')", CORRUPTS_THE_BIAS, "fixed"),
        ("track_nms_candidates('picodet', 'bf16', 'onednn')", CORRUPTS_THE_BIAS, "fixed"),
        ("track_conversions('picodet', 'bf16', 'onednn')", "Drop the squash pass", "confirmed"),
        ("track_converted_bytes('picodet', 'bf16', 'onednn')", "Drop the squash pass", "confirmed"),
    }
    fixes = {each["fixed_by"] for each in result["alerts"] if "track_error" in each["benchmark"]}
    assert {messages[fix] for fix in fixes if fix} == {ADDS_THE_SCALE_SKIP}

    (slowdown,) = (
        each
        for each in result["alerts"]
        if each["benchmark"].endswith("time_inference('picodet', 'bf16', 'onednn')")
        and messages.get(each["culprit"]) == CORRUPTS_THE_BIAS
    )
    assert (slowdown["kind"], slowdown["status"]) == ("regression", "fixed")
    pages = [page.read_text() for page in Path(result["report"]).parent.glob("incidents/*.html")]
    (page,) = (text for text in pages if slowdown["id"] in text)
    assert "multiclass_nms" in page and "head.0.score.epsilon" in page

    assert messages[result["bisection"]["culprit"]] == CORRUPTS_THE_BIAS
    graph = result["bisection"]["why"]["graph"]
    assert {each["op"] for each in graph["divergences"]} == {"scale"}
    assert graph["precision_changes"][0]["rule"] == "scale-skip"
    changed = {(c["attribute"], c["before"], c["after"]) for c in graph["attribute_changes"]}
    assert ("bias", 1e-9, 1) in changed and graph["attribute_changes"][-1]["after"] == 170_000
    assert graph["time_changes"][0]["op"] == "multiclass_nms"
    assert CORRUPTS_THE_BIAS in Path(result["report"]).read_text()


def test_a_directory_in_use_is_refused(tmp_path):
    (tmp_path / "mine").write_text("precious")
    assert "is in use" in refusal("demo", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]


def test_the_paddle_demo_refuses_a_cpu_without_bf16_before_it_writes_anything(tmp_path):
    line = refusal("demo", "--paddle", tmp_path / "new", env={"ONEDNN_MAX_CPU_ISA": "AVX2"})
    assert "Paddle has no bf16 on this CPU" in line and not (tmp_path / "new").exists()


@pytest.mark.slow
@pytest.mark.skipif(
    not os.environ.get("PERFKIT_TEST_DOWNLOADS"),
    reason="it downloads seven releases of Paddle; set PERFKIT_TEST_DOWNLOADS=1",
)
def test_the_paddle_demo_names_the_release_that_broke_and_the_one_that_fixed(tmp_path):
    if this_cpu().bf16_path == "widened":
        pytest.skip("Paddle has no bf16 on this CPU")
    broke, fixed = perfkit_json("demo", "--paddle", tmp_path, timeout=3600)["bisections"]
    assert (broke["culprit"], fixed["culprit"]) == ("3.0.0b2", "3.0.0rc0")
    changed = {(c["attribute"], c["after"]) for c in broke["why"]["graph"]["attribute_changes"]}
    assert {("bias", 1), ("candidates", 170_000)} <= changed
