"""Alerts from night to night."""

import pytest

from perfkit.tracker.alerts.evidence import add_evidence
from perfkit.tracker.night.needs import Scope, Why, needs
from perfkit.tracker.storage.records import Bisection, Comparison
from tests.support.results import Results, commit, noisy

STEP = noisy((1, 20), (1.3, 4))


@pytest.fixture
def results(tmp_path):
    return Results(tmp_path / "results")


def investigate(results, alert, verdict, culprit=None, ratio=1.25):
    measured = {"benchmark": alert.benchmark, "ratio": 1.0, "interval": (0.99, 1.01)}
    if verdict == "regression":
        measured |= {"ratio": ratio, "interval": (ratio - 0.05, ratio + 0.05)}
    if verdict == "inconclusive":
        measured |= {"interval": (0.8, 1.25)}
    ends = {"good": alert.good, "bad": alert.bad}
    bisection = culprit and Bisection(
        verdict="found", culprit=culprit, candidates=[], confidence=1, why=None, **measured, **ends
    )
    comparison = Comparison(verdict=verdict, pairs=8, **measured)
    results.record()
    with results.store() as store:
        for found in filter(None, (comparison, bisection)):
            add_evidence(store, alert.series, *ends.values(), found, "nightly", alert=alert.id)


def regression(results):
    [alert] = [alert for alert in results.review().alerts if alert.kind == "regression"]
    return alert


@pytest.mark.parametrize(
    ("verdict", "status"),
    [
        ("regression", "confirmed"),
        ("same", "dismissed"),
        ("improvement", "dismissed"),
        ("inconclusive", "suspected"),
    ],
)
def test_a_paired_run_settles_a_suspicion(results, verdict, status):
    suspected = regression(results.extend({"time_x": STEP}))
    investigate(results, suspected, verdict)
    alert = regression(results)
    assert (suspected.status, alert.status, alert.id) == ("suspected", status, suspected.id)
    assert (alert.ratio == 1.25) == (alert.interval == (1.2, 1.3)) == (status == "confirmed")
    assert results.record() == ([alert] if status == "confirmed" else [])
    assert results.record() == []


def test_ids_survive_narrowing_and_moving(results):
    results.extend({"time_x": STEP[:16]}).extend({"time_x": STEP[20:]}, start=20).record()
    first = results.review()
    for filled, bad in ((STEP[16:18] + STEP[20:22], 18), (STEP[16:20] + STEP[:1], 21)):
        results.extend({"time_x": filled}, start=16).record()
        [incident] = results.review().incidents
        assert (incident.id, incident.bad) == (first.incidents[0].id, commit(bad))
        assert [alert.id for alert in incident.alerts] == [first.alerts[0].id]


def test_an_id_survives_a_rebase(results):
    results.describe("track_x", perfkit={"exact": True}).extend({"track_x": [1, 1]})
    path = results.write(2, {"track_x": 2})
    [first] = results.record()
    path.unlink()
    results.write(2, {"track_x": 2}, hash=commit("rebased"))
    assert results.record() == []
    assert (regression(results).id, regression(results).bad) == (first.id, commit("rebased"))


def test_a_rebase_that_drops_the_culprit_fixes_its_alert(results):
    results.describe("track_x", perfkit={"exact": True}).extend({"track_x": [1, 1]})
    path = results.write(2, {"track_x": 2})
    results.record()
    path.unlink()
    results.write(2, {"track_x": 1}, hash=commit("rebased"))
    assert regression(results).fixed_by == commit("rebased")


def test_a_recovery_fixes_and_a_relapse_is_new(results):
    results.describe("track_x", perfkit={"exact": True})
    [first] = results.extend({"track_x": [1, 2]}).record()
    assert results.extend({"track_x": [1]}, start=2).record() == []
    assert (regression(results).id, regression(results).fixed_by) == (first.id, commit(2))
    [second] = results.extend({"track_x": [2]}, start=3).record()
    assert second.id != first.id


def test_half_a_recovery_is_none(results):
    results.extend({"time_x": noisy((1, 15), (2, 6), (1.4, 6))})
    assert regression(results).status == "suspected"
    results.extend({"time_x": noisy((1, 6))}, start=27)
    assert (regression(results).status, regression(results).fixed_by) == ("fixed", commit(27))


@pytest.fixture
def spike(results):
    return regression(results.extend({"time_x": noisy((1, 30), (2, 1))}))


def test_a_suspicion_that_nobody_saw_goes_when_it_proves_an_outlier(results, spike):
    assert results.extend({"time_x": noisy((1, 3))}, start=31).review().alerts == []


@pytest.mark.parametrize(("verdict", "status"), [("same", "dismissed"), ("regression", "fixed")])
def test_a_suspicion_stays_due_for_a_paired_run_when_the_series_comes_back(
    results, spike, verdict, status
):
    results.record()
    results.extend({"time_x": noisy((1, 30))}, start=31).record()
    [due] = needs(results.review(), [spike.series], Scope())
    assert (due.alert, due.why, regression(results).is_open) == (spike.id, Why.SUSPICION, False)
    investigate(results, spike, verdict, ratio=2)
    assert regression(results).status == status
    asked = [(at.good, at.why) for at in needs(results.review(), [spike.series], Scope())]
    assert (spike.good, Why.SUSPICION) not in asked


def test_a_confirmed_spike_stays_and_is_fixed(results, spike):
    investigate(results, spike, "regression", ratio=2)
    results.extend({"time_x": noisy((1, 3))}, start=31).record()
    alert = regression(results)
    assert (alert.id, alert.status, alert.fixed_by) == (spike.id, "fixed", commit(31))


def test_a_dismissed_outlier_does_not_cover_for_a_real_step_nearby(results, spike):
    investigate(results, spike, "same")
    results.extend({"time_x": noisy((1, 3), (2, 4))}, start=31)
    states = {alert.bad: alert.status for alert in results.review().alerts}
    assert states == {commit(30): "dismissed", commit(34): "suspected"}


def test_a_failure_that_ends_is_fixed(results):
    results.extend({"time_x": [1, 1, None]}).record()
    results.extend({"time_x": [1]}, start=3)
    assert regression(results).fixed_by == commit(3)


@pytest.mark.parametrize(("verdict", "alerts"), [("regression", 1), ("same", 0)])
def test_a_paired_run_sees_through_an_event(results, verdict, alerts):
    results.extend({"time_x": STEP[:20]}).extend({"time_x": STEP[20:]}, start=20, version="2")
    [masked] = results.review().masked
    investigate(results, masked, verdict)
    assert [alert.id for alert in results.record()] == [masked.id] * alerts
    assert [alert.status for alert in results.review().masked] == ["dismissed"] * (1 - alerts)


def test_an_incident_holds_only_the_alerts_that_were_shown_at_its_commit(results):
    results.extend(dict.fromkeys(("time_a", "time_b", "time_c"), STEP))
    [incident] = results.review().incidents
    first, second, _ = incident.alerts
    investigate(results, first, "regression", culprit="one")
    named, rest = results.review().incidents
    assert (named.culprit, named.status, len(named.alerts)) == ("one", "confirmed", 1)
    assert (rest.id, rest.culprit, len(rest.alerts)) == (incident.id, None, 2)
    investigate(results, second, "regression", culprit="other")
    split = results.review().incidents
    assert {each.culprit for each in split} == {"one", "other", None}
    assert len({each.id for each in split} | {incident.id}) == 3


def test_the_worst_comes_first(results):
    ends = {"time_small": 1.2, "time_better": 0.1, "time_large": 3}
    results.extend({name: noisy((1, 10), (end, 5)) for name, end in ends.items()})
    ranked = [alert.benchmark for alert in results.review().alerts]
    assert ranked == ["time_large", "time_small", "time_better"]


@pytest.mark.parametrize(
    ("errors", "sizes", "blamed"),
    [
        ([1, 9, 1], [14, 12, 14], False),
        ([1, 9, 1], [14, 12, 15], True),
        ([1, 1, 1], [14, 12, 14], True),
        ([1, 9, 9], [14, 12, 14], True),
    ],
)
def test_a_fix_may_give_back_what_the_fault_gained(results, errors, sizes, blamed):
    for name in ("track_error", "track_size"):
        results.describe(name, perfkit={"exact": True})
    results.extend({"track_error": errors, "track_size": sizes})
    opened = [alert.benchmark for alert in results.review().alerts if alert.is_open]
    assert ("track_size" in opened) == blamed
