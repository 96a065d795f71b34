import pytest

import perfkit
from perfkit.tracker.gate.likeliest import likeliest_first
from perfkit.tracker.git import Repository
from perfkit.tracker.measuring.suite import Benchmark
from perfkit.tracker.why.sources import Sources
from tests.support.commands import perfkit as command
from tests.support.commands import perfkit_json, refusal
from tests.support.projects import COUNTER_SUITE, TIME_SUITE, Project, counting, working


def compare(project, *refs, **options):
    return perfkit.compare(*refs, config=project.config, no_build=True, **options)


def verdicts(result):
    return {each.benchmark.removeprefix("suite."): each.verdict for each in result.benchmarks}


def test_a_real_slowdown_fails_the_gate(tmp_path):
    project = Project(tmp_path, TIME_SUITE)
    project.commit(working(50_000))
    project.commit(working(250_000))
    result = perfkit_json("compare", "HEAD~", "HEAD", "--no-build", cwd=tmp_path, status=1)
    (only,) = result["benchmarks"]
    assert (only["benchmark"], only["verdict"]) == ("suite.time_work", "regression")
    assert 1.03 < only["interval"][0] <= only["ratio"] <= only["interval"][1]
    assert only["pairs"] >= 3


def test_a_benchmark_that_names_an_edited_function_or_module_is_looked_at_first(tmp_path):
    project = Project(tmp_path)
    source = "def kept(): pass\nclass Shape:\n    def __init__(self): return "
    commits = [project.commit({"subject/shapes.py": source + each}) for each in "12"]
    suite = [Benchmark(code, code=code) for code in ("kept()", "shapes.kept()", "Shape()")]
    ordered = likeliest_first(suite, Sources(Repository(tmp_path), *commits, {}))
    assert ordered == suite[::-1]


def test_the_working_tree_is_measured_and_left_as_it_was(tmp_path):
    project = Project(tmp_path)
    project.commit(counting(10))
    project.write({"subject/new.py": "N = 12"})
    project.write({"subject/__init__.py": "from .new import N\ndef count(): return N"})
    before = project.state()
    (only,) = compare(project, "HEAD").benchmarks
    assert (only.verdict, only.ratio, only.pairs) == ("regression", pytest.approx(1.2), 1)
    assert project.state() == before


@pytest.mark.slow
def test_every_kind_of_benchmark_behaves_as_under_asv(tmp_path):
    suite = """
        import subject

        class Cached:
            params = ["a", "b"]
            def setup_cache(self):
                open("left-by-cache", "w").write("1")
                return subject.SIZE
            def setup(self, cache, which):
                self.factor = int(open("left-by-cache").read())
            def track_cached(self, cache, which):
                return cache * self.factor if which == "a" else 5
            track_cached.perfkit = {"exact": True}

        def mem_list():
            return [0] * subject.SIZE

        def peakmem_bytes():
            return b"x" * (subject.SIZE * 20_000)

        def track_throughput():
            return 100 / subject.SIZE
        track_throughput.perfkit = {"better": "higher"}

        class OwnTimer:
            now = 0
            warmup_time = 0
            def timer(self):
                return self.now
            def setup(self):
                self.is_fresh = True
            def time_ticks(self):
                assert self.is_fresh
                self.is_fresh = False
                self.now += subject.SIZE

        class Cold:
            repeat = number = 1
            warmup_time = calls = 0
            def timer(self):
                return self.calls
            def time_first_call(self):
                assert self.calls == 0
                self.calls += 1

        def track_from_zero():
            return subject.SIZE - 1000
    """
    project = Project(tmp_path, suite, launch_method="forkserver")
    base = project.commit({"subject/__init__.py": "SIZE = 1000"})
    result = compare(project, base, project.commit({"subject/__init__.py": "SIZE = 3000"}))
    assert verdicts(result) == {
        "Cached.track_cached('a')": "regression",
        "Cached.track_cached('b')": "same",
        "mem_list": "regression",
        "peakmem_bytes": "regression",
        "track_throughput": "regression",
        "OwnTimer.time_ticks": "regression",
        "Cold.time_first_call": "same",
        "track_from_zero": "regression",
    }
    ratios = {each.benchmark: each.ratio for each in result.benchmarks}
    assert ratios["suite.OwnTimer.time_ticks"] == pytest.approx(3)
    assert ratios["suite.track_from_zero"] is None


@pytest.mark.slow
def test_a_broken_benchmark_is_no_pass_and_a_new_one_is_left_out(tmp_path):
    suite = """
        import time, subject
        def track_crash(): return 1 / subject.OLD
        def track_nan(): return 1.0 if subject.OLD else float("nan")
        def track_hang(): return 1 if subject.OLD else time.sleep(60)
        track_hang.timeout = 3
        def track_new(): return subject.NEW
        def track_always_broken(): raise KeyError("gone")
        class Skips:
            def setup(self): raise NotImplementedError
            def time_never(self): pass
    """
    project = Project(tmp_path, suite)
    base = project.commit({"subject/__init__.py": "OLD = 1"})
    result = compare(project, base, project.commit({"subject/__init__.py": "OLD = 0; NEW = 1"}))
    assert verdicts(result) == {
        "track_crash": "regression",
        "track_nan": "regression",
        "track_hang": "regression",
        "track_always_broken": "inconclusive",
    }
    notes = {each.benchmark: each.note for each in result.benchmarks}
    assert "ZeroDivisionError" in notes["suite.track_crash"]
    assert "timed out after 3 s" in notes["suite.track_hang"]
    assert set(result.skipped) == {"suite.track_new", "suite.Skips.time_never"}


def test_a_threshold_is_set_for_all_or_for_one(tmp_path):
    suite = "import subject\ndef track_a(): return subject.count()\ndef track_b(): return track_a()"
    project = Project(tmp_path, suite, perfkit={"series": [{"match": "_b", "threshold": 0.01}]})
    base, head = project.commit(counting(100)), project.commit(counting(108))
    result = compare(project, base, head, threshold=10)
    assert verdicts(result) == {"track_a": "same", "track_b": "regression"}


def test_a_spent_budget_is_inconclusive(tmp_path):
    Project(tmp_path, TIME_SUITE).commit(working(1000))
    arguments = ("compare", "HEAD", "HEAD", "--no-build", "--measure-all", "--budget", "0.01s")
    assert perfkit_json(*arguments, cwd=tmp_path, status=3)["verdict"] == "inconclusive"


def test_markdown_keeps_names_as_text(tmp_path):
    suite = """
        import subject
        def track_count(name): return subject.count()
        track_count.params = ["<b>|`@all"]
        track_count.perfkit = {"exact": True}
    """
    project = Project(tmp_path, suite)
    project.commit(counting(1))
    project.commit(counting(2))
    done = command("compare", "HEAD~", "HEAD", "--no-build", "--markdown", cwd=tmp_path)
    assert done.stdout.startswith("### perfkit: 1 regression\n")
    assert "| `` suite.track_count('<b>\\|`@all') `` | regression |" in done.stdout


@pytest.mark.parametrize(
    ("config", "arguments", "cause"),
    [
        ({}, ["HEAD~", "HEAD~", "--no-build", "--bench", "nothing"], "matches none of the 1"),
        ({}, ["HEAD~", "--no-build", "--bench", "("], "not a regular expression"),
        ({}, ["HEAD~", "HEAD", "--no-build"], "HEAD cannot be measured: the suite cannot be imp"),
        ({}, ["nowhere", "--no-build"], "'nowhere' is no commit"),
        ({}, ["HEAD", "--budget", "soon"], "no time budget"),
        ({"pythons": ["3.2"]}, ["HEAD"], "No executable found for python 3.2"),
        ({"repo": "elsewhere"}, ["HEAD"], "is not a git repository"),
    ],
)
def test_a_gate_that_cannot_judge_exits_2(tmp_path, config, arguments, cause):
    project = Project(tmp_path, **config)
    project.commit(counting(1))
    project.commit({"subject/__init__.py": "def ("})
    assert cause in refusal("compare", *arguments, cwd=tmp_path)


def test_a_module_that_cannot_be_imported_fails_alone(tmp_path):
    project = Project(tmp_path)
    project.write({"benchmarks/extra.py": "from subject.extra import N\ndef track_n(): return N"})
    without = project.commit(counting(1))
    with_it = project.commit({"subject/extra.py": "N = 1"})

    added = compare(project, without, with_it)
    assert (verdicts(added), list(added.skipped)) == ({"track_count": "same"}, ["extra.track_n"])
    removed = compare(project, with_it, without)
    assert verdicts(removed) == {"extra.track_n": "regression", "track_count": "same"}
    assert "No module named 'subject.extra'" in removed.benchmarks[0].note
    neither = compare(project, without, without)
    assert verdicts(neither) == {"extra": "inconclusive", "track_count": "same"}
    with pytest.raises(perfkit.PerfkitError, match="extra cannot be imported"):
        compare(project, without, without, bench="track_n")


def test_a_muted_series_is_shown_and_passes(tmp_path):
    project = Project(tmp_path)
    project.commit(counting(1))
    perfkit.nightly(config=project.config, no_build=True)
    perfkit.triage("mute", "suite.track_count", config=project.config)
    project.write(counting(2))
    done = command("compare", "HEAD", "--no-build", cwd=tmp_path)
    assert (done.returncode, "regression (muted)" in done.stdout) == (0, True)


def test_fail_fast_stops_at_the_first_regression(tmp_path):
    project = Project(tmp_path, COUNTER_SUITE + "\n    def track_noisy(): return subject.count()")
    base, head = project.commit(counting(1)), project.commit(counting(2))
    result = compare(project, base, head, fail_fast=True, measure_all=True)
    assert verdicts(result) == {"track_count": "regression", "track_noisy": "inconclusive"}
    assert result.bound is None


@pytest.mark.slow
def test_the_gate_command_fails_unless_the_bound_is_within_a_tenth(tmp_path):
    suite = "import subject\ndef track_cost(): return subject.count()"
    project = Project(tmp_path, suite)
    base = project.commit(counting(100))

    def passes(value, *options):
        project.commit(counting(value))
        done = command("gate", base, "--no-build", *options, cwd=tmp_path)
        assert done.returncode != 2, done.stderr
        return done.returncode == 0

    assert passes(101)
    assert not passes(105)
    assert not passes(101, "--budget", "0.01s")
