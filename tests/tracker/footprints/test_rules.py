import json
import os
import shutil
import subprocess
import sys

import pytest

import perfkit
from perfkit.tracker.footprints.requirements import requirements, rules_out
from tests.support.c_project import CProject, PlainProject, returning
from tests.support.projects import COUNTER_SUITE, TIME_SUITE, Project, counting, working
from tests.support.untraceable import untraceable

COST = r"cost: (\d+)"
needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")


@pytest.fixture
def plain(tmp_path, monkeypatch):
    project = PlainProject(tmp_path / "plain")
    monkeypatch.chdir(project.path)
    return project


@pytest.mark.parametrize(
    ("file", "texts", "note"),
    [
        ("subject/_fast.pyx", ["1", "2"], "_fast.pyx, changed in {}, was not compiled; leave out"),
        ("requirements.txt", ["json5==0.1", "JSON5==0.2"], "asks for another json5, but both"),
        ("requirements.txt", ["json5\nruff==0.1", "json5  # ours\nruff==0.2"], None),
        ("docs/requirements.txt", ["json5==0.1", "json5==0.2"], None),
        ("examples/embed.c", ["1", "2"], None),
        (".github/workflows/ci.yml", ["1", "2"], None),
    ],
)
def test_a_change_that_was_not_applied_is_not_the_same(tmp_path, file, texts, note):
    project = Project(tmp_path, f"{COUNTER_SUITE}    import json5\n")
    commits = [project.commit(counting(1) | {file: text}) for text in texts]
    result = perfkit.compare(*commits, config=project.config, no_build=True)
    (only,) = result.benchmarks
    assert (result.verdict, result.bound) == (("inconclusive", None) if note else ("same", 1))
    assert (note or "").format(commits[1][:8]) in (only.note or "")


@pytest.mark.slow
def test_an_uncompiled_change_is_never_cleared_and_hides_no_regression(tmp_path):
    project = Project(tmp_path)
    steps = [counting(1), {"subject/_fast.c": "2"}, counting("1 + 0"), counting(3)]
    commits = [project.commit(each) for each in steps]
    options = {"config": project.config, "no_build": True}
    unclear = perfkit.bisect(commits[0], commits[2], **options)
    assert unclear.verdict == "inconclusive"
    assert f"changed in {commits[1][:8]}, was not compiled" in unclear.note
    assert perfkit.bisect(commits[0], commits[3], **options).culprit == commits[3]


@pytest.mark.slow
def test_a_night_names_a_commit_that_was_not_compiled(tmp_path):
    project = Project(tmp_path, TIME_SUITE)
    project.commit(working(1000))
    perfkit.nightly(config=project.config, no_build=True)
    commit = project.commit({"subject/_fast.c": "2"})
    night = perfkit.nightly(config=project.config, no_build=True, budget=60)
    assert f"changed in {commit[:8]}, was not compiled" in str(night.unpaired)


@pytest.mark.slow
def test_a_night_records_no_value_of_the_wrong_code(tmp_path):
    suite = f"""{COUNTER_SUITE}
    def track_wrong(): return len(open("{tmp_path}/subject/__init__.py").read())
    """
    project = Project(tmp_path, suite)
    for value in (1, 1):
        project.commit(counting(value))
    perfkit.nightly("main", config=project.config, no_build=True)
    recorded = perfkit.history(config=project.config).dropna(subset="value")
    assert set(recorded.benchmark) == {"suite.track_count"}


@pytest.mark.slow
@needs_cc
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"build": "make", "command": "{top}/bench main.c"}, "the working tree's bench"),
        ({"build": "make", "command": "bench main.c"}, "bin/bench, a copy of the project"),
        (
            {"build": "cc -o {shared} main.c work.c", "command": "{shared} <main.c"},
            "which the other side made",
        ),
        (
            {"command": "test -f {shared} || cc -o {shared} main.c work.c; {shared} <main.c"},
            "which the other side made",
        ),
        ({"command": "echo cost: 1"}, "reads no file of the commit"),
    ],
)
def test_a_program_from_elsewhere_is_refused_every_time(tmp_path, monkeypatch, options, message):
    project = CProject(tmp_path / "project")
    commits = [project.commit(returning(cost)) for cost in (10, 30)]
    monkeypatch.chdir(project.path)
    subprocess.run(["make"], check=True, capture_output=True)
    (tmp_path / "bin").mkdir()
    shutil.copy("bench", tmp_path / "bin")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    places = {"top": project.path, "shared": tmp_path / "shared"}
    for _ in range(2):
        with pytest.raises(perfkit.PerfkitError, match=message):
            filled = {name: text.format(**places) for name, text in options.items()}
            perfkit.compare(*commits, value=COST, **filled)


@pytest.mark.slow
def test_the_working_trees_data_serves_only_while_each_commit_has_the_same(plain, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    test = f"def test_it(benchmark): benchmark(open('{plain.path}/data.txt', 'r+').read)"
    steps = [{"test_a.py": test, "data.txt": "1"}, {"data.txt": "2"}, {"README": "Words"}]
    commits = [plain.commit(each) for each in steps]
    assert perfkit.compare(*commits[1:], pytest=".").verdict == "same"
    with pytest.raises(perfkit.PerfkitError, match=r"reads the working tree's data\.txt"):
        perfkit.compare(*commits[:2], pytest=".")


def test_a_driver_that_the_command_names_comes_from_the_working_tree(plain):
    commits = [plain.commit({"cost": cost, "drive.sh": "false"}) for cost in ("10", "30")]
    plain.write({"drive.sh": "echo cost: $(cat cost)"})
    result = perfkit.compare(*commits, command=f"sh {plain.path}/drive.sh", value=COST)
    assert result.benchmarks[0].ratio == pytest.approx(3)


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ("true", "kill -SEGV $$", "regression"),
        ("true", "exit 1", "regression"),
        ("exit 1", "exit 2", "same"),
    ],
)
@pytest.mark.slow
def test_a_stage_that_newly_fails_is_a_failure(plain, before, after, verdict):
    commits = [plain.commit({"run": f"echo cost: 1; {each}"}) for each in (before, after)]
    result = perfkit.compare(*commits, command="sh run | tail -n 1", value=COST)
    assert result.verdict == verdict
    assert ("its stage `sh`" in (result.benchmarks[0].note or "")) == (verdict == "regression")


@pytest.mark.slow
def test_a_benchmark_that_newly_skips_is_no_pass(tmp_path):
    suite = """
        import subject
        class Fast:
            params = ["newly", "always", "formerly"]
            def setup(self, case):
                if case in ("always", "newly" if subject.count() == 2 else "formerly"):
                    raise NotImplementedError
            def track_one(self, case): return 1
    """
    project = Project(tmp_path, suite)
    commits = [project.commit(counting(value)) for value in (1, 2)]
    result = perfkit.compare(*commits, config=project.config, no_build=True)
    (only,) = result.benchmarks
    assert (result.verdict, result.bound) == ("inconclusive", None)
    assert ("newly" in only.benchmark, only.note) == (True, f"at {commits[1][:8]}: skips itself")
    assert len(result.skipped) == 2
    with pytest.raises(perfkit.PerfkitError, match="skips itself"):
        perfkit.bisect(*commits, config=project.config, no_build=True, bench="newly")


@pytest.mark.slow
def test_without_tracing_nothing_is_skipped_and_only_imports_are_vouched_for(tmp_path):
    suite = f"""{COUNTER_SUITE}
    import subprocess
    def track_child(): return subprocess.call("true")
    track_child.perfkit = {{"exact": True}}
    """
    project = Project(tmp_path, suite)
    project.commit(counting(1))
    project.write({"README": "Words"})

    def compare(*options):
        command = [sys.executable, "-m", "perfkit", "compare", "HEAD", "--json", *options]
        how = {"stdin": subprocess.DEVNULL, "capture_output": True, "preexec_fn": untraceable}
        done = subprocess.run(command, cwd=tmp_path, **how)
        assert done.returncode == 3, done.stderr
        return json.loads(done.stdout)["benchmarks"]

    child, count = compare("--no-build")
    assert (count["verdict"], count["basis"], count["pairs"]) == ("same", "timed", 1)
    (command,) = compare("--command", "grep -c . subject/__init__.py", "--value", r"\d+")
    for each in (child, command):
        assert each["verdict"] == "inconclusive"
        assert "allows no tracing" in each["note"] and "where ptrace is allowed" in each["note"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "requirements.txt",
            "\ufeff# pins\r\nMy_Dep == 1.0 \\\r\n  --hash=sha256:00\r\n-r more\r\n",
        ),
        ("pyproject.toml", "[project]\ndependencies = ['my-dep==1.0']"),
        ("pyproject.toml", "[dependency-groups]\nbench = ['my.dep==1.0', {include-group = 'a'}]"),
        ("pyproject.toml", "[tool.poetry.dependencies]\nmy-dep = {version = '==1.0'}"),
        ("setup.cfg", "[options]\ninstall_requires = my-dep==1.0"),
        ("setup.py", "setup(install_requires=['my-dep==1.0'])"),
        ("uv.lock", "[[package]]\nname = 'my-dep'\nversion = '1.0'"),
        ("Pipfile.lock", '{"default": {"my-dep": {"version": "==1.0"}}}'),
        ("environment.yml", "dependencies:\n  - my-dep==1.0"),
    ],
)
def test_a_requirement_is_read_from_any_usual_file(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    asked = requirements(tmp_path / name)["my-dep"]
    assert (asked, rules_out(asked, "1.0"), rules_out(asked, "2.0")) == ({"==1.0"}, False, True)
