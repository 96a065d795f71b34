import shutil
from collections import Counter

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
    import ctypes, importlib.metadata, itertools, os, socket, subprocess, time, subject
    HERE = os.path.dirname(subject.__file__)

    def time_untouched(): subject.work()
    def time_constant(): from subject.constant import N
    def time_edited(): from subject.edited import work; work()
    def time_data(): open(HERE + "/data.txt").read()
    def time_other_data(): open(HERE + "/same.txt").read()
    def time_exists(): os.path.exists(HERE + "/added.txt")
    def time_listing(): os.listdir(HERE)
    def time_no_plugin():
        for each in importlib.metadata.distributions(path=[HERE]): each.entry_points
    def time_plugin():
        for each in importlib.metadata.distributions(path=[HERE + "/plugins"]): each.entry_points
    def time_child(): subprocess.run(["true"])
    def time_child_reads(): subprocess.run(["env", "-i", "cat", HERE + "/data.txt"])
    def timeraw_imports(): return "import subject.edited"
    def timeraw_calls(): return "import subject.edited; subject.edited.work()"
    def timeraw_constant(): return "import subject.constant"
    def time_connects():
        with socket.create_server(("127.0.0.1", 0)) as server:
            socket.create_connection(server.getsockname()).close()
    def time_mode(): os.access(HERE + "/hook", os.X_OK)
    def time_size(): os.path.getsize(HERE + "/grown.txt")
    def time_same_size(): os.path.getsize(HERE + "/data.txt")
    def time_beside_the_suite(): os.listdir(os.path.dirname(__file__) + "/../subject")
    def time_later(calls=itertools.count()):
        time.sleep(0.03)
        if next(calls) > 6: open(HERE + "/data.txt").close()
    def time_second_call(calls=itertools.count()):
        open(HERE + "/data.txt").close() if next(calls) else time.sleep(2.1)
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
        "subject/grown.txt": "x" * version,
        "subject/hook": "",
        "subject/same.txt": "same",
        "subject/plugins/README": "",
    }


def traced(project, commits, names, **settings):
    loaded = load_project(project.config)
    with open_local_executor(loaded, open_staging(loaded), BuildOptions(no_build=True)) as executor:
        name = executor.execute(ListEnvironments()).find().name
        settings |= {"before": Revision(commits[0], name), "after": Revision(commits[1], name)}
        return {
            each: executor.execute(TraceBenchmark(benchmark=f"suite.{each}", **settings))
            for each in names
        }


def test_a_benchmark_is_unchanged_only_if_it_touches_nothing_that_differs(tmp_path):
    project = Project(tmp_path, SUITE)
    commits = [project.commit(files(1))]
    (tmp_path / "subject/hook").chmod(0o755)
    added = ("added.txt", "added.py", "plugins/new-1.dist-info/entry_points.txt")
    commits.append(project.commit(files(2) | {f"subject/{name}": "" for name in added}))
    expected = {
        "time_untouched": "none",
        "time_constant": "loads",
        "time_edited": "runs",
        "time_data": "loads",
        "time_other_data": "none",
        "time_exists": "loads",
        "time_listing": "loads",
        "time_no_plugin": "none",
        "time_plugin": "loads",
        "time_child": "none",
        "time_child_reads": "loads",
        "timeraw_imports": "none",
        "timeraw_calls": "runs",
        "timeraw_constant": "loads",
        "time_connects": "loads",
        "time_mode": "loads",
        "time_size": "loads",
        "time_same_size": "none",
        "time_beside_the_suite": "loads",
        "time_later": "loads",
        "time_second_call": "loads",
        "time_optional": "loads",
        "time_native_read": "loads",
        "time_untouched_after_the_rest": "none",
        "Cached.time_cached": "loads",
    }
    assert traced(project, commits, expected) == expected


SLOW_SETUPS = """
    import os, subprocess, threading, time, subject

    class Slow:
        params = [1, 2]
        def setup(self, size):
            time.sleep(0.4)
            with open(LOG, "a") as log: print(type(self).__name__, size, file=log)
            self.items, self.is_used = [size], False
        def time_a_empties(self, size): self.items.clear()
        def time_b_needs_items(self, size):
            if self.items == [2]: subject.edited()
        def time_c_second_call(self, size):
            if self.is_used and size == 1: subject.edited()
            self.is_used = True
        def time_d_bears_one_call(self, size): self.items.pop()

    class Files:
        def setup(self): open("input", "w").close()
        def time_a_removes(self): os.remove("input")
        def time_b_needs_the_file(self):
            if os.path.exists("input"): subject.edited()
        def time_c_fills(self): open("input", "w").write("full")
        def time_d_needs_it_empty(self):
            if not os.path.getsize("input"): subject.edited()

    class Threads:
        def setup(self):
            self.thread = threading.Thread(target=time.sleep, args=[60], daemon=True)
            self.thread.start()
        def time_needs_the_thread(self):
            time.sleep(0.06)
            if len(os.listdir("/proc/self/task")) > 1: subject.edited()

    class Own:
        def setup(self): self.is_special = False
        def time_a_plain(self): pass
        def time_b_special(self):
            if os.environ.get("SPECIAL"): subject.edited()
        time_b_special.setup = lambda: os.environ.update(SPECIAL="1")
"""


def test_benchmarks_share_a_set_up_and_each_still_starts_from_its_fresh_state(tmp_path):
    project = Project(tmp_path / "project", f"{SLOW_SETUPS}\n    LOG = '{tmp_path}/log'")
    sources = (f"def edited(): return {version}" for version in (1, 2))
    commits = [project.commit({"subject/__init__.py": each}) for each in sources]
    expected = {
        "Slow.time_a_empties(1)": "none",
        "Slow.time_b_needs_items(1)": "none",
        "Slow.time_c_second_call(1)": "runs",
        "Slow.time_a_empties(2)": "none",
        "Slow.time_c_second_call(2)": "none",
        "Slow.time_b_needs_items(2)": "runs",
        "Slow.time_d_bears_one_call(2)": "none",
        "Files.time_a_removes": "none",
        "Files.time_b_needs_the_file": "runs",
        "Files.time_c_fills": "none",
        "Files.time_d_needs_it_empty": "runs",
        "Threads.time_needs_the_thread": "runs",
        "Own.time_a_plain": "none",
        "Own.time_b_special": "runs",
    }
    assert traced(project, commits, expected, seconds=0.1) == expected
    # Each side sets up once, and the benchmark that bears only one call does so again.
    assert Counter((tmp_path / "log").read_text().splitlines()) == {"Slow 1": 2, "Slow 2": 3}


LATE_IMPORTS = """
    import subject

    def time_late(index): import heavy
    time_late.params = range(6)
    def time_plain(): pass
    def time_asks(): subject.unless_loaded("heavy")
"""


@pytest.mark.parametrize(
    ("on_import", "imports"),
    [("", 3), ("threading.Thread(target=time.sleep, args=[60], daemon=True).start()", 7)],
)
def test_a_late_library_is_imported_early_only_where_nothing_can_tell(tmp_path, on_import, imports):
    library = tmp_path / "libraries/heavy"
    library.mkdir(parents=True)
    for index in range(120):
        (library / f"part{index}.py").touch()
    (library / "__init__.py").write_text(
        "".join(f"from . import part{index}\n" for index in range(120))
        + f"import threading, time\n{on_import}\nopen('{tmp_path}/log', 'a').write('.')"
    )
    project = Project(tmp_path / "project", LATE_IMPORTS)
    source = f"import sys\nsys.path.append('{library.parent}')\n"
    source += "def unless_loaded(name): name in sys.modules or edited()\ndef edited(): return "
    commits = [project.commit({"subject/__init__.py": source + each}) for each in "12"]
    expected = {f"time_late({index})": "none" for index in range(6)}
    expected |= {"time_plain": "none", "time_asks": "runs"}
    assert traced(project, commits, expected, seconds=0) == expected
    assert len((tmp_path / "log").read_text()) == imports


@pytest.mark.parametrize(
    ("header", "version", "basis"),
    [
        ("# file generated by setuptools-scm", "1.2.dev4+ge1ba1117a", "unchanged"),
        ("# file generated by vcs-versioning", "1.3.dev4+ge1ba1117a", "timed"),
        ("# Written by hand.", "1.2.dev4+ge1ba1117a", "timed"),
    ],
)
def test_only_the_release_counts_in_a_generated_version_module(tmp_path, header, version, basis):
    project = Project(tmp_path, "def time_version(): import subject._version")
    project.commit(working(1) | {"subject/_version.py": f"{header}\nv = '1.2.dev3+g73affe631'"})
    project.write({"subject/_version.py": f"{header}\nv = '{version}'"})
    result = perfkit.compare("HEAD", config=project.config, no_build=True, budget="2s")
    assert (result.benchmarks[0].basis == "unchanged") == (basis == "unchanged")


def test_measure_all_asks_for_many_pairs_only_where_edited_code_runs(tmp_path):
    suite = "import subject\ndef track_edited(): return subject.work() or 1\n"
    suite += "def track_other(): return 1"
    project = Project(tmp_path, suite)
    commits = [project.commit(working(loops)) for loops in (1, 2)]
    result = perfkit.compare(*commits, config=project.config, no_build=True, measure_all=True)
    edited, other = result.benchmarks
    assert (result.verdict, edited.pairs, other.basis) == ("same", 14, "timed")
    assert other.pairs < 8


def test_a_removed_file_needs_no_trace_of_its_own_side_but_a_removed_module_does(tmp_path):
    suite = """
        import os, subject
        def time_file(): os.path.exists(subject.__path__[0] + "/gone.txt")
        def time_module():
            try: import subject.gone
            except ImportError: pass
    """
    project = Project(tmp_path, suite)
    commits = [project.commit(working(1) | {"subject/gone.txt": "", "subject/gone.py": "print()"})]
    for name in ("gone.txt", "gone.py"):
        (tmp_path / "subject" / name).unlink()
        commits.append(project.commit({}))
    names = ("time_file", "time_module")
    assert [*traced(project, commits[:2], names).values()] == ["loads", "none"]
    assert [*traced(project, commits[1:], names).values()] == ["none", "loads"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_copy_of_the_package_that_one_build_left_behind_is_no_edit(tmp_path, order):
    """A build whose wheel came from a cache leaves no `build` folder."""
    source = """
        import subject
        class Shape:
            def area(self): pass
        def work(): hasattr(Shape, "area")
    """
    project = Project(tmp_path, TIME_SUITE)
    commits = [project.commit({"subject/__init__.py": source})]
    commits.append(project.commit({"build/lib/subject/__init__.py": source}))
    assert traced(project, commits[::order], ["time_work"]) == {"time_work": "none"}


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
    # The counter is read by the same call, which must not reset it.
    suite = TIME_SUITE.replace("subject.work()", "subject.work(); __import__('os').getppid()")
    project = Project(tmp_path, suite)
    commits = [project.commit(working(loops)) for loops in (20_000, 20_001, 20_400)]
    options = {"no_build": True, "metric": "instructions", "threshold": 1}
    found = perfkit.bisect(commits[0], commits[2], config=project.config, **options)
    assert (found.culprit, found.ratio) == (commits[2], pytest.approx(1.02, abs=0.005))
    assert (found.ends.basis, found.ends.unit) == ("counted", "instructions")
    assert perfkit.alerts(config=project.config).alerts == []


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind")
def test_a_count_does_not_depend_on_how_full_the_heap_is(tmp_path):
    """Python's own allocator costs more where the next number fills a pool, or empties one."""
    suite = """
        import os, sys
        def time_it():
            if "vgpreload" in os.environ.get("LD_PRELOAD", ""): assert not sys.getallocatedblocks()
    """
    project = Project(tmp_path, suite)
    commit = project.commit(working(1))
    options = {"no_build": True, "metric": "instructions", "measure_all": True, "bench": "time_"}
    (found,) = perfkit.compare(commit, commit, config=project.config, **options).benchmarks
    assert (found.basis, found.verdict) == ("counted", "same")


def test_a_version_stamp_in_metadata_is_no_change(tmp_path):
    suite = "import importlib.metadata\ndef time_it(): assert importlib.metadata.version('subject')"
    project, commits = Project(tmp_path, suite), []
    for version in ("1.1.dev3+g73affe631", "1.1.dev14+ge1ba1117a"):
        shutil.rmtree(next(tmp_path.glob("*.dist-info"), "none"), ignore_errors=True)
        about = f"Name: subject\nVersion: {version}\n\nThe README of {version}."
        commits.append(project.commit({f"subject-{version}.dist-info/METADATA": about}))
    result = perfkit.compare(*commits, config=project.config, no_build=True)
    assert [each.basis for each in result.benchmarks] == ["unchanged"]
