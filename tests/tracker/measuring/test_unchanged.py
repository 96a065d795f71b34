import shutil

import pytest

import perfkit
from perfkit.tracker.builds.builder import BuildOptions
from perfkit.tracker.builds.revision import Revision
from perfkit.tracker.builds.staging import open_staging
from perfkit.tracker.measuring.local import open_local_executor
from perfkit.tracker.measuring.tasks import ListEnvironments, TraceBenchmark
from perfkit.tracker.project import load_project
from tests.support.commands import perfkit_json
from tests.support.projects import TIME_SUITE, Project, working

SUITE = """
    import ctypes, importlib.util, os, subprocess, subject
    HERE = os.path.dirname(subject.__file__)

    def time_untouched(): subject.work()
    def time_constant(): from subject.constant import N
    def time_edited(): from subject.edited import work; work()
    def time_data(): open(HERE + "/data.txt").read()
    def time_other_data(): open(HERE + "/same.txt").read()
    def time_exists(): os.path.exists(HERE + "/added.txt")
    def time_listing(): os.listdir(HERE)
    def time_child(): subprocess.run(["true"])
    def time_optional():
        try: import subject.added
        except ImportError: pass
    def time_native_read():
        libc = ctypes.CDLL(None)
        file = libc.open(os.fsencode(HERE + "/data.txt"), 0)
        libc.read(file, ctypes.create_string_buffer(1), 1)
        libc.close(file)
    def time_untouched_after_the_rest(): subject.work()

    class Cached:
        def setup_cache(self): return open(HERE + "/data.txt").read()
        def time_cached(self, cache): pass
"""


def files(version):
    return working(10) | {
        "README": str(version),
        "subject/constant.py": f"N = {version}",
        "subject/edited.py": f"def work(): return {version}",
        "subject/data.txt": str(version),
        "subject/same.txt": "same",
    }


def test_a_benchmark_is_unchanged_only_if_it_touches_nothing_that_differs(tmp_path):
    project = Project(tmp_path, SUITE)
    commits = [project.commit(files(1))]
    commits.append(project.commit(files(2) | {"subject/added.txt": "", "subject/added.py": ""}))
    expected = {
        "time_untouched": "none",
        "time_constant": "runs",
        "time_edited": "runs",
        "time_data": "loads",
        "time_other_data": "none",
        "time_exists": "loads",
        "time_listing": "loads",
        "time_child": "loads",
        "time_optional": "runs",
        "time_native_read": "loads",
        "time_untouched_after_the_rest": "none",
        "Cached.time_cached": "loads",
    }
    loaded = load_project(project.config)
    with open_local_executor(loaded, open_staging(loaded), BuildOptions(no_build=True)) as executor:
        name = executor.execute(ListEnvironments()).find().name
        ends = {
            end: Revision(at, name) for end, at in zip(("before", "after"), commits, strict=True)
        }
        found = {
            each: executor.execute(TraceBenchmark(**ends, benchmark=f"suite.{each}"))
            for each in expected
        }
    assert found == expected


def test_an_edit_to_the_docs_passes_without_a_pair(tmp_path):
    project = Project(tmp_path, TIME_SUITE)
    project.commit(working(1000))
    project.write({"README": "Words"})
    result = perfkit_json("compare", "HEAD", "--no-build", cwd=tmp_path)
    (only,) = result["benchmarks"]
    assert (only["verdict"], only["basis"], only["ratio"], only["pairs"]) == (
        "same",
        "unchanged",
        1,
        0,
    )
    assert result["bound"] == 1


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind")
def test_counted_instructions_show_a_small_step_and_are_labelled(tmp_path):
    project = Project(tmp_path, TIME_SUITE)
    commits = [project.commit(working(loops)) for loops in (20_000, 20_001, 20_400)]
    options = {"no_build": True, "metric": "instructions", "threshold": 1}
    found = perfkit.bisect(commits[0], commits[2], config=project.config, **options)
    assert (found.culprit, found.ratio) == (commits[2], pytest.approx(1.02, abs=0.005))
    assert (found.ends.basis, found.ends.unit) == ("counted", "instructions")
    assert perfkit.alerts(config=project.config).alerts == []
