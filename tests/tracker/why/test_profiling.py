"""Real profiles of real commits."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import perfkit
from tests.support import commands
from tests.support.c_project import PlainProject
from tests.support.fleet import RedisServer, workers
from tests.support.profiled import (
    SENTENCE,
    SUITE,
    add_the_call,
    assert_the_call_is_blamed,
    slowed_project,
)
from tests.support.projects import Project, counting
from tests.support.wheels import built_project


@pytest.fixture(scope="module")
def slowed(tmp_path_factory):
    return slowed_project(tmp_path_factory.mktemp("a project"))


def test_bisect_joins_the_edit_to_the_cost(slowed):
    project, base, head = slowed
    done = commands.perfkit("bisect", base, head, "--no-build", cwd=project.path)
    assert done.returncode == 1, done.stderr
    assert SENTENCE in done.stdout
    assert "load  subject/new.py:11  (edited)" in done.stdout


@pytest.mark.parametrize("options", [[], ["--markdown"]], ids=["terminal", "comment"])
def test_compare_says_why(slowed, options):
    project, base, head = slowed
    done = commands.perfkit("compare", base, head, "--no-build", *options, cwd=project.path)
    assert done.returncode == 1, done.stderr
    assert SENTENCE in done.stdout


def test_a_profile_is_of_the_timed_part_and_speedscope_gets_both_sides(slowed, tmp_path):
    project, base, head = slowed
    before, saved = project.state(), tmp_path / "stacks.json"
    result = perfkit.profile(base, head, config=project.config, no_build=True, speedscope=saved)
    assert_the_call_is_blamed(result.why)
    assert project.state() == before

    stacks = json.loads(saved.read_text())
    names = [each["name"] for each in stacks["shared"]["frames"]]
    assert "sorted" in names and "unrelated" not in names
    root = result.why.profile.flame[0]
    for side, whole in zip(stacks["profiles"], (root.before, root.after), strict=True):
        assert sum(side["weights"]) == pytest.approx(whole, rel=0.01)
    old, new = (
        [[names[at] for at in stack[-3:]] for stack in side["samples"]]
        for side in stacks["profiles"]
    )
    assert ["load", "check", "sorted"] in new and ["load", "check", "sorted"] not in old


@pytest.mark.slow
def test_a_speed_up_is_explained_too(slowed):
    project, base, head = slowed
    why = perfkit.profile(head, base, config=project.config, no_build=True).why
    assert why.profile.summary.startswith("load, which was edited, no longer calls check")


@pytest.mark.slow
def test_the_working_tree_is_profiled_by_its_lines_of_peak_memory(tmp_path):
    suite = "import subject\ndef peakmem_work():\n    subject.work()\n"
    source = "def work():\n    kept = b'x' * 9_000_000\n    return len(kept)\n"
    project = Project(tmp_path, suite)
    base = project.commit({"subject/__init__.py": source})
    temporary = source.replace("    return", "    len(kept * 5)\n    return")
    project.write({"subject/__init__.py": f"# Every line moves.\n{temporary}"})
    why = perfkit.profile(base, config=project.config, no_build=True).why
    (line,) = why.functions
    assert (line.function, line.line, line.edited) == ("work", 4, True)
    assert line.after - line.before == pytest.approx(45e6, rel=0.01)
    assert why.profile.summary.startswith("subject/__init__.py:4, in work, which was edited,")


@pytest.mark.slow
def test_memory_that_an_import_keeps_is_charged_to_its_line(tmp_path):
    project = Project(tmp_path, "import subject\ndef peakmem_nothing(): ...\n")
    ends = [project.commit({"subject.py": f"\nTABLE = b'x' * {size}\n"}) for size in (9, 9**8)]
    (line,) = perfkit.profile(*ends, config=project.config, no_build=True).why.functions
    assert (line.file, line.line) == ("subject.py", 2)
    assert line.after == pytest.approx(9**8, rel=0.01)


@pytest.mark.slow
def test_memory_that_python_cannot_see_is_not_guessed_at(tmp_path):
    project = Project(tmp_path, "import subject\ndef peakmem_work():\n    subject.work()\n")
    source = "import mmap\ndef work():\n    mmap.mmap(-1, {}, flags={})\n"
    populated = "mmap.MAP_PRIVATE | mmap.MAP_POPULATE"
    ends = [project.commit({"subject.py": source.format(size, populated)}) for size in (1, 9**8)]
    why = perfkit.profile(*ends, config=project.config, no_build=True).why
    assert "cannot see memory that native code allocates" in why.profile.summary
    assert why.profile.hunk == []


@pytest.mark.parametrize(
    ("fault", "reason"), [("raise OSError('no <profilers>')", "no <profilers>"), ("os.abort()", "")]
)
def test_a_profile_that_fails_costs_only_the_why(tmp_path, fault, reason):
    suite = f"""
        import os, sys, subject

        def time_work():
            if sys.getprofile():
                {fault}
            subject.work()
    """
    project, base, head = slowed_project(tmp_path, suite)
    found = perfkit.bisect(base, head, config=project.config, no_build=True)
    assert (found.verdict, found.culprit, found.why.functions) == ("found", head, [])
    assert found.why.profile.summary.startswith("No profile: ")
    assert reason in found.why.profile.summary


@pytest.mark.slow
def test_a_profile_that_hangs_ends_with_its_budget(tmp_path):
    suite = """
        import sys, time, subject

        def time_work():
            if sys.getprofile():
                time.sleep(600)
            subject.work()
    """
    project, base, head = slowed_project(tmp_path, suite)
    options = ("--no-build", "--budget=5s", "--html=flame.html")
    result = commands.perfkit_json("profile", base, head, *options, cwd=tmp_path, status=3)
    assert result["why"]["profile"]["summary"].startswith("No profile: ")
    assert not (project.path / "flame.html").exists()


def test_a_profile_is_of_one_benchmark_of_time_or_memory(tmp_path):
    suite = "def time_a(): ...\ndef time_ab(): ...\ndef track_b(): return 1\n"
    project = Project(tmp_path, suite)
    ends = [project.commit(counting(value)) for value in (1, 2)]
    arguments = ("profile", *ends, "--no-build", "--config", project.config)
    assert "from suite.time_a, suite.time_ab" in commands.refusal(*arguments)
    assert "track_b has no profile" in commands.refusal(*arguments, "--bench=track")


@pytest.mark.slow
def test_a_pytest_benchmark_is_profiled(tmp_path, monkeypatch):
    project = PlainProject(tmp_path)
    test = "import subject\ndef test_work(benchmark):\n    benchmark(subject.work)\n"
    project.write({"tests/test_speed.py": test})
    ends = add_the_call(project)
    monkeypatch.chdir(tmp_path)
    result = perfkit.profile(*ends, pytest="tests", no_build=True, budget="5m")
    assert_the_call_is_blamed(result.why)


@pytest.mark.slow
def test_a_fleet_worker_profiles(slowed, tmp_path):
    project, base, head = slowed
    with RedisServer(tmp_path) as server, workers(server, tmp_path / "workers", 1):
        result = perfkit.profile(base, head, config=project.config, no_build=True, queue=server.url)
    assert_the_call_is_blamed(result.why)


@pytest.mark.slow
def test_a_built_environment_is_profiled_and_gains_no_package(tmp_path, index):
    suite = f"""{SUITE}
    import importlib.util
    assert not importlib.util.find_spec("pyinstrument")
    """
    project = built_project(tmp_path / "project", suite)
    project.write({"requirements.txt": ""})
    assert_the_call_is_blamed(perfkit.profile(*add_the_call(project), config=project.config).why)
    assert not list(project.path.rglob("pyinstrument*"))


def test_the_sampler_in_python_serves_where_the_compiled_one_does_not_fit(tmp_path):
    import pyinstrument

    from perfkit.tracker.in_benchmark import DIRECTORY

    library, compiled = Path(pyinstrument.__file__).parent, shutil.ignore_patterns("*.so")
    shutil.copytree(library, tmp_path, ignore=compiled, dirs_exist_ok=True)
    script = f"""if True:
        import sys, timeit
        from perfkit_worker.stack_profiler import StackProfiler
        def work():
            sorted(range(100_000))
        clock = StackProfiler(library={str(tmp_path)!r})
        clock.take_turn(timeit.Timer(work, timer=clock), 10, 0, 1e-5, None)
        frames, _ = max(clock.stacks(), key=lambda each: each[1])
        print(clock.set_sampler.__module__, *(each[0] for each in frames))
        assert "pyinstrument" not in sys.modules
    """
    variables = {"PYTHONPATH": str(DIRECTORY), "PATH": os.environ["PATH"]}
    output = subprocess.check_output([sys.executable, "-S", "-c", script], env=variables, text=True)
    assert output.split() == ["pyinstrument.low_level.stat_profile_python", "work", "sorted"]
