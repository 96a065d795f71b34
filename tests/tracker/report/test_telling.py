"""What the pages say of levels, failures and silence, as their data has it."""

import json

import pytest

import perfkit
from perfkit.tracker.git import git
from perfkit.tracker.health import notices
from perfkit.tracker.history.source import find_source
from perfkit.tracker.report.chart_data import benchmark_data
from perfkit.tracker.report.contents import ReportData
from perfkit.tracker.report.directory import Manifest
from perfkit.tracker.report.fitted import fitted_levels
from perfkit.tracker.report.summary import summary
from perfkit.tracker.report.table_data import table_entries
from perfkit.tracker.storage.tables import NIGHTS, RUNS, CommitRun, Night
from tests.support.commands import refusal
from tests.support.evidence import SERIES, Tracked, comparison
from tests.support.results import START, Results, commit, noisy
from tests.support.tracked_project import commit_all


def contents(results, earlier=None, **options):
    with results.store() as store:
        source = find_source(results=results.path, **options)
        return ReportData(source, results.review(**options), store, earlier or Manifest())


def test_the_fitted_level_shows_steps_that_the_noise_hides(tmp_path):
    tracked = Tracked(tmp_path).measure(noisy((1, 10), (1.1, 10), (1.32, 10), noise=0.23))
    tracked.bisect(0, 19, 10, 1.1, "nightly")
    tracked.bisect(19, 29, 20, 1.2, "nightly")
    first, second, third = fitted_levels(tracked.review().series[SERIES])
    assert (second.start, third.start) == (10, 20)
    assert [second.level / first.level, third.level / second.level] == pytest.approx([1.1, 1.2])
    assert third.low < third.level < third.high < third.level * 1.02


@pytest.mark.parametrize(
    "culprit", [20, 21, 36], ids=["not measured", "before the step", "after the last value"]
)
def test_a_mark_sits_on_its_culprit(tmp_path, culprit):
    tracked = Tracked(tmp_path).measure(noisy((1, 8), (1.3, 4)), step=3)
    tracked.bisect(culprit - 2, culprit + 2, culprit, 1.3, "nightly")
    shown = contents(tracked.results, config=tracked.config)
    data = benchmark_data(next(iter(shown.catalog.files)), shown.review, shown.catalog, shown.marks)
    [mark] = [each for each in data["series"][0]["marks"] if each["status"] == "confirmed"]
    assert (data["commits"][mark["at"]], mark["start"]) == (tracked.commits[culprit][:12], None)


def test_a_commit_has_one_page_and_an_unpaired_gain_is_not_stated_as_fact(tmp_path):
    values = {"time_x": noisy((1, 12), (2, 12)), "time_y": noisy((1, 12), (0.5, 6), (0.2, 6))}
    shown = contents(Results(tmp_path / "results").extend(values))
    worse, better = shown.incidents.values()
    assert ([each.benchmark for each in worse.gains], worse.incident.bad) == (
        ["time_y"],
        commit(12),
    )
    assert (better.state, better.direction, better.blamed) == ("unpaired", "seems faster", None)


def test_an_improvement_that_pairs_deny_is_not_shown(tmp_path):
    tracked = Tracked(tmp_path).measure(noisy((1, 10), (0.55, 10)))
    assert [each.kind for each in tracked.review().alerts] == ["improvement"]
    tracked.add(0, 19, comparison(1.0))
    assert tracked.review().alerts == []


def test_creep_up_to_the_newest_commit_is_not_called_an_outlier(tmp_path):
    values = [1.01 ** max(at - 20, 0) * each for at, each in enumerate(noisy((1, 39), noise=0.002))]
    [view] = contents(Results(tmp_path / "results").extend({"time_x": values})).open
    assert (view.worst.shape, view.why_line) == ("creep", "")


def test_benchmarks_without_a_value_are_named(tmp_path):
    nan = float("nan")
    values = {
        "time_ok": [1, 1],
        "time_new": [None, None],
        "time_bf16": [nan] * 2,
        "time_off": [1, nan],
    }
    shown = contents(Results(tmp_path / "results").extend(values))
    states = {
        each["benchmark"]: each["state"] for each in table_entries(shown.review, shown.catalog)
    }
    assert states == {
        "time_ok": "",
        "time_new": "failing",
        "time_bf16": "skipped",
        "time_off": "skipped",
    }
    assert "watched: time_new." in summary(shown)
    assert "watched: time_bf16, time_off." in summary(shown)


def test_each_benchmark_that_a_commit_breaks_shows_its_own_error(tmp_path):
    results = Results(tmp_path / "results")
    for index, values in enumerate(([1, 1, 1], [None, None, 1])):
        results.write(index, {"time_x": values}, params=[["1", "2", "3"]])
    failures = {"time_x(1)": "KeyError", "time_x(2)": "OSError"}
    place = {"commit": commit(1), "machine": "box", "environment": SERIES.environment}
    with results.store() as store:
        store.put(RUNS, CommitRun(**place, started_at=START, seconds=1, failures=failures))
    shown = contents(results)
    assert {each.benchmark: shown.error_of(each) for each in shown.review.alerts} == failures


def test_environments_that_fail_beside_one_that_measures_are_named(tmp_path):
    results = Results(tmp_path / "results")
    for python, last in (("3.10", None), ("3.11", None), ("3.12", 1)):
        results.extend({"time_x": [1, last], "time_y": [1, last]}, python=python)
    [notice] = notices(results.history(), START)
    assert not notice.is_stopped
    assert all(f"py{python}:" in notice.advice for python in ("3.10", "3.11"))
    night = {"problem": "py9 cannot be made", "failed_environments": {"py9": "no such Python"}}
    with results.store() as store:
        store.put(NIGHTS, Night(machine="box", started_at=START, ended_at=START + 1, **night))
    [notice] = notices(results.history(), START)
    assert (notice.is_stopped, notice.advice) == (False, "py9: no such Python")


@pytest.mark.parametrize("is_stored", [True, False], ids=["with a store", "with only a report"])
def test_links_outlive_an_old_environments_results(tmp_path, is_stored):
    results = Results(tmp_path / "results")
    results.extend({"time_x": noisy((1, 6))}, requirements={"dep": "1"})
    results.extend({"time_x": noisy((1, 8), (2, 6))}, start=6, requirements={"dep": "2"})
    if is_stored:
        perfkit.triage("accept", results.review().alerts[0].id, results=results.path)
    before = contents(results)
    for path in results.path.glob("box/*dep1.json"):
        path.unlink()
    after, [series_id] = contents(results, before.manifest), before.catalog.ids.values()
    assert after.catalog.find(series_id) is after.history.series[0]
    if is_stored:
        assert [*after.catalog.ids.values()] == [series_id]
        assert [each.status for each in after.review.alerts] == ["accepted"]


def test_a_long_changelog_does_not_push_the_code_out_of_the_diff(tmp_path):
    tracked = Tracked(tmp_path, 1).measure([1])
    (tmp_path / "CHANGES.md").write_text("news\n" * 900)
    (tmp_path / "a.py").write_text("filler = 1\n" * 900)
    (tmp_path / "z.py").write_text("guilty = 1\n")
    made = commit_all(tmp_path, "Change much")
    patch = contents(tracked.results, config=tracked.config).commits.patch(made)
    texts = [line.text for line in patch]
    assert texts.index("+guilty = 1") < texts.index("+news") < len(texts) < 220


@pytest.mark.parametrize("is_committed", [True, False])
def test_a_night_that_cannot_read_its_configuration_is_recorded(tmp_path, is_committed):
    tracked = Tracked(tmp_path, 3).measure([1, 1, 1])
    if is_committed:
        git(tmp_path, "reset", "-q")
        commit_all(tmp_path, "Configure")
    tracked.record()
    out = perfkit.report(config=tracked.config).index.parent
    tracked.config.write_text('{"repo": ".", "branches": ["main"')
    with pytest.raises(perfkit.PerfkitError, match="save it as JSON"):
        perfkit.nightly(config=tracked.config, machine="box")
    with tracked.results.store() as store:
        assert ["asv.conf.json" in each.problem for each in store.all(NIGHTS)] == [True]
    for name in ("summary.md", "index.html" if is_committed else "data/outdated.js"):
        assert "The last nightly on box failed" in (out / name).read_text()


def test_fail_does_not_pass_when_every_result_was_left_out(tmp_path):
    run = {
        "machine_info": {},
        "commit_info": {"id": commit(0), "dirty": True},
        "benchmarks": [],
        "datetime": "2026-01-01T00:00:00",
    }
    (tmp_path / "0001.json").write_text(json.dumps(run))
    assert "no result could be judged" in refusal(
        "alerts", "--results", ".", "--fail", cwd=tmp_path
    )
