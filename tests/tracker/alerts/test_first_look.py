"""An old history that is opened for the first time: its ranking, its ranges, and a fresh start."""

import numpy as np
import pytest

import perfkit
from perfkit.tracker.git import git
from tests.support.commands import perfkit as command
from tests.support.evidence import SERIES, Tracked, comparison
from tests.support.results import Results, commit, noisy


@pytest.fixture
def results(tmp_path):
    return Results(tmp_path / "results")


@pytest.fixture
def tracked(tmp_path):
    return Tracked(tmp_path).measure(noisy((1, 10), (1.3, 10), (2, 10), (3, 10)))


def opened(results):
    return [alert for alert in results.review().alerts if alert.is_open]


def test_a_jump_of_the_whole_suite_ranks_last_until_a_paired_run_confirms_it(tmp_path):
    tracked = Tracked(tmp_path, 24)
    jumps = np.linspace(1.1, 1.6, 12)
    suite = {f"time_{n}": noisy((1, 20), (jump, 4), seed=n) for n, jump in enumerate(jumps)}
    suite["time_small"] = noisy((1, 10), (1.08, 14))
    suite["time_huge"] = noisy((1, 20), (9, 4))
    for index, values in enumerate(zip(*suite.values(), strict=True)):
        tracked.results.write(
            index, dict(zip(suite, values, strict=True)), hash=tracked.commits[index]
        )
    huge, small, *others = tracked.regressions()
    assert (huge.benchmark, small.benchmark) == ("time_huge", "time_small")
    assert [(each.suite_wide, each.is_open) for each in others] == [(True, True)] * 12
    tracked.add(19, 20, comparison(1.1), "nightly", SERIES._replace(benchmark="time_0"))
    assert tracked.regressions()[0].benchmark == "time_0"


def test_a_large_step_in_part_of_a_suite_is_not_put_down_to_a_slightly_slower_run(results):
    jumps = [1.025] * 12 + [2] * 4
    suite = {f"time_{n}": noisy((1, 20), (jump, 6), noise=0.001) for n, jump in enumerate(jumps)}
    found = opened(results.extend(suite))
    assert [each.suite_wide for each in found] == [False] * 4 + [True] * 12


def test_a_recent_change_outranks_a_larger_one_of_years_ago(results):
    for index, (old, new) in enumerate(
        zip(noisy((1, 8), (1.5, 22)), noisy((1, 25), (1.2, 5)), strict=True)
    ):
        results.write(index * 60, {"time_old": old, "time_new": new})
    assert [alert.benchmark for alert in opened(results)] == ["time_new", "time_old"]


def test_cases_of_one_benchmark_that_noise_sets_a_commit_apart_are_one_incident(results):
    starts = {"time_x(1)": 10, "time_x(2)": 10, "time_x(3)": 11, "time_y": 11}
    results.extend({name: noisy((1, at), (1.3, 20 - at)) for name, at in starts.items()})
    assert sorted(len(each.alerts) for each in results.review().incidents) == [1, 3]


def test_all_before_a_commit_is_accepted_with_one_command(tracked):
    done = command("triage", "accept", "--before", "main~9", "-m", "Old.", cwd=tracked.root)
    assert done.stdout.startswith("Accepted 2 regressions before main~9\n")
    assert [each.bad for each in tracked.regressions() if each.is_open] == [tracked.commits[30]]


def test_before_needs_no_repository(results):
    results.extend({"time_x": noisy((1, 10), (2, 10), (4, 10))})
    perfkit.triage("accept", before=commit(15)[:8], results=results.path)
    assert [alert.bad for alert in opened(results)] == [commit(20)]
    found = perfkit.alerts(f"{commit(10)[:8]}..{commit(20)[:8]}", results=results.path)
    assert [alert.bad for alert in found.alerts] == [commit(20)]


def test_a_range_limits_the_alerts_and_the_report(tracked):
    git(tracked.root, "tag", "v1", tracked.commits[10])
    git(tracked.root, "tag", "v2", tracked.commits[20])
    done = command("alerts", "v1..v2", cwd=tracked.root).stdout
    assert "..v2" in done
    assert "1 open regression in 1 incident" in done
    assert len(perfkit.alerts("v1..", config=tracked.config).alerts) == 2
    index = perfkit.report("v1..v2", config=tracked.config).index
    assert "1 open regression in 1 incident in v1..v2" in index.read_text()
    for wrong in ("v2..v1", "v1..nothing", "--all", "'"):
        with pytest.raises(perfkit.PerfkitError, match="is no range"):
            perfkit.alerts(wrong, config=tracked.config)


def test_releases_from_two_branches_go_by_version(tmp_path):
    tracked = Tracked(tmp_path, 3)
    tracked.results.describe("time_x", perfkit={"exact": True})
    released = dict(zip(("v1.9", "v1.10rc1", "v1.10"), tracked.commits, strict=True))
    tracked.rewrite(1, 9, label="Backport")
    released["v1.9.1"] = tracked.commits[8]
    git(tmp_path, "update-ref", "refs/heads/main", released["v1.10"])
    for index, (tag, full_hash) in enumerate(released.items()):
        git(tmp_path, "tag", tag, full_hash)
        tracked.results.write(index, {"time_x": 2 if "10" in tag else 1}, hash=full_hash)
    found = perfkit.alerts(config=tracked.config)
    assert [(found.tags[a.good], found.tags[a.bad]) for a in found.alerts] == [
        ("v1.9.1", "v1.10rc1")
    ]


def test_deciding_an_incident_leaves_its_settled_alerts_alone(tmp_path):
    tracked = Tracked(tmp_path, 16)
    ends = {"time_x": 2.5, "time_y": 1.9, "time_z": 1.3}
    for index in range(16):
        values = {name: noisy((1, 12), (end, 4))[index] for name, end in ends.items()}
        tracked.results.write(index, values, hash=tracked.commits[index])
    tracked.add(11, 12, comparison(1.0), "nightly")
    [incident] = tracked.review().incidents
    perfkit.triage("dismiss", incident.alerts[1].id, config=tracked.config)
    for _ in range(2):
        perfkit.triage("accept", incident.id, config=tracked.config)
    now = tracked.review()
    statuses = {alert.benchmark: alert.status for alert in now.alerts}
    assert statuses == {"time_x": "dismissed", "time_y": "accepted", "time_z": "dismissed"}
    assert (now.alerts[0].benchmark, len(now.entry(now.alerts[0]).decisions)) == ("time_y", 1)
    perfkit.triage("reopen", incident.id, config=tracked.config)
    assert [each.benchmark for each in tracked.regressions() if each.is_open] == ["time_y"]
