"""What splits or joins a history, and what is blamed on no commit."""

import json

import pytest

import perfkit
from perfkit.tracker.alerts.triage import muted_benchmarks
from perfkit.tracker.project import load_project
from perfkit.tracker.report.catalog import Catalog
from perfkit.tracker.storage.records import Fingerprint
from perfkit.tracker.storage.tables import RUNS, CommitRun
from tests.support.results import DAY, START, Results, commit, noisy

BEFORE, AFTER = {"time_x": noisy((1, 20))}, {"time_x": noisy((1.3, 6), seed=1)}


@pytest.fixture
def results(tmp_path):
    return Results(tmp_path / "results")


def store_runs(results, indices, *, selection=None, problem=None, **fingerprint):
    usual = {"cpu": "Zen", "python": "3.11.4", "packages": {"torch": "2.13"}, "threads": {}}
    with results.store() as store, store.transaction():
        for index in indices:
            number = len(store.all(RUNS))
            run = CommitRun(
                commit=commit(index),
                machine="box",
                environment="virtualenv-py3.11",
                started_at=START + DAY * index + number,
                seconds=1,
                fingerprint=Fingerprint(**usual | fingerprint),
                selection=selection,
                problem=problem,
            )
            store.put(RUNS, run)


def masking_event(results):
    review = results.review()
    [series] = review.history.series
    [event], [alert] = series.events, review.masked + review.alerts
    assert (len(series.values), event.position) == (26, 20)
    assert (alert.bad, alert.event) == (commit(20), event.text)
    is_upgrade = event.kind == "dependency"
    assert (alert in review.alerts) == (alert.cause == "environment") == is_upgrade
    return event


def test_an_edit_of_the_benchmark_keeps_its_history(results):
    results.extend(BEFORE).extend(AFTER, start=20, version="with a comment")
    assert masking_event(results).kind == "benchmark"


def test_a_step_away_from_the_event_is_still_blamed(results):
    results.extend(BEFORE).extend({"time_x": noisy((1, 2), (1.3, 5))}, start=20, version="2")
    assert [alert.bad for alert in results.review().alerts] == [commit(22)]


@pytest.mark.parametrize("listed", [{}, {"number": 1}])
def test_a_new_number_blames_no_commit(results, listed):
    results.describe("time_x", **listed)
    results.extend(BEFORE, number=10).extend(AFTER, start=20, number=1)
    assert masking_event(results).text == "number 10 → 1"


def test_a_number_that_asv_calibrated_hides_no_regression(results):
    results.describe("time_x", number=0).extend({"time_x": noisy((0.001, 20))}, number=10)
    results.extend({"time_x": noisy((0.011, 6))}, start=20, number=1)
    assert [alert.bad for alert in results.review().alerts] == [commit(20)]


@pytest.mark.parametrize(
    ("old", "new", "kind", "text"),
    [
        ({}, {"packages": {"torch": "2.14"}}, "dependency", "torch 2.13 → 2.14"),
        ({}, {"python": "3.11.9"}, "dependency", "python 3.11.4 → 3.11.9"),
        ({"threads": {"cores": "2"}}, {"threads": {"cores": "1"}}, "threads", "cores 2 → 1"),
        (
            {"timing": {"time_x": "number=10"}},
            {"timing": {"time_x": "number=1"}},
            "benchmark",
            "timing settings number=10 → number=1",
        ),
    ],
)
def test_a_new_fingerprint_blames_no_commit(results, old, new, kind, text):
    results.extend(BEFORE).extend(AFTER, start=20)
    store_runs(results, range(20), **old)
    store_runs(results, range(20, 26), **new)
    event = masking_event(results)
    assert (event.kind, event.text) == (kind, text)


def test_a_partial_rerun_concerns_only_what_it_ran(results):
    results.extend({"time_x": [1, 1, 1], "time_y": [1, 1, None]})
    store_runs(results, [0, 1])
    store_runs(results, [1, 2], selection="time_x", packages={"torch": "2.14"})
    rerun, other = results.history().series
    assert [event.position for event in rerun.events] == [1]
    assert (other.events, other.failed.tolist()) == ((), [])


def test_a_commit_that_did_not_build_is_marked(results):
    results.extend({"time_x": [1, 1]})
    store_runs(results, [2], problem="no wheel")
    history = results.history()
    assert history.machines["box"].failing == [(commit(2), "no wheel")]
    assert history.position_of[commit(2)] == 2


def test_a_bumped_requirement_renames_the_environment_but_not_the_series(results):
    results.extend(BEFORE, requirements={"torch": "2.13"})
    results.write(19, {"time_x": 1.3}, requirements={"torch": "2.14"}, measured=20)
    results.extend(AFTER, start=20, requirements={"torch": "2.14"})
    assert masking_event(results).text == "torch 2.13 → 2.14"
    [series] = results.history().series
    assert (series.key.environment[-4:], series.latest_environment[-4:]) == ("2.13", "2.14")


def test_a_bump_that_is_taken_back_leaves_one_series(results):
    for start, version in ((0, "1"), (3, "2"), (6, "1")):
        results.extend({"time_x": [1] * 3}, start=start, requirements={"six": version})
    [series] = results.history().series
    assert [event.text for event in series.events] == ["six 1 → 2", "six 2 → 1"]


def test_each_environment_of_a_matrix_follows_its_own_forerunner(results):
    for python, value in (("3.10", 1), ("3.11", 2)):
        results.extend({"time_x": [value] * 4}, python=python, requirements={"six": "1"})
    for python, value in (("3.1", 3), ("3.11", 2)):
        results.extend({"time_x": [value] * 4}, start=4, python=python, requirements={"six": "2"})
    assert [2] * 8 in [series.values.tolist() for series in results.history().series]


def test_an_environment_dropped_long_ago_is_out_of_the_way(results):
    results.extend({"time_x": noisy((1, 8), (2, 4))}, python="3.8").extend(BEFORE)
    review = results.review()
    retired = {series.key.environment: series.retired for series in review.history.series}
    assert retired == {"virtualenv-py3.11": False, "virtualenv-py3.8": True}
    assert [alert.is_open for alert in review.alerts] == [False]
    assert review.history.warnings == []
    assert review.history.machines["box"].last_measured > START + 19 * DAY


def test_a_benchmark_that_left_the_suite_is_retired(results):
    results.describe("time_x").extend(BEFORE).write(0, {"time_x": 1, "time_gone": 1})
    assert [series.retired for series in results.history().series] == [True, False]


def test_a_host_that_is_renamed_each_night_has_one_history(results):
    for index, value in enumerate(noisy((1, 10), (1.3, 4))):
        results.write(index, {"time_x": value}, machine=f"runner-{99 - index}")
    [alert] = results.review().alerts
    assert (alert.machine, alert.bad) == ("runner-99", commit(10))


def test_a_host_that_is_replaced_after_long_blames_no_commit(results):
    results.extend(BEFORE).extend(AFTER, start=20, machine="new")
    assert masking_event(results).text == "host box → new"


def test_like_machines_side_by_side_stay_apart(results):
    results.extend(BEFORE).extend(BEFORE, machine="twin")
    assert [series.key.machine for series in results.history().series] == ["box", "twin"]


@pytest.mark.parametrize("told_by", ["asv", "fingerprint"])
def test_another_cpu_under_one_name_starts_another_history(results, told_by):
    if told_by == "asv":
        results.extend(BEFORE).extend(AFTER, start=20, cpu="Xeon")
    else:
        results.extend(BEFORE).extend(AFTER, start=20)
        store_runs(results, range(10, 20))
        store_runs(results, range(20, 26), cpu="Xeon")
    review = results.review()
    lengths = {series.key.machine: len(series.values) for series in review.history.series}
    assert lengths == {"box": 20, "box (Xeon)": 6}
    assert review.alerts == review.masked == []


def test_plain_asv_and_the_nightly_word_one_cpu_differently(results):
    results.extend(BEFORE, cpu="Intel(R) Xeon(R) Processor").extend(AFTER, start=20, cpu="xeon")
    store_runs(results, range(20, 26), cpu="xeon-avx2-2c")
    assert [(each.machine, each.is_open) for each in results.review().alerts] == [("box", True)]


def test_a_series_goes_by_its_newest_environment_and_keeps_its_key(results):
    results.extend(BEFORE, python="3.8").extend(AFTER, start=20, python="3.12")
    [series], [alert] = results.history().series, results.review().alerts
    assert (series.key.environment, series.environment) == ("virtualenv-py3.8", "virtualenv-py3.12")
    assert alert.latest_environment == "virtualenv-py3.12"


def test_backfilling_a_newer_environment_leaves_the_series_as_it_was(results):
    results.extend(BEFORE, python="3.8").extend(AFTER, start=20, python="3.12")
    [before] = results.history().series
    for index in range(20):
        results.write(index, {"time_x": 5}, python="3.12", measured=30 + index)
    backfilled, after = results.history().series
    assert (after.key, after.values.tolist()) == (before.key, before.values.tolist())
    assert (after.retired, backfilled.retired, len(backfilled.values)) == (False, True, 20)


@pytest.mark.parametrize(
    ("old", "new", "aliases"),
    [
        ("time_a", "time_b", {"time_a": "time_b"}),
        ("time_a(1)", "time_b(1)", {"time_a": "time_b"}),
        ("time_a", "time_a(1)", {"time_a": "time_a(1)"}),
        ("time_a(1)", "time_a(1, 2)", {"time_a(*)": "time_a(*, 2)"}),
        ("old.time_a(1)", "new.time_b(1)", {"new.time_a": "new.time_b", "old.*": "new.*"}),
    ],
)
def test_an_alias_keeps_a_series_and_its_decisions_through_a_rename(results, old, new, aliases):
    config = results.path.with_name("asv.conf.json")
    config.write_text(json.dumps({"repo": ".", "perfkit": {"aliases": aliases}}))
    results.extend({old: noisy((1, 10), (2, 5))})
    [first] = results.review(config=config).alerts
    perfkit.triage("accept", first.id, config=config)
    perfkit.triage("mute", first.id, config=config)
    now = results.extend({new: noisy((2, 5))}, start=15).review(config=config)
    [series], [alert] = now.history.series, now.alerts
    assert (series.key.benchmark, len(series.values)) == (new, 20)
    assert (alert.id, alert.status, alert.muted) == (first.id, "accepted", True)
    assert Catalog(now.history).find(Catalog(results.history()).ids[first.series]) is series
    assert now.history.warnings == []
    with results.store() as store:
        assert new in muted_benchmarks(store, "box", load_project(config).settings)


@pytest.mark.parametrize("aliases", [{"time_A": "time_b"}, {"time_a": "time_B"}])
def test_a_misspelt_alias_is_named(results, aliases):
    config = results.path.with_name("asv.conf.json")
    config.write_text(json.dumps({"repo": ".", "perfkit": {"aliases": aliases}}))
    results.extend({"time_a": [1] * 3}).extend({"time_b": [2] * 3}, start=3)
    [warning] = results.review(config=config).history.warnings
    assert "joins no two measured benchmarks" in warning


def test_an_alias_holds_in_a_csv_file(tmp_path):
    config, table = tmp_path / "asv.conf.json", tmp_path / "a.csv"
    config.write_text(json.dumps({"repo": ".", "perfkit": {"aliases": {"old": "new"}}}))
    values = noisy((1, 10), (2, 10), (4, 10))
    rows = [f"{'old' if at < 20 else 'new'},c{at},{value}" for at, value in enumerate(values)]
    table.write_text("\n".join(["benchmark,commit,value", *rows[:20]]))
    [first] = perfkit.alerts(csv=table, config=config).alerts
    perfkit.triage("accept", first.id, csv=table, config=config)
    table.write_text("\n".join(["benchmark,commit,value", *rows]))
    found = perfkit.alerts(csv=table, config=config)
    assert [(each.bad, each.status) for each in found.alerts] == [
        ("c20", "suspected"),
        ("c10", "accepted"),
    ]
    assert (found.series, found.alerts[1].id, found.warnings) == (1, first.id, [])


def test_a_series_has_only_the_environments_and_events_of_its_own_lifetime(results):
    results.extend({"both": [1] * 5, "early": [1] * 5}, python="3.8")
    results.extend({"both": [1] * 5, "late": [1] * 5}, start=5, python="3.12")
    found = {s.key.benchmark: (s.environments, len(s.events)) for s in results.history().series}
    old, new = "virtualenv-py3.8", "virtualenv-py3.12"
    assert found == {"both": ((old, new), 1), "early": ((old,), 0), "late": ((new,), 0)}
