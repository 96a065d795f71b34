import json
import shutil
import subprocess
import sys

import pytest

import perfkit
from perfkit.tracker.project import load_project
from tests.support import commands
from tests.support.c_project import PlainProject
from tests.support.fleet import RedisServer, workers
from tests.support.projects import working
from tests.support.server import eventually, serving

SIMPLE = """
    import subject

    def test_work(benchmark):
        benchmark(subject.work)
"""
# The subject moves a clock by its cost, which makes every time exact.
COSTED = """
    import pytest, subject

    @pytest.mark.benchmark(timer=lambda: subject.now)
    def test_work(benchmark):
        benchmark(subject.work)
"""
VARIED = {
    "pyproject.toml": """
        [tool.pytest.ini_options]
        addopts = "--strict-markers --benchmark-skip --benchmark-columns min -m 'not benchmark'"
        python_files = ["speed_*.py"]
        filterwarnings = ["error"]
    """,
    "conftest.py": """
        def pytest_benchmark_update_json(config, benchmarks, output_json): ...
    """,
    "requirements.txt": "pytest-codspeed",
    "tests/__init__.py": "",
    "tests/sizes.py": "SIZES = [1, 3]",
    "tests/data/cost.txt": "5",
    "tests/conftest.py": """
        import pytest

        @pytest.fixture(scope="session")
        def cost():
            with open("tests/data/cost.txt") as file:
                yield int(file.read())
    """,
    "tests/speed_other.py": "import a_package_that_is_missing",
    "tests/speed_it.py": """
        import pytest, subject
        from .sizes import SIZES

        pytestmark = pytest.mark.benchmark(timer=lambda: subject.now)

        @pytest.mark.parametrize("size", SIZES)
        def test_sized(benchmark, cost, size):
            assert benchmark(subject.work, times=size * cost) == size * cost
            assert benchmark.stats["mean"] < 0

        class TestRounds:
            def test_setup(self, benchmark):
                left, ended = [2] * 4, []
                def setup():
                    subject.work(1000)
                    return (left.pop(),), {}
                options = {"rounds": 3, "warmup_rounds": 1, "teardown": ended.append}
                assert benchmark.pedantic(subject.work, setup=setup, **options) == 2
                assert (left, ended) == ([], [2] * 4)

            def test_iterations(self, codspeed_benchmark):
                codspeed_benchmark.pedantic(subject.work, args=(3,), iterations=7)

        def test_whole():
            subject.work(4)

        @pytest.mark.skip
        def test_skipped(benchmark): ...

        def test_wrong(benchmark):
            assert benchmark(subject.work) == 0

        def test_coroutine(benchmark):
            async def work(): ...
            benchmark(work)
    """,
}


def costing(milliseconds):
    source = f"""
        now = 0.0
        def work(times=1):
            global now
            now += times * {milliseconds} / 1000
            return times
    """
    return {"subject/__init__.py": source}


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = PlainProject(tmp_path / "it's [a] project")
    monkeypatch.chdir(project.path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return project


def test_a_night_stores_what_each_kind_of_test_times(project):
    project.commit(costing(1) | VARIED)
    before = project.state()
    perfkit.nightly(pytest="tests")
    assert project.state() == before
    history = perfkit.history()
    assert dict(zip(history.benchmark, history.value * 1000, strict=True)) == pytest.approx(
        {
            "tests.speed_it.test_sized(1)": 5,
            "tests.speed_it.test_sized(3)": 15,
            "tests.speed_it.TestRounds.test_setup": 2,
            "tests.speed_it.TestRounds.test_iterations": 3,
            "tests.speed_it.test_whole": 4,
        }
    )


@pytest.mark.slow
def test_the_working_trees_suite_is_paired_at_commits_that_lack_it(project):
    commits = [project.commit(costing(each)) for each in (1, 2)]
    project.write(costing(9) | VARIED)
    result = perfkit.compare(*commits, pytest="tests/speed_it.py")
    found = {each.benchmark.rpartition(".")[2]: each for each in result.benchmarks}
    assert "AssertionError (speed_it.py, line 32)" in found.pop("test_wrong").note
    assert "coroutine" in found.pop("test_coroutine").note
    assert [each.ratio for each in found.values()] == pytest.approx([2] * 5)
    assert list(result.skipped) == ["tests.speed_it.test_skipped"]


@pytest.mark.slow
def test_only_a_benchmark_that_loads_a_change_is_timed(project):
    other = "def test_other(benchmark):\n    benchmark(int)"
    project.commit(costing(1) | {"test_a.py": COSTED, "test_b.py": other, "README": "a"})
    project.write(costing(2) | {"README": "b", "NEWS": "", "tests/test_new.py": ""})
    result = commands.perfkit_json("compare", "HEAD", "--pytest", ".", status=1)
    found = [(each["benchmark"], each["basis"], each["verdict"]) for each in result["benchmarks"]]
    assert found == [
        ("test_a.test_work", "timed", "regression"),
        ("test_b.test_other", "unchanged", "same"),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("call", ["benchmark(work)", "benchmark.pedantic(work, rounds=20)"])
def test_a_bisection_names_the_function(project, call):
    source = "def work():\n    add()\n\ndef add():\n    for _ in range({}): pass\n"
    commits = [project.commit({"subject.py": source.format(n)}) for n in (10**4, "10_000", 10**5)]
    project.write({"test_a.py": f"from subject import work\ndef test_work(benchmark): {call}"})
    found = perfkit.bisect(commits[0], commits[2], pytest="test_a.py")
    first = found.why.functions[0]
    assert (found.culprit, first.function, first.file) == (commits[2], "add", "subject.py")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("valgrind"), reason="valgrind is not installed")
def test_instructions_are_counted(project):
    commits = [project.commit(working(each) | {"test_a.py": SIMPLE}) for each in (10**4, 12000)]
    (found,) = perfkit.compare(*commits, pytest="test_a.py", metric="instructions").benchmarks
    assert (found.basis, found.ratio) == ("counted", pytest.approx(1.2, abs=0.02))


@pytest.mark.slow
def test_a_build_installs_each_commit_apart_from_the_python(project):
    install = "import site; print(open('subject.in').read(), file=open(site.getsitepackages()[0] + '/subject.py', 'w'))"  # noqa: E501
    for cost in (1, 3):
        source = costing(cost)["subject/__init__.py"]
        project.commit({"subject.in": source, "install.py": install, "tests/test_a.py": COSTED})
    result = perfkit.compare("HEAD~1", "HEAD", pytest="tests", build="python install.py")
    assert result.benchmarks[0].ratio == pytest.approx(3)
    assert subprocess.run([sys.executable, "-Ic", "import subject"], capture_output=True).returncode


@pytest.mark.slow
def test_a_declared_suite_runs_on_the_fleet_and_in_the_service(project, tmp_path):
    commits = [project.commit(costing(each)) for each in (1, 1.0, 2)]
    config = {"repo": ".", "environment_type": "existing", "perfkit": {"pytest": "bench"}}
    project.write({"bench/test_a.py": COSTED, "asv.conf.json": json.dumps(config)})
    with RedisServer(tmp_path) as server, workers(server, tmp_path / "workers", 1):
        assert perfkit.bisect(commits[0], commits[2], queue=server.url).culprit == commits[2]
        assert perfkit.nightly("main~2", queue=server.url).measured == commits[:1]
    (project.path / "asv.conf.json").unlink()
    with serving("--pytest=bench") as server:
        ends = {"good": commits[0], "bad": commits[2]}
        job = server.client.post("/api/v1/jobs", json=ends).json()
        result = eventually(lambda: server.client.get(f"/api/v1/jobs/{job['id']}").json()["result"])
    assert result["culprit"] == commits[2]


def test_the_checkout_is_compiled_once_where_python_writes_no_bytecode(project, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    project.commit(costing(1) | {"test_a.py": COSTED})
    perfkit.nightly(pytest="test_a.py")
    compiled = load_project().work_dir.rglob("*.pyc")
    assert {"__init__", "test_a"} <= {each.name.partition(".")[0] for each in compiled}
    assert not list(project.path.rglob("*.pyc"))


def test_a_link_in_a_commit_does_not_lead_the_suite_out_of_the_checkout(project, tmp_path):
    (tmp_path / "outside/unit").mkdir(parents=True)
    (project.path / "code").symlink_to(tmp_path / "outside")
    project.commit(costing(1))
    (project.path / "code").unlink()
    project.write({"code/unit/test_a.py": COSTED})
    assert perfkit.compare("HEAD", pytest="code/unit").verdict == "same"
    assert not list((tmp_path / "outside/unit").iterdir())


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({}, {}, "does not exist"),
        ({}, {"command": "true"}, "only one may stay"),
        ({"tests/test_a.py": "def test_a(): ..."}, {}, "no benchmarks"),
        ({"tests/test_a.py": "import absent"}, {}, "No module named 'absent'"),
        ({"tests/conftest.py": "import absent"}, {}, "tests/conftest.py: .*'absent'; install"),
        ({"tests/conftest.py": "def ("}, {}, "conftest.py.* come from your working tree"),
        ({"tests/conftest.py": "import subject._version"}, {}, "--build"),
        ({"tests/pytest.ini": "[pytest]\naddopts = --odd"}, {}, "--odd .*plugin may be missing"),
    ],
)
def test_a_suite_that_cannot_run_is_refused_with_its_cause(project, files, options, message):
    project.commit(costing(1) | files)
    with pytest.raises(perfkit.PerfkitError, match=message):
        perfkit.compare("HEAD", pytest="tests", **options)


@pytest.mark.slow
def test_the_suite_is_what_pytest_would_run_and_the_library_stays_the_commits(project):
    tests = """
        import pytest, subject.benchmark
        pytestmark = pytest.mark.benchmark(timer=lambda: subject.now)
        def test_work(benchmark): benchmark(subject.work, subject.benchmark.TIMES)
        def test_plain(tmp_path): (tmp_path / "once").mkdir()
    """
    skipping = "import pytest\npytest.importorskip('{}')\ndef test_it(benchmark): benchmark(int)"
    files = costing(1) | {
        "pyproject.toml": "[tool.pytest-watcher]\nnow = true",
        "tox.ini": "[pytest]\npython_files = speed_*.py",
        "tests/speed_a.py": tests,
        "tests/speed_never.py": skipping.format("absent"),
        "tests/speed_newly.py": skipping.format("subject.fast"),
    }
    project.commit(files | {"subject/benchmark/__init__.py": "TIMES = 1", "subject/fast.py": ""})
    (project.path / "subject/fast.py").unlink()
    project.commit({"subject/benchmark/__init__.py": "TIMES = 2"})
    result = perfkit.compare("HEAD~1", "HEAD", pytest=".")
    work, newly = result.benchmarks
    assert (work.benchmark, work.ratio) == ("tests.speed_a.test_work", pytest.approx(2))
    assert (newly.verdict, "its module skips itself" in newly.note) == ("inconclusive", True)
    assert list(result.skipped) == ["tests.speed_never"]


def test_under_codspeed_random_is_seeded_and_nothing_is_collected_or_timed_out(project):
    tests = """
        import gc, pytest, random
        @pytest.mark.timeout(1)
        def test_work(benchmark, request):
            seen = set()
            benchmark(lambda: seen or seen.add((random.random(), gc.isenabled())))
            assert seen == {(random.Random(0).random(), False)}
            assert request.node.get_closest_marker("timeout").args == (0,)
    """
    conftest = "def pytest_addoption(parser): parser.addoption('--timeout')"
    project.commit({"test_a.py": tests, "conftest.py": conftest, "tox.ini": "# pytest-codspeed"})
    perfkit.nightly(pytest=".")
    assert list(perfkit.history().value > 0) == [True]
