"""How paired runs and bisections reach alerts, raise them and end them."""

import pytest

import perfkit
from perfkit.tracker.night.needs import Scope, Why
from perfkit.tracker.night.needs import needs as needs_of
from perfkit.tracker.report.catalog import Catalog
from perfkit.tracker.report.incident_log import timeline
from perfkit.tracker.report.table_data import table_entries
from tests.support.evidence import SERIES, UPGRADE, Tracked, bisection, comparison
from tests.support.results import noisy

OLD, NEW = {"requirements": {"dep": "1.0"}}, {"requirements": {"dep": "2.0"}}
WITH_DEP = SERIES._replace(environment="virtualenv-py3.11-dep2.0")


@pytest.fixture
def tracked(tmp_path):
    return Tracked(tmp_path)


@pytest.fixture
def stepped(tracked):
    """Every third commit is measured, and the step lies between commits 21 and 24."""
    return tracked.measure(noisy((1, 8), (1.3, 4)), step=3)


@pytest.fixture
def rough(tracked):
    """A history too noisy to show a change of 5%."""
    return tracked.measure(noisy((1, 20), noise=0.1))


def needs(tracked):
    now = tracked.review()
    due = needs_of(now, now.series, Scope())
    return [each.why.name.lower() for each in due if each.why < Why.GAP]


def test_a_bisection_over_any_range_reaches_the_alert_that_holds_its_culprit(stepped):
    [suspected] = stepped.regressions()
    assert needs(stepped) == ["suspicion"]
    stepped.bisect(1, 38, 23, 1.31)
    [alert] = stepped.regressions()
    assert (alert.id, alert.status, alert.ratio) == (suspected.id, "confirmed", 1.31)
    assert (alert.culprit, needs(stepped)) == (stepped.commits[23], [])


def test_weaker_evidence_replaces_nothing(stepped):
    stepped.bisect(21, 24, 23, 1.3)
    [found] = stepped.regressions()
    stepped.bisect(21, 24, None, 1.1)
    stepped.add(21, 24, comparison(1.29, threshold=0.5), "command")
    assert stepped.regressions() == [found]


def test_another_machine_can_name_a_culprit_but_dismisses_nothing(stepped):
    laptop = SERIES._replace(machine="laptop")
    stepped.add(21, 24, comparison(1.0), "command", laptop)
    assert stepped.regressions()[0].status == "suspected"
    stepped.bisect(21, 24, 22, 1.3, series=laptop)
    assert stepped.regressions()[0].culprit == stepped.commits[22]


def test_an_amended_culprit_is_dropped_and_looked_for_again(tracked):
    tracked.measure(noisy((1, 12), (1.5, 1))).bisect(11, 12, 12, 1.5, "nightly")
    [first] = tracked.record()
    tracked.rewrite(12, label="Amended")
    [alert] = tracked.measure([1.5], start=12).regressions()
    assert (alert.id, alert.status, alert.culprit) == (first.id, "confirmed", None)
    assert needs(tracked) == ["suspicion"]
    tracked.bisect(11, 12, 12, 1.5, "nightly")
    assert (tracked.regressions()[0].culprit, tracked.record()) == (tracked.commits[12], [])


def test_a_step_that_the_history_finds_again_elsewhere_is_not_new(tracked):
    tracked.measure(noisy((1, 12))).bisect(8, 11, 10, 1.05, "nightly")
    [first] = tracked.record()
    tracked.measure(noisy((1.3, 8)), start=12)
    [again] = [each for each in tracked.regressions() if each.id != first.id]
    found = bisection(tracked.commits[9], tracked.commits[13], tracked.commits[10], 1.05)
    tracked.add(9, 13, found, "nightly", alert=again.id)
    assert [each.id for each in tracked.regressions()] == [first.id]
    assert tracked.record() == []


def test_an_anchor_raises_an_alert_once_and_later_pairs_fix_it(rough):
    rough.add(5, 10, comparison(1.0))
    assert rough.regressions() == []
    rough.add(5, 15, comparison(1.05))
    [alert] = rough.record()
    assert (alert.status, alert.ratio, needs(rough)) == ("confirmed", 1.05, ["part"])
    assert (alert.good, alert.bad) == (rough.commits[10], rough.commits[15])
    rough.add(5, 19, comparison(1.05))
    rough.bisect(5, 15, 12, 1.05, "anchor")
    rough.measure(noisy((1, 15), noise=0.1, seed=1), start=20)
    assert (rough.record(), needs(rough)) == ([], [])
    [named] = rough.regressions()
    assert (named.id, named.is_open, named.culprit) == (alert.id, True, rough.commits[12])

    rough.add(12, 30, comparison(1.0))
    assert rough.regressions()[0].is_open
    rough.add(12, 34, comparison(0.95))
    assert rough.regressions()[0].fixed_by == rough.commits[34]


@pytest.mark.parametrize(("later", "remaining"), [(0.55, 1), (0.66, 1.83 * 0.66)])
def test_a_partial_fix_leaves_the_rest_open(tracked, later, remaining):
    tracked.measure(noisy((1, 10), (1.8, 1))).add(5, 10, comparison(1.83, margin=0.5))
    tracked.add(10, 19, comparison(later))
    [alert], is_fixed = tracked.regressions(), remaining == 1
    assert (alert.is_open, alert.remaining) == (not is_fixed, pytest.approx(remaining))
    now = tracked.review()
    [row] = table_entries(now, Catalog(now.history))
    assert row["change_text"] == ("-45%" if is_fixed else "+83%")
    pages = perfkit.report(config=tracked.config).index.parent.glob("incidents/*")
    assert any("Recovered between" in page.read_text() for page in pages) == is_fixed


def test_what_one_night_suspects_is_one_entry_of_the_timeline(tracked):
    tracked.results.extend({name: noisy((1, 10), (2, 5)) for name in ("time_a", "time_b")})
    tracked.record()
    now = tracked.review()
    [entry] = timeline(now.incidents[0], now, [])
    assert (entry.step, bool(entry.at), len(entry.alerts)) == ("Suspected", True, 2)


def test_the_history_adopts_an_alert_that_pairs_raised_and_fixes_it(tracked):
    tracked.measure(noisy((1, 10))).bisect(9, 15, 11, 2)
    [first] = tracked.record()
    [alert] = tracked.measure(noisy((2, 8), (1, 8)), start=12).regressions()
    assert (alert.id, alert.fixed_by) == (first.id, tracked.commits[20])


@pytest.mark.parametrize(
    ("start", "source", "found", "is_fixed"),
    [
        (10, "anchor", comparison(1.0), False),
        (10, "anchor", comparison(1.1), False),
        (10, "anchor", comparison(0.77), True),
        (10, "anchor", comparison(1.0, margin=0.3, verdict="inconclusive"), False),
        (21, "command", comparison(1.0), True),
    ],
    ids=["same", "worse", "better", "inconclusive", "after the fix"],
)
def test_a_faster_host_fixes_nothing_that_the_anchor_still_shows(
    tracked, start, source, found, is_fixed
):
    tracked.measure(noisy((1, 10), (1.3, 10), (1, 10))).bisect(9, 10, 10, 1.3, "nightly")
    tracked.add(start, 25, found, source)
    [alert] = [each for each in tracked.regressions() if each.culprit]
    assert alert.status == ("fixed" if is_fixed else "confirmed")


def test_an_anchor_that_spans_a_fix_and_a_relapse_clears_neither(tracked):
    tracked.measure(noisy((1, 10), (1.3, 10), (1, 10), (1.3, 10))).bisect(9, 10, 10, 1.3, "nightly")
    tracked.add(10, 35, comparison(1.0))
    assert sorted(each.status for each in tracked.regressions()) == ["confirmed", "suspected"]
    tracked.bisect(29, 30, 30, 1.3, "nightly")
    fixes = {each.culprit: each.fixed_by for each in tracked.regressions()}
    assert fixes == {tracked.commits[10]: tracked.commits[20], tracked.commits[30]: None}


@pytest.mark.parametrize(("level", "ratio", "bad"), [(0.7, 1.2, 23), (1, 2, 33)])
def test_a_host_that_came_with_the_culprit_does_not_fix_it(tracked, level, ratio, bad):
    tracked.measure(noisy((1, 8), (level, 4)), step=3).bisect(21, bad, 23, ratio, "nightly")
    assert [alert.status for alert in tracked.regressions()] == ["confirmed"]


def test_a_culprit_is_charged_only_with_its_own_step(stepped):
    stepped.add(21, 24, comparison(1.3), "nightly")
    stepped.bisect(21, 24, 23, 1.2, "nightly")
    assert [alert.ratio for alert in stepped.regressions()] == [1.2]


@pytest.mark.parametrize(
    ("gain", "left"),
    [(1.3, [1.05, 1.15]), (1.15, [1.05, 1.3]), (1.05, [1.15, 1.3]), (1.5, [1.05]), (2, [])],
)
def test_an_improvement_fixes_no_more_than_it_is_worth(tracked, gain, left):
    """The history agrees with the pairs, and a second run of the range adds nothing."""
    steps = {10: 1.3, 15: 1.05, 20: 1.15}
    tracked.measure(noisy((1, 10), (1.3, 5), (1.365, 5), (1.57, 10), (1.57 / gain, 10)))
    for at, ratio in steps.items():
        tracked.bisect(at - 1, at, at, ratio, "nightly")
    for source in ("anchor", "command"):
        tracked.add(20, 39, comparison(1 / gain), source)
        assert sorted(each.ratio for each in tracked.regressions() if each.is_open) == left
        tracked.record()


def test_the_noise_of_a_large_fix_does_not_fix_a_small_regression(tracked):
    tracked.measure(noisy((1, 10), (2, 5), (2.1, 5), (1.05, 10))).bisect(9, 10, 10, 2, "nightly")
    tracked.bisect(14, 15, 15, 1.05, "nightly")
    tracked.add(15, 25, comparison(0.46, margin=0.05))
    assert [each.ratio for each in tracked.regressions() if each.is_open] == [1.05]


def test_a_regression_may_be_undone_in_parts(tracked):
    tracked.measure(noisy((1, 10), (1.44, 10), (1.2, 10), (1, 10))).bisect(9, 10, 10, 1.44)
    tracked.add(10, 25, comparison(1 / 1.2))
    tracked.add(25, 35, comparison(1 / 1.2))
    assert tracked.regressions()[0].fixed_by == tracked.commits[30]


def test_a_second_step_after_an_accepted_one_is_new(rough):
    rough.add(5, 10, comparison(1.05))
    [first] = rough.record()
    perfkit.triage("accept", first.id, config=rough.config)
    rough.add(5, 12, comparison(1.05))
    assert rough.record() == []
    rough.add(10, 19, comparison(1.06))
    assert [alert.ratio for alert in rough.record()] == [1.06]


def test_a_regression_on_an_unmerged_branch_raises_nothing(rough):
    rough.bisect(19, 39, 30, 2)
    rough.rewrite(20, label="Other")
    assert rough.regressions() == []


def test_a_true_step_under_the_threshold_is_said_to_be_real(tracked):
    tracked.measure(noisy((1, 20), (1.02, 10), noise=0.001)).add(
        19, 20, comparison(1.02), "nightly"
    )
    [alert] = tracked.regressions()
    assert (alert.status, alert.under_threshold, alert.ratio) == ("dismissed", True, 1.02)


def test_a_step_at_an_upgrade_stays_open_until_both_suspects_are_cleared(tracked):
    tracked.measure(noisy((1, 12)), **OLD).measure(noisy((3, 3)), start=12, **NEW)
    [alert] = tracked.regressions()
    assert (alert.is_open, alert.cause, alert.packages) == (True, "environment", UPGRADE)
    tracked.add(11, 12, comparison(1.0), "nightly", WITH_DEP)
    assert (tracked.regressions(), needs(tracked)) == ([alert], ["packages"])
    tracked.add(11, 11, comparison(1.0, packages=UPGRADE), "nightly", WITH_DEP)
    assert tracked.regressions()[0].status == "dismissed"


def test_an_upgrade_without_a_new_commit_is_one_alert_when_the_history_catches_up(tracked):
    tracked.measure(noisy((1, 12)), **OLD)
    series = tracked.review().history.series[0].key
    tracked.bisect(11, 11, None, 3, "nightly", series, packages=UPGRADE)
    [first] = tracked.record()
    assert (first.cause, first.culprit, first.packages) == ("environment", None, UPGRADE)
    tracked.add(5, 12, comparison(1.0), "anchor", series)
    [alert] = tracked.measure(noisy((3, 3)), start=12, **NEW).regressions()
    assert (alert.id, alert.status, alert.cause) == (first.id, "confirmed", "environment")
    assert tracked.record() == []


def test_new_packages_whose_old_ones_cannot_be_rebuilt_stay_suspected(tracked):
    tracked.measure(noisy((1, 12)), **OLD)
    series = tracked.review().history.series[0].key
    unpaired = {"verdict": "inconclusive", "note": "not rebuilt", "pairs": 0, "interval": None}
    tracked.add(11, 11, comparison(3, packages=UPGRADE, **unpaired), "nightly", series)
    tracked.record()
    [first] = tracked.regressions()
    assert (first.status, first.cause, first.packages) == ("suspected", "environment", UPGRADE)
    [alert] = tracked.measure(noisy((3, 3)), start=12, **NEW).regressions()
    assert (alert.id, alert.is_open) == (first.id, True)


@pytest.mark.parametrize("culprit", [20, 22])
@pytest.mark.parametrize(("later", "open_alerts"), [(1.0, 1), (1.3, 2)])
def test_a_run_from_the_culprit_on_says_nothing_of_it_wherever_the_history_puts_the_step(
    stepped, culprit, later, open_alerts
):
    stepped.bisect(18, 27, culprit, 1.3, "nightly")
    stepped.add(culprit, 33, comparison(later))
    assert [each.status for each in stepped.regressions()] == ["confirmed"] * open_alerts
