import pytest

from perfkit.tracker.report.health import assess
from perfkit.tracker.storage.tables import CommitRun, Night
from tests.support.results import DAY, START, Results


@pytest.fixture
def results(tmp_path):
    return Results(tmp_path / "results").extend({"time_a": [1.0] * 10})


def warnings_at(now, results, *nights):
    notices = assess(results.history(), [], list(nights)).notices
    return [notice.headline for notice in notices if notice.shown_after <= now]


def night(day, **fields):
    at = START + day * DAY
    return Night(
        **{"measured": [], "failed": [], **fields}, machine="box", started_at=at, ended_at=at
    )


def test_a_history_goes_stale_after_two_days(results):
    assert warnings_at(START + 11 * DAY, results) == []
    assert warnings_at(START + 12 * DAY, results) == ["Stale: nothing has run for over 2 days."]


def test_a_night_with_nothing_new_keeps_it_fresh(results):
    assert warnings_at(START + 30 * DAY, results, night(29)) == []


def test_a_dropped_environment_raises_no_warning(results):
    results.extend({"time_a": [1.0] * 4}, python="3.8")
    assert any(series.retired for series in results.history().series)
    assert warnings_at(START + 10 * DAY, results) == []


@pytest.mark.parametrize(
    ("fields", "warning"),
    [
        ({"failed": ["a"]}, "The last run measured nothing."),
        ({"postponed": ["a"]}, "The last run measured nothing."),
        ({"failed": ["a"], "measured": ["b"]}, "1 commit could not be measured in the last run."),
    ],
)
def test_a_bad_night_is_told(results, fields, warning):
    assert warnings_at(START + 10 * DAY, results, night(9), night(10, **fields)) == [warning]


def test_a_plain_asv_run_without_values_is_told(results):
    results.write(10, {"time_a": None})
    assert warnings_at(START, results) == ["The run on the newest commit measured nothing."]


def test_a_rerun_clears_a_failure(results):
    def run(commit, at, **fields):
        return CommitRun(
            commit=commit, machine="box", environment="", started_at=at, seconds=1, **fields
        )

    runs = [run("a", 1, problem="broken"), run("a", 2), run("b", 3, failures={"time_a": "hung"})]
    [failure] = assess(results.history(), runs, []).failures
    assert (failure.commit, failure.benchmark, failure.reason) == ("b", "time_a", "hung")
