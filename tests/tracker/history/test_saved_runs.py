import json
import os
import shutil
import subprocess
import sys

import pytest

import perfkit
from tests.support.c_project import PlainProject

SUITE = """
    import pytest

    class TestSum:
        @pytest.mark.parametrize("text", ["a/b.c", "[x::y]"])
        def test_text(self, benchmark, text):
            benchmark.pedantic(len, args=(text,))

    def test_plain(benchmark):
        benchmark.pedantic(int)
"""
PLAIN = "tests.test_a.test_plain"


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """A project in which pytest-benchmark itself has saved one run."""
    project = PlainProject(tmp_path_factory.mktemp("saved"))
    project.commit({"tests/test_a.py": SUITE, ".gitignore": ".benchmarks\n__pycache__"})
    command = [sys.executable, "-m", "pytest", "-p", "benchmark", "--benchmark-autosave"]
    # pytest-benchmark turns itself off where it sees xdist's variables.
    variables = {name: text for name, text in os.environ.items() if not name.startswith("PYTEST_")}
    variables["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    subprocess.run(command, cwd=project.path, env=variables, check=True, capture_output=True)
    return project


@pytest.fixture
def save(real, tmp_path, monkeypatch):
    """Save that run again in a copy of the project, with another commit and time."""
    project = PlainProject(shutil.copytree(real.path, tmp_path / "copy"))
    monkeypatch.chdir(project.path)
    (first,) = project.path.glob(".benchmarks/*/*.json")
    run = json.loads(first.read_bytes())
    first.unlink()

    def save(seconds, commit=None, **info):
        run["commit_info"] |= {"id": commit or project.commit(), "dirty": False} | info
        run["benchmarks"] = [each for each in run["benchmarks"] if each["name"] == "test_plain"]
        run["benchmarks"][0]["stats"]["median"] = seconds
        number = len(list(first.parent.iterdir()))
        first.with_name(f"{number:04}_run.json").write_text(json.dumps(run))
        return run["commit_info"]["id"]

    return save


def test_a_real_run_is_read_with_its_medians(real, monkeypatch):
    monkeypatch.chdir(real.path)
    (file,) = real.path.glob(".benchmarks/*/*.json")
    medians = [each["stats"]["median"] for each in json.loads(file.read_bytes())["benchmarks"]]
    names = [f"tests.test_a.TestSum.test_text({each})" for each in ("a/b.c", "[x::y]")] + [PLAIN]
    for results in (None, ".benchmarks", file.parent):
        history = perfkit.history(results=results)
        assert dict(zip(history.benchmark, history.value, strict=True)) == dict(
            zip(names, medians, strict=True)
        )
        assert {*history.unit, *history.commit} == {"seconds", real.git("rev-parse", "HEAD")}


def test_a_step_is_found_in_gits_order_and_reported(save, tmp_path):
    commits = [save((1 if at < 12 else 1.5) + at % 3 / 500) for at in range(20)]
    result = perfkit.alerts()
    assert [(each.benchmark, each.bad) for each in result.alerts] == [(PLAIN, commits[12])]
    assert PLAIN in perfkit.report(out=tmp_path / "report").index.read_text()


def test_reruns_count_as_their_median_and_runs_of_no_commit_are_left_out(save):
    commit = save(1)
    for seconds in (2, 9):
        save(seconds, commit)
    save(50, commit, dirty=True)
    save(50, "unversioned")
    save("slow")
    with pytest.warns(UserWarning) as caught:
        assert list(perfkit.history().value) == [2]
    warnings = " ".join(str(each.message) for each in caught)
    assert all(each in warnings for each in ("uncommitted", "outside a repo", "stats.median"))
