import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfkit.stats.sequential import effect_interval, mean_interval

samples = st.lists(st.floats(-10, 10), min_size=5, max_size=40)
SKEWED = {
    "exponential": lambda rng, shape: rng.exponential(1, shape),
    "a slow fifth": lambda rng, shape: rng.normal(0, 0.02, shape) + (rng.random(shape) < 0.2),
}


def ever_misses(interval, draws):
    intervals = (interval(draws[:count], 0.05) for count in range(1, len(draws)))
    return any(not low <= 0 <= high for low, high in intervals)


@pytest.mark.parametrize("freedom", [2, 1000], ids=["heavy tails", "normal"])
@pytest.mark.parametrize("interval", [mean_interval, effect_interval])
def test_looking_after_every_sample_keeps_the_error_rate_of_symmetric_noise(interval, freedom):
    draws = np.random.default_rng(1).standard_t(freedom, (400, 60))
    assert np.mean([ever_misses(interval, row) for row in draws]) <= 0.05


@pytest.mark.parametrize("interval", [mean_interval, effect_interval])
@pytest.mark.parametrize("skew", SKEWED)
def test_skewed_times_keep_the_error_rate_where_both_sides_have_them(interval, skew):
    before, after = SKEWED[skew](np.random.default_rng(1), (2, 150, 40))
    assert np.mean([ever_misses(interval, row) for row in (after - before).tolist()]) <= 0.05


@pytest.mark.parametrize("skew", SKEWED)
def test_a_slow_tail_on_one_side_is_underestimated_and_never_overestimated(skew):
    """This is the interval's known limit: it cannot allow for a tail that it has not yet seen."""
    draws = SKEWED[skew](np.random.default_rng(1), (150, 40))
    truth = SKEWED[skew](np.random.default_rng(2), 10**6).mean()
    ends = np.array(
        [[effect_interval(at[:n], 0.05) for n in range(1, 40)] for at in draws.tolist()]
    )
    assert (ends[..., 0] > truth).any(axis=1).mean() <= 0.025
    too_low = ends[..., 1] < truth
    assert too_low.any(axis=1).mean() > 0.05
    assert too_low[:, 11:].any(axis=1).mean() <= 0.15


def test_a_clear_effect_needs_few_samples():
    assert mean_interval([0.10, 0.11, 0.09, 0.10], 0.05)[0] > 0.05


@pytest.mark.parametrize("sign", [1, -1])
def test_outliers_hide_no_effect_and_still_widen_its_far_end(sign):
    values = [sign * each for each in [4, 5, 6] * 6 + [-15, 25]]
    near, far = sorted(sign * end for end in effect_interval(values, 0.05))
    plain_near, plain_far = sorted(sign * end for end in mean_interval(values, 0.05))
    assert plain_near < 1 < 3 < near
    assert far == plain_far


def test_a_second_mode_is_not_taken_for_outliers():
    values = [10.0, 10.1, 9.9, 10.2] * 2 + [-10.0] * 4
    assert effect_interval(values, 0.05) == mean_interval(values, 0.05)


@given(samples)
def test_an_effects_interval_holds_the_mean(values):
    low, high = effect_interval(values, 0.05)
    assert low <= np.mean(values) <= high


def test_a_few_samples_say_nothing_however_well_they_agree():
    assert mean_interval([1.0, 1.001], 0.05) == (-math.inf, math.inf)
    assert mean_interval([1.0] * 4, 0.05) == (-math.inf, math.inf)
    assert mean_interval([1.0] * 5, 0.05) == (1, 1)


@given(samples, st.floats(-5, 5), st.floats(0.1, 10))
def test_the_interval_follows_a_change_of_unit(values, shift, scale):
    moved = mean_interval([value * scale + shift for value in values], 0.05)
    expected = [end * scale + shift for end in mean_interval(values, 0.05)]
    assert moved == pytest.approx(expected, abs=1e-6)


@given(samples)
def test_more_confidence_never_narrows_it(values):
    strict, loose = mean_interval(values, 0.001), mean_interval(values, 0.05)
    assert strict[0] <= loose[0] <= loose[1] <= strict[1]
