import subprocess
import sys
import tracemalloc

import pytest

from perfkit import api
from tests.support.commands import perfkit, perfkit_json, refusal
from tests.support.results import Results, commit, noisy


@pytest.fixture
def results(tmp_path):
    (tmp_path / "asv.conf.json").write_text('{"repo": "."}')
    return Results(tmp_path / "results").extend({"time_[b]x": noisy((0.01, 12), (0.015, 4))})


def test_json_keeps_its_contract_and_nothing_is_written(results, tmp_path):
    before = set(tmp_path.rglob("*"))
    document = perfkit_json("alerts", "--results", results.path)
    [alert] = document["alerts"]
    assert (document["series"], document["points"]) == (1, 16)
    expected = {
        "benchmark": "time_[b]x",
        "machine": "box",
        "good": commit(11),
        "bad": commit(12),
        "kind": "regression",
        "ratio": pytest.approx(1.5, rel=0.01),
        "status": "suspected",
    }
    assert {key: alert[key] for key in expected} == expected
    assert document["incidents"][0]["alerts"] == [alert["id"]]
    assert set(tmp_path.rglob("*")) == before


def test_fail_exits_1_until_the_regression_is_triaged(results, tmp_path):
    done = perfkit("alerts", "--fail", cwd=tmp_path)
    assert done.returncode == 1
    [row] = [line for line in done.stdout.splitlines() if "time_[b]x" in line]
    assert "10 → 14.9 ms" in row
    done = perfkit("triage", "Accept", row.split()[0], "--note", "Worth it.", cwd=tmp_path)
    assert "Worth it." in done.stdout
    assert perfkit("alerts", "--fail", cwd=tmp_path).returncode == 0


def test_a_csv_file_can_be_triaged(tmp_path):
    path = tmp_path / "history.csv"
    path.write_text(
        "benchmark,commit,value\n" + "".join(f"x,c{n},{n // 6 + 1}\n" for n in range(9))
    )
    document = perfkit_json("triage", "mute", "x", "--csv", path)
    assert document["series"] == [{"benchmark": "x", "machine": "", "environment": ""}]
    assert [(alert["bad"], alert["muted"]) for alert in document["alerts"]] == [("c6", True)]


def test_an_empty_project_says_what_to_run(tmp_path):
    (tmp_path / "asv.conf.json").write_text('{"repo": "."}')
    assert "perfkit nightly" in perfkit("alerts", cwd=tmp_path).stdout


def test_bad_input_is_one_line(tmp_path):
    assert "no asv.conf.json" in refusal("alerts", cwd=tmp_path)
    assert "is not a directory" in refusal("alerts", "--results", tmp_path / "absent")


def test_neither_torch_nor_asv_nor_pandas_is_imported(results):
    done = perfkit("alerts", "--results", results.path, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert imported.isdisjoint({"torch", "asv", "pandas", "scipy"})


def shell(line, cwd):
    command = ["bash", "-o", "pipefail", "-c", f'perfkit() {{ "$0" -m perfkit "$@"; }}; {line}']
    return subprocess.run([*command, sys.executable], cwd=cwd, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("perfkit alerts --json | true", 141, ""),
        ("perfkit alerts >&-", 2, "stdout is closed"),
        ("perfkit alerts --json >/dev/full", 2, "No space left"),
        ("perfkit alerts --bench 'a{99999999999}'", 2, "is not a regular expression"),
    ],
)
def test_a_failure_never_exits_as_a_regression_does(results, tmp_path, line, status, cause):
    done = shell(line, tmp_path)
    assert (done.returncode, len(done.stderr.splitlines())) == (status, int(bool(cause)))
    assert cause in done.stderr


def test_a_small_csv_file_needs_little_memory(tmp_path):
    (tmp_path / "a.csv").write_text("benchmark,commit,value\n" + "x,c,1\n" * 12)
    api.alerts(csv=tmp_path / "a.csv")  # The imports do not count.
    tracemalloc.start()
    api.alerts(csv=tmp_path / "a.csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16e6
