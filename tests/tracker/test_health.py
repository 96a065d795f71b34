import socket
import subprocess
import sys
import time

import pytest

import perfkit
from perfkit.tracker.health import notices
from perfkit.tracker.publish import close_night, recorded_night
from perfkit.tracker.storage.tables import NIGHTS, Night
from tests.support.commands import perfkit as command
from tests.support.evidence import Tracked
from tests.support.results import DAY, START, Results, commit, noisy

HOUR = 3600
MONDAY = 6  # The day after START that is one.


@pytest.fixture
def results(tmp_path):
    return Results(tmp_path / "results").extend({"time_a": [1.0] * 10, "time_b": [1.0] * 10})


def add_nights(results, days, machine="box", **fields):
    with results.store() as store:
        for day in days:
            at = START + day * DAY
            night = {"started_at": at, "ended_at": at + 600, **fields}
            store.put(NIGHTS, Night(machine=machine, **night))


def told(results, day, hours=0):
    return [str(each) for each in notices(results.history(), START + day * DAY + hours * HOUR)]


def test_one_missed_night_shows_the_next_morning(results):
    add_nights(results, range(10, 20))
    assert told(results, 20, hours=1) == []
    [notice] = told(results, 20, hours=4)
    assert notice.startswith("Nothing has run on box since 2023-12-03")


def test_a_machine_that_rests_at_weekends_or_runs_weekly_is_not_late(results):
    add_nights(results, [MONDAY + 7 * week + day for week in (1, 2, 3) for day in range(5)])
    add_nights(results, range(10, 33, 7), machine="weekly")
    friday = MONDAY + 25
    assert told(results, friday + 2, hours=20) == []
    assert ["on box" in each for each in told(results, friday + 3, hours=9)] == [True]


def test_each_machine_has_its_own_health_and_says_since_when(results):
    add_nights(results, [10, 11, 12], problem="no commit on 'master'")
    add_nights(results, [12.01], machine="other", measured=["a"])
    [notice] = told(results, 12, hours=1)
    assert "last 3 nightlies on box failed (since 2023-11-24" in notice
    assert "'master'" in notice
    add_nights(results, [12.02])
    assert told(results, 12, hours=1) == []


def test_a_run_of_commits_without_values_is_counted_and_is_no_measurement(results):
    results.extend({"time_a": [None] * 42, "time_b": [None] * 42}, start=10)
    [notice] = told(results, 51)
    assert f"newest 42 commits, since {commit(10)[:8]}," in notice
    assert results.history().machines["box"].last_measured < START + 10 * DAY


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"failed": ["a"]}, "failed"),
        ({"postponed": ["a"]}, "Raise --budget"),
        ({"failed": ["a"], "measured": ["b"]}, "1 commit could not be measured"),
        ({"ended_at": None, "budget": 60}, "was killed"),
    ],
)
def test_a_bad_night_is_told(results, fields, text):
    add_nights(results, [10], **fields)
    assert [text in each for each in told(results, 10, hours=3)] == [True]


def test_a_night_whose_process_is_gone_was_killed(results):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        here = {"host": socket.gethostname(), "pid": process.pid, "started_at": time.time()}
        add_nights(results, [0], ended_at=None, budget=600, **here)
        assert notices(results.history(), time.time()) == []
        process.kill()
    assert "was killed" in str(notices(results.history(), time.time())[0])


def test_a_machine_that_is_long_gone_is_retired_without_noise(results):
    results.extend({"time_a": noisy((1, 8), (2, 4))}, machine="old", cpu="Atom")
    results.extend({"time_a": [1, None, 1], "time_b": [1, None, 1]}, start=100)
    now = results.review()
    assert [(each.retired, each.is_open) for each in now.alerts] == [(True, False)]
    assert told(results, 102, hours=2) == []
    failures = {each.key.machine: len(each.unmeasured) for each in now.history.series}
    assert failures == {"box": 1, "old": 0}


def test_the_page_the_summary_and_the_command_all_lead_with_a_failed_night(tmp_path):
    tracked = Tracked(tmp_path, 5).measure([1, 1, 1])
    with tracked.results.store() as store:
        with recorded_night(tracked.project, store, "box", 60) as night:
            index, _ = close_night(tracked.project, store, night, tracked.review())
        assert "No open regression" in (index.parent / "summary.md").read_text().splitlines()[0]
        with pytest.raises(perfkit.PerfkitError), recorded_night(tracked.project, store, "box", 60):
            assert "has not ended" in (index.parent / "summary.md").read_text().splitlines()[0]
            raise perfkit.PerfkitError("the branch is gone")
    summary = (index.parent / "summary.md").read_text()
    assert summary.startswith("## perfkit: Measuring has stopped on box")
    for text in (summary, index.read_text(), command("alerts", cwd=tmp_path).stdout):
        assert "The last nightly on box failed" in text
        assert "the branch is gone" in text
    assert "the branch is gone" in (index.parent / "runs.html").read_text()
