from concurrent.futures import ThreadPoolExecutor

import pytest

import perfkit
from perfkit.errors import PerfkitError
from perfkit.tracker.alerts.review import record, review
from perfkit.tracker.alerts.triage import decide
from tests.support.results import Results, commit


@pytest.fixture
def results(tmp_path):
    results = Results(tmp_path / "results")
    for name in ("track_a", "track_b"):
        results.describe(name, perfkit={"exact": True})
    return results.extend({"track_a": [1, 1, 3], "track_b": [1, 1, 2]})


def triage(results, *args, **options):
    return perfkit.triage(*args, results=results.path, **options)


def statuses(results):
    return [alert.status for alert in results.review().alerts if alert.kind == "regression"]


def test_decisions_outrank_the_evidence_and_are_logged(results):
    target = results.review().alerts[0].id
    steps = {"accept": "accepted", "dismiss": "dismissed", "reopen": "confirmed"}
    for action, status in steps.items():
        [alert] = triage(results, action, target[:6].upper(), note=f"<{action}>", by="ada").alerts
        assert (alert.id, alert.status, alert.note) == (target, status, f"<{action}>")
    log = results.review().entries[target].decisions
    assert [(each.action, each.by) for each in log] == [(action, "ada") for action in steps]


def test_a_whole_incident_is_accepted_and_later_fixed(results):
    incident = results.review().incidents[0].id
    triage(results, "accept", incident)
    assert (statuses(results), results.record()) == (["accepted"] * 2, [])
    results.extend({"track_a": [1], "track_b": [1]}, start=3)
    assert statuses(results) == ["fixed"] * 2
    with pytest.raises(PerfkitError, match="is fixed"):
        triage(results, "reopen", incident)


def test_a_muted_series_is_still_recorded_and_fails_no_night(results):
    triage(results, "mute", "track_.")
    assert results.extend({"track_a": [9], "track_b": [2]}, start=3).record() == []
    now = results.review()
    assert (now.history.points, len(now.alerts)) == (8, 3)
    assert not any(incident.is_open for incident in now.incidents)
    triage(results, "unmute", next(a.id for a in now.alerts if a.benchmark == "track_b"))
    assert [alert.benchmark for alert in results.record()] == ["track_b"]


def test_an_excluded_point_takes_its_alert_with_it(results):
    first, second = results.record()
    triage(results, "exclude", "track_a", commit=commit(2)[:7])
    assert results.review().alerts == [second]
    assert results.record() == []
    triage(results, "include", "track_a", commit=commit(2))
    assert results.review().alerts == [first, second]


def test_an_earlier_review_is_reused_except_where_exclusions_changed(results):
    earlier = results.review()
    first, second = earlier.series
    with results.store() as store:
        decide(store, earlier, "exclude", [first], commit=commit(2))
        decide(store, earlier, "mute", [second])
        again = review(earlier.history, store, previous=earlier)
    assert again.series[second].levels is earlier.series[second].levels
    assert again.alerts == results.review().alerts != earlier.alerts


def test_no_decision_is_lost_among_threads_and_nightlies(results):
    stale = results.review()
    target = stale.alerts[0].id

    def work(number):
        with results.store() as store:
            decide(store, stale, "accept", stale.alerts[:1], note=str(number))
            return record(store, stale)

    with ThreadPoolExecutor(8) as pool:
        raised = [alert.benchmark for new in pool.map(work, range(24)) for alert in new]
    assert {each.note for each in results.review().entries[target].decisions} == set(
        map(str, range(24))
    )
    assert statuses(results) == ["confirmed", "accepted"]
    assert raised == ["track_b"]


@pytest.mark.parametrize(
    ("args", "options", "cause"),
    [
        (("accept", "zz"), {}, "no alert or incident begins with 'zz'"),
        (("accept", ""), {}, "no alert or incident"),
        (("approve", "a"), {}, "choose from accept"),
        (("mute", "time_("), {}, "no series matches"),
        (("mute", "track_a"), {"machine": "other"}, "no series on other"),
        (("mute", "track_a"), {"note": "x" * 10_001}, "shorten it"),
        (("exclude", "track_a"), {}, "need a commit"),
        (("exclude", "track_a"), {"commit": "zz"}, "no measured commit"),
    ],
)
def test_bad_requests_name_their_cause(results, args, options, cause):
    with pytest.raises(PerfkitError, match=cause):
        triage(results, *args, **options)
