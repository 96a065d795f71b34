"""Series that say what they are: exact, higher-is-better, neither, peak memory."""

import math

import pytest

from tests.support.results import Results, commit, noisy


@pytest.fixture
def alerts_of(tmp_path):
    def alerts_of(values, name="track_x", **declared):
        results = Results(tmp_path / "results").describe(name, perfkit=declared)
        review = results.extend({name: values, "time_other": [1] * len(values)}).review()
        return sorted(review.alerts, key=lambda alert: review.history.position_of[alert.bad])

    return alerts_of


def story(alerts):
    return [(alert.kind, alert.status) for alert in alerts]


def test_an_exact_series_needs_only_two_points_even_from_zero(alerts_of):
    [alert] = alerts_of([0, 1], exact=True)
    assert (alert.status, alert.ratio, alert.good) == ("confirmed", None, commit(0))


def test_moves_within_the_tolerance_pass_until_they_add_up(alerts_of):
    [alert] = alerts_of([100, 104, 98, 104, 108, 112], exact=True, tolerance=0.1)
    assert (alert.shape, alert.good, alert.bad) == ("creep", commit(0), commit(5))


def test_an_absolute_tolerance_quiets_values_near_zero(alerts_of):
    assert alerts_of([0, 1e-7, 0], exact=True, absolute_tolerance=1e-6) == []


def test_only_the_regression_that_was_undone_is_fixed(alerts_of):
    first, second, back = alerts_of([10, 20, 30, 20], exact=True)
    assert (first.status, second.status, second.fixed_by) == ("confirmed", "fixed", commit(3))
    assert back.kind == "improvement"


def test_fewer_images_a_second_is_a_regression_where_higher_is_better(alerts_of):
    values = noisy((100, 15), (70, 5))
    assert story(alerts_of(values)) == [("improvement", "suspected")]
    assert story(alerts_of(values, better="higher")) == [("regression", "suspected")]


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("away", [40, 9000])
def test_where_neither_is_better_the_way_back_is_a_recovery(alerts_of, exact, away):
    alerts = alerts_of([300] * 5 + [away] * 4 + [300] * 4, exact=exact, better="neither")
    assert [alert.kind for alert in alerts] == ["regression", "improvement"]
    assert alerts[0].fixed_by == commit(9)


def test_a_return_ends_every_departure_since_and_an_overshoot_none(alerts_of):
    alerts = alerts_of([5, 9, 1, 5, 9], exact=True, better="neither")
    assert [alert.fixed_by for alert in alerts] == [commit(3), commit(3), None, None]
    assert [alert.is_open for alert in alerts] == [False, False, False, True]


def test_changed_outputs_are_a_regression_in_accuracy(alerts_of):
    [alert] = alerts_of([0.004, 0.0041, 0.3], "track_error", exact=True, tolerance=0.25)
    assert (alert.benchmark, alert.status, alert.bad) == ("track_error", "confirmed", commit(2))


@pytest.mark.parametrize("broken", [math.nan, math.inf])
def test_so_are_outputs_that_turn_to_nan(alerts_of, broken):
    [alert] = alerts_of([0.004, broken, broken], exact=True)
    assert (alert.shape, alert.status, alert.bad) == ("failure", "confirmed", commit(1))
    [alert] = alerts_of([0.004, broken, broken, 0.004], exact=True)
    assert (alert.status, alert.fixed_by) == ("fixed", commit(3))


def test_nan_before_the_first_value_is_a_skip(alerts_of):
    assert alerts_of([math.nan, 1, 1], exact=True) == []


def test_a_timing_that_fails_is_suspected_and_one_that_is_skipped_is_not(alerts_of):
    assert story(alerts_of([1, 1, None, None], "time_x")) == [("regression", "suspected")]
    assert alerts_of([1, 1, math.nan, math.nan], "time_x") == []
    assert alerts_of([1, 1, None, 1], "time_x") == []


def test_peak_memory_may_move_by_a_few_pages(alerts_of):
    [alert] = alerts_of([200e6] * 20 + [206e6] * 20 + [260e6] * 5, "peakmem_x")
    assert alert.bad == commit(40)


def test_one_step_under_two_noises(tmp_path):
    levels = (1, 30), (1.06, 10)
    both = {"time_calm": noisy(*levels, noise=0.01), "time_wild": noisy(*levels, noise=0.15)}
    [alert] = Results(tmp_path / "results").extend(both).review().alerts
    assert (alert.benchmark, alert.bad) == ("time_calm", commit(30))
