import os
import subprocess
import sys
import textwrap

import psutil
import pytest

import perfkit
from perfkit.tracker.builds.builder import BuildOptions
from perfkit.tracker.builds.revision import Revision
from perfkit.tracker.builds.staging import open_staging
from perfkit.tracker.measuring.local import open_local_executor
from perfkit.tracker.measuring.tasks import ListEnvironments, MeasurePair
from perfkit.tracker.project import load_project
from tests.support.projects import COUNTER_SUITE, Project, counting


def compare(project, *sources, **options):
    commits = [project.commit({"subject/__init__.py": source}) for source in sources]
    result = perfkit.compare(*commits, config=project.config, no_build=True, **options)
    return {each.benchmark.removeprefix("suite."): each for each in result.benchmarks}, result


def exact(path, suite, **config):
    return Project(path, suite, perfkit={"series": [{"match": "track_", "exact": True}]}, **config)


def test_models_that_setup_cache_pickles_beside_the_suite_stay_apart(tmp_path):
    suite = f"""
        import pathlib, pickle, subject
        CACHE = pathlib.Path(__file__).parent / "cache"
        CACHE.mkdir(exist_ok=True)

        def fit(name):
            for stale in CACHE.iterdir():
                stale.unlink()
            (CACHE / name).write_bytes(pickle.dumps(subject.COST))

        class First:
            def setup_cache(self): fit("first")
            def track_a(self): return pickle.loads((CACHE / "first").read_bytes())
            def track_c(self): return self.track_a()

        class Second:
            def setup_cache(self): fit("second")
            def track_b(self): return pickle.loads((CACHE / "second").read_bytes())

        class Absolute:
            path = pathlib.Path({str(tmp_path / "model")!r})
            def setup_cache(self): self.path.write_text(str(subject.COST))
            def track_d(self): return int(self.path.read_text())
    """
    found, _ = compare(exact(tmp_path / "project", suite), "COST = 1", "COST = 5")
    absolute = found.pop("Absolute.track_d")
    assert [each.ratio for each in found.values()] == pytest.approx([5, 5, 5])
    assert absolute.verdict == "inconclusive"
    assert "use a relative path" in absolute.note
    assert not (tmp_path / "project/benchmarks/cache").exists()


def test_parameters_are_matched_whatever_their_addresses_and_order(tmp_path):
    suite = """
        import functools, subject
        class Step: pass
        def f(x): pass
        def track_odd(value): return subject.N
        track_odd.params = [[[Step()], functools.partial(f, 2), frozenset("dcba")]]
        def track_unordered(word): return subject.N * len(word)
        track_unordered.params = list({"a", "bb", "ccc"})
    """
    found, _ = compare(exact(tmp_path, suite), "N = 1", "N = 2", measure_all=True)
    assert {name: each.after for name, each in found.items()} == {
        "track_odd([<benchmarks.suite.Step object>])": [2],
        "track_odd(functools.partial(<function f>, 2))": [2],
        "track_odd(frozenset({'a', 'b', 'c', 'd'}))": [2],
        "track_unordered('a')": [2],
        "track_unordered('bb')": [4],
        "track_unordered('ccc')": [6],
    }


def test_coroutines_are_awaited_and_samples_are_read(tmp_path):
    suite = """
        import asyncio, subject
        class Fetch:
            now = 0
            def timer(self): return self.now
            async def setup(self): self.cost = subject.N
            async def time_fetch(self):
                await asyncio.sleep(0)
                self.now += self.cost
        def time_dropped(): return asyncio.sleep(subject.N)
        def track_sampled(): return {"samples": [1, subject.N, 99], "number": 1}
    """
    found, _ = compare(exact(tmp_path, suite), "N = 1", "N = 50", measure_all=True)
    assert found["Fetch.time_fetch"].ratio == pytest.approx(50)
    assert found["track_sampled"].ratio == 50
    assert found["time_dropped"].verdict == "inconclusive"
    assert "declare it with async def" in found["time_dropped"].note


def test_only_what_worked_before_can_have_broken(tmp_path):
    suite = """
        import subject
        calls = []
        def time_third_call_raises():
            calls.append(1)
            assert len(calls) < 3
        time_third_call_raises.number, time_third_call_raises.warmup_time = 1, 0
        def track_case(n): return n
        track_case.params = subject.CASES
    """
    project = exact(tmp_path, suite)
    found, result = compare(project, "CASES = [1, 2]", "CASES = [1, 3]", measure_all=True)
    assert {name: each.verdict for name, each in found.items()} == {
        "time_third_call_raises": "inconclusive",
        "track_case(1)": "same",
        "track_case(2)": "inconclusive",
    }
    assert (list(result.skipped), result.bound) == (["suite.track_case(3)"], None)


def test_a_shared_cache_gets_the_longest_time_out(tmp_path):
    suite = """
        import time
        def setup_cache(): time.sleep(2.5)
        def track_a(): return 1
        def track_b(): return 1
        track_a.timeout, track_b.timeout = 2, 60
    """
    project = exact(tmp_path, suite)
    commit = project.commit()
    assert perfkit.nightly(config=project.config, no_build=True, bench="_a").measured == [commit]


def test_a_hang_that_prints_is_ended_with_all_its_children(tmp_path):
    suite = f"""
        import subprocess
        def time_hang():
            child = subprocess.Popen(["/bin/sleep", "300"], env={{}}, start_new_session=True)
            open({str(tmp_path / "child")!r}, "w").write(str(child.pid))
            while True: print("still here", flush=True)
        time_hang.timeout = 2
    """
    project = Project(tmp_path / "project", suite)
    commit = project.commit()
    assert perfkit.nightly(config=project.config, no_build=True).failed == [commit]
    assert not psutil.pid_exists(int((tmp_path / "child").read_text()))


@pytest.mark.parametrize("layout", ["libs/core/src", "libs/core/src/acme"])
def test_a_deep_package_comes_from_the_commit_in_a_child_too(tmp_path, layout):
    root, module = "libs/core/src", "acme.deep" if layout.endswith("acme") else "deep"
    child = (
        f"import sys; sys.path[:0] = [{str(tmp_path / root)!r}]; import {module} as m; print(m.N)"
    )
    suite = f"""
        import subprocess, sys
        def track_it():
            return int(subprocess.check_output([sys.executable, "-c", {child!r}], env={{}}))
    """
    project = exact(tmp_path, suite)
    commits = [project.commit({f"{layout}/deep/__init__.py": f"N = {n}"}) for n in (1, 2, 3)]
    (only,) = perfkit.compare(*commits[:2], config=project.config, no_build=True).benchmarks
    assert only.before + only.after == [1, 2]


def test_an_installed_copy_of_a_deep_package_is_not_measured(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    site = next(tmp_path.glob("env/lib/*/site-packages"))
    installed = {
        "deep.py": "def count(): return 99",
        "subject-1.dist-info/METADATA": "Name: subject\nVersion: 1",
        "subject-1.dist-info/RECORD": "deep.py,,",
    }
    for name, text in installed.items():
        (site / name).parent.mkdir(exist_ok=True)
        (site / name).write_text(text)
    project = Project(
        tmp_path / "project", textwrap.dedent(COUNTER_SUITE).replace("subject", "deep")
    )
    commits = [project.commit({"a/b/deep.py": counting(n)["subject/__init__.py"]}) for n in (1, 2)]
    python = os.fspath(tmp_path / "env/bin/python")
    result = perfkit.compare(*commits, config=project.config, no_build=True, python=python)
    assert result.benchmarks[0].ratio == pytest.approx(2)


def test_a_thread_that_the_projects_import_starts_is_there_for_the_benchmark(tmp_path):
    suite = "import os, subject\ndef track_threads(): return len(os.listdir('/proc/self/task'))"
    start = "import threading, time\n"
    start += "threading.Thread(target=time.sleep, args=[60], daemon=True).start()"
    found, _ = compare(exact(tmp_path, suite), "", start)
    assert (found["track_threads"].before, found["track_threads"].after) == ([1], [2])


def test_an_allocators_background_thread_costs_no_new_import(tmp_path):
    suite = "import subject\ndef time_it(size): pass\ntime_it.params = range(20)"
    source = f"""
        import ctypes
        libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
        libc.pthread_create(ctypes.byref(thread), None, libc.pause, None)
        libc.pthread_setname_np(thread, b"jemalloc_bg_thd")
        with open('{tmp_path}/imports', 'a') as log: log.write('.')
    """
    _, result = compare(Project(tmp_path / "project", suite), source, f"{source}    # The same.")
    assert {each.basis for each in result.benchmarks} == {"unchanged"}
    assert len((tmp_path / "imports").read_text()) < 10


def test_a_benchmark_that_skips_itself_costs_no_new_import(tmp_path):
    suite = """
        import subject
        def time_skips(size): pass
        def setup(size):
            if size: raise NotImplementedError
        time_skips.params = range(21)
    """
    logs = f"with open('{tmp_path}/imports', 'a') as log: log.write('.')"
    _, result = compare(Project(tmp_path / "project", suite), logs, f"{logs}  # The same.")
    assert (result.verdict, len(result.skipped)) == ("same", 20)
    assert len((tmp_path / "imports").read_text()) < 20


@pytest.mark.slow
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_the_project_is_imported_once_a_round_and_only_solitary_pairs_run_at_once(tmp_path):
    project = Project(tmp_path / "project", "import subject\ndef time_a(): subject.work()")
    writes = f"import subject\ndef time_writes(): open('{tmp_path}/shared', 'w').close()"
    stamped = "import os, subject\ndef track_{0}(): return subject.PID + subject.mark('{0}')\n"
    stamped += "track_{0}.perfkit = dict(exact=True)"
    subject = """
        import os
        PID, MARKS = os.getpid(), set()
        def work(): pass
        def mark(name): MARKS.add(name); return len(MARKS) / 10
    """
    files = {f"benchmarks/{name}.py": stamped.format(name) for name in ("x", "y")}
    commit = project.commit(files | {"benchmarks/w.py": writes, "subject/__init__.py": subject})
    loaded = load_project(project.config)
    with open_local_executor(loaded, open_staging(loaded), BuildOptions(no_build=True)) as executor:
        revision = Revision(commit, executor.execute(ListEnvironments()).find().name)

        def submit(name):
            return executor.submit(MeasurePair(before=revision, after=revision, benchmark=name))

        x, y, again = (submit(f"{at}.track_{at}").result().after for at in "xyx")
        assert x == y != again
        assert x % 1 == pytest.approx(0.1)
        for name, is_beside in [("suite.time_a", True), ("w.time_writes", False)]:
            submit(name).result()
            first = submit(name)
            assert first.done() != is_beside
            first.result()
