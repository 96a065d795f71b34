import json
import os
import subprocess
import sys

import pytest

import perfkit
from perfkit.tracker.storage.store import Store, store_path
from perfkit.tracker.storage.tables import EVIDENCE, RUNS
from tests.support.commands import asv, perfkit_json, refusal
from tests.support.commands import perfkit as command
from tests.support.projects import COUNTER_SUITE, Project, counting

# A noisy series whose luck the test controls, from outside the repository.
LUCKY_SUITE = """
    import os, subject

    def track_cost():
        return subject.count() * float(os.environ.get("LUCK", 1))
"""


def night(project, git_range=None, **options):
    return perfkit.nightly(git_range, config=project.config, no_build=True, **options)


def recorded(project):
    return perfkit.history(config=project.config).set_index("commit")["value"].to_dict()


def stored(project, table):
    with Store(store_path(project.results)) as store:
        return list(store.all(table))


@pytest.mark.slow
def test_nights_measure_what_is_new_and_fail_once_for_a_regression(tmp_path):
    project = Project(tmp_path)
    commits = [project.commit(counting(value)) for value in (7, 7, 5, 5, 5)]

    def run(status):
        return perfkit_json("nightly", "--no-build", cwd=tmp_path, status=status)

    first = run(0)
    assert (first["measured"], first["failed"], first["alerts"]) == (commits[2:], [], [])
    assert os.path.exists(first["report"])
    commits += [project.commit(counting(value)) for value in (5, 9, 9)]
    (alert,) = run(1)["alerts"]
    assert (alert["good"], alert["bad"], alert["status"]) == (commits[5], commits[6], "confirmed")
    assert stored(project, EVIDENCE)[-1].bisection.why.files == ["subject/__init__.py"]
    quiet = run(0)
    assert (quiet["measured"], [each["id"] for each in quiet["alerts"]]) == ([], [alert["id"]])
    commits.append(project.commit(counting(5)))
    assert {each["id"]: each["status"] for each in run(0)["alerts"]}[alert["id"]] == "fixed"
    assert recorded(project) == dict(zip(commits[2:], (5, 5, 5, 5, 9, 9, 5), strict=True))
    asv(project, "publish")


@pytest.mark.slow
def test_a_broken_commit_is_recorded_and_the_run_goes_on(tmp_path):
    project = Project(tmp_path, default_benchmark_timeout=3)
    faults = (1, "(", "1 / 0", "__import__('time').sleep(99)", 1)
    commits = [project.commit(counting(each)) for each in faults]
    result = night(project, "main")
    assert (result.measured, result.failed) == ([commits[0], commits[4]], commits[1:4])
    problems = {run.commit: run.problem for run in stored(project, RUNS)}
    for commit, cause in zip(commits[1:4], ("SyntaxError", "ZeroDiv", "timed out"), strict=True):
        assert cause in problems[commit]
    assert night(project, "main").failed == []
    assert night(project, f"{commits[1]}^!", again=True).failed == [commits[1]]


def test_a_night_that_measured_nothing_is_a_failure(tmp_path):
    project = Project(tmp_path)
    project.commit(counting("("))
    assert "no commit could be measured" in refusal("nightly", "--no-build", cwd=tmp_path)


@pytest.mark.slow
def test_a_short_budget_takes_the_newest_and_bisects_the_rest_later(tmp_path):
    project = Project(tmp_path)
    project.commit(counting(1))
    night(project)
    commits = [project.commit(counting(value)) for value in (1, 2, 2, 2)]
    short = night(project, budget=0.001)
    assert (short.measured, short.postponed) == (commits[3:], commits[:3])
    later = night(project)
    assert later.measured == commits[:3]
    assert [(each.id, each.culprit) for each in later.alerts] == [(short.alerts[0].id, commits[1])]


@pytest.mark.slow
def test_a_paired_run_dismisses_bad_luck_and_confirms_a_real_step(tmp_path, monkeypatch):
    project = Project(tmp_path, LUCKY_SUITE)
    for value in (100, 101, 100, 99, 100, 100):
        project.commit(counting(value))
    night(project, "main")
    for value in (100.01, 100.02, 100.03):
        project.commit(counting(value))
    monkeypatch.setenv("LUCK", "2")
    unlucky = night(project)
    assert ([each.status for each in unlucky.alerts], unlucky.new_regressions) == (
        ["dismissed"],
        [],
    )
    guilty = project.commit(counting(300))
    project.commit()
    project.commit()
    result = night(project)
    (alert,) = [each for each in result.alerts if each.id in result.new_regressions]
    assert (alert.status, alert.culprit) == ("confirmed", guilty)
    assert alert.ratio == pytest.approx(300 / 100.03)


def test_an_upgrade_between_nights_blames_no_commit(tmp_path, monkeypatch):
    suite = """
        import os
        def track_count(): return int(os.environ["OMP_NUM_THREADS"])
        track_count.perfkit = {"exact": True}
    """
    project = Project(tmp_path, suite)
    for threads in ("1", "2"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        project.commit()
        result = night(project)
    assert ([each for each in result.alerts if each.is_open], result.new_regressions) == ([], [])


def test_a_real_regression_behind_an_upgrade_is_still_found(tmp_path, monkeypatch):
    project = Project(tmp_path)
    for value in (1, 2):
        monkeypatch.setenv("OMP_NUM_THREADS", str(value))
        commit = project.commit(counting(value))
        result = night(project)
    assert [each.culprit for each in result.bisections] == [commit]


@pytest.mark.slow
def test_a_muted_series_is_recorded_and_the_night_passes(tmp_path):
    project = Project(tmp_path)
    project.commit(counting(1))
    night(project)
    perfkit_json("triage", "mute", "suite.track_count", cwd=tmp_path)
    commit = project.commit(counting(2))
    perfkit_json("nightly", "--no-build", cwd=tmp_path, status=0)
    assert recorded(project)[commit] == 2


def test_part_of_a_suite_is_completed_later_and_plain_asv_shares_the_results(tmp_path):
    suite = COUNTER_SUITE + "\n    def track_other(): return 4"
    project = Project(
        tmp_path, suite, plugins=[".perfkit.asv_plugin"], environment_type="source-tree"
    )
    commits = [project.commit(counting(value)) for value in (1, 1)]
    asv(project, "machine", "--yes", "--machine", "box")
    asv(project, "run", "--machine", "box", f"{commits[0]}^!")
    assert night(project, "main", machine="box", bench="other").measured == commits[1:]
    assert night(project, "main", machine="box").measured == commits[1:]
    assert len(perfkit.history(config=project.config)) == 4


def test_every_environment_of_the_matrix_is_measured(tmp_path):
    project = Project(tmp_path, LUCKY_SUITE, matrix={"env": {"LUCK": ["1", "2"]}})
    project.commit(counting(10))
    night(project)
    assert sorted(perfkit.history(config=project.config)["value"]) == [10, 20]


@pytest.mark.slow
def test_two_nights_at_once_take_turns(tmp_path):
    project = Project(tmp_path)
    commits = [project.commit(counting(value)) for value in (3, 2, 1)]
    arguments = [sys.executable, "-m", "perfkit", "nightly", "--no-build", "--json"]
    nights = [subprocess.Popen(arguments, cwd=tmp_path, stdout=subprocess.PIPE) for _ in range(2)]
    measured = [json.loads(each.communicate()[0])["measured"] for each in nights]
    assert sorted(measured) == [[], commits]
    assert recorded(project) == dict(zip(commits, (3, 2, 1), strict=True))


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_benchmark_that_fills_a_device_fails_alone(tmp_path):
    suite = COUNTER_SUITE + "\n    def track_log(): open('/dev/full', 'wb', 0).write(b'x')"
    project = Project(tmp_path, suite)
    commit = project.commit(counting(1))
    assert night(project).measured == [commit]
    assert "No space left" in stored(project, RUNS)[0].failures["suite.track_log"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere..main"], "no range of this repository"),
        (["main..main~"], "the older end comes first"),
        (["--", "--output=x main"], "no range of this repository"),
        (["--machine", "../x"], "cannot name a folder"),
        (["--bench", "nothing"], "matches none"),
    ],
)
def test_bad_arguments_get_one_line(tmp_path, arguments, cause):
    project = Project(tmp_path)
    project.commit(counting(1))
    project.commit()
    assert cause in refusal("nightly", "--no-build", *arguments, cwd=tmp_path)


def test_the_terminal_ends_with_the_alerts_the_why_and_the_report(tmp_path):
    project = Project(tmp_path)
    project.commit(counting(1))
    project.commit(counting(2), "Count \x1b[2Jtwice")
    lines = command("nightly", "--no-build", cwd=tmp_path).stdout.splitlines()
    assert "2 commits measured; 1 open regression" in lines
    assert "  message: Count \ufffd[2Jtwice" in lines
    assert lines[-1] == f"report: {tmp_path / 'reports/index.html'}"


def test_a_commit_that_breaks_one_module_of_the_suite_is_blamed_and_still_measured(tmp_path):
    project = Project(tmp_path)
    project.write({"benchmarks/extra.py": "from subject.extra import N\ndef track_n(): return N"})
    project.commit(counting(1) | {"subject/extra.py": "N = 1"})
    night(project)
    breaking = project.commit({"subject/extra.py": "RENAMED = 1"})

    result = night(project)
    assert result.measured == [breaking]
    assert [(each.benchmark, each.shape, each.culprit) for each in result.alerts] == [
        ("extra.track_n", "failure", breaking)
    ]


def test_a_branch_that_is_gone_is_traced_to_the_configuration(tmp_path):
    project = Project(tmp_path, branches=["old-feature", "main"])
    project.commit(counting(1))
    with pytest.raises(perfkit.PerfkitError, match=r"'old-feature'.*\"branches\""):
        night(project)


@pytest.mark.slow
def test_tags_are_measured_and_a_range_of_them_shows_what_changed(tmp_path):
    project = Project(tmp_path)
    project.commit(counting(1))
    assert "there is no tag" in refusal("nightly", "--tags", "--no-build", cwd=tmp_path)
    releases = []
    for number, value in enumerate((1, 2, 2)):
        project.commit(counting(99))
        releases.append(project.commit(counting(value)))
        project.git("tag", "-a", "-m", "Release", f"v{number}")
    assert night(project, tags=True).measured == releases
    assert recorded(project) == dict(zip(releases, (1, 2, 2), strict=True))
    # The commit between the tags is the culprit, and the release takes most of its cost back.
    worse, better = perfkit.alerts("v0..v1", config=project.config).alerts
    assert (worse.ratio, worse.remaining, better.ratio) == pytest.approx((99, 2, 2 / 99))
    assert better.paired == pytest.approx((99, 2))
    assert perfkit.alerts("v1..v2", config=project.config).alerts == []


def test_measuring_again_keeps_the_other_values_of_an_old_result_file(tmp_path):
    project = Project(tmp_path, COUNTER_SUITE + "\n    def track_other(): return 4")
    commit = project.commit(counting(1))
    night(project, machine="box")
    (path,) = project.results.glob(f"box/{commit[:8]}*.json")
    old = json.loads(path.read_text())
    kept = ("commit_hash", "date", "env_name", "params", "python", "requirements")
    values = {"suite.track_count": 7, "suite.track_other": 5}
    path.write_text(json.dumps({key: old[key] for key in kept} | {"version": 1, "results": values}))
    night(project, "main", machine="box", bench="count", again=True)
    frame = perfkit.history(config=project.config).set_index("benchmark")
    assert frame["value"].to_dict() == {"suite.track_count": 1, "suite.track_other": 5}


def test_results_that_cannot_be_written_are_refused_before_measuring(tmp_path):
    suite = f"open({str(tmp_path / 'ran')!r}, 'w')\ndef track_one(): return 1"
    project = Project(tmp_path, suite)
    project.commit(counting(1))
    project.write({".asv/results": "A file is in the way, which stops even root."})
    assert "cannot write to" in refusal("nightly", "--no-build", cwd=tmp_path)
    assert not (tmp_path / "ran").exists()
