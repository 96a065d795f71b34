from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from perfkit.tracker.report.axis import linear_axis, log_axis, spread

values = st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1)


@given(values)
def test_any_finite_values_get_a_few_ticks_and_a_place_on_the_axis(values):
    for axis in (linear_axis(values), log_axis(values)):
        assert 2 <= len(axis.ticks) <= 6
        shares = axis.shares(sorted(values))
        assert shares == sorted(shares) and shares[0] >= 0 and shares[-1] <= 1


def test_ticks_are_round_and_enclose_the_values():
    assert linear_axis([7.7, 10.6]).ticks == [7, 8, 9, 10, 11]
    assert log_axis([3e-4, 0.02]).ticks == [1e-4, 1e-3, 1e-2, 1e-1]


def test_zero_is_not_drawn_at_a_power_of_ten():
    axis = log_axis([0, 0.002])
    assert (axis.powers, axis.share(0)) == (["0", "1e-03", "1e-02"], 0)


@given(st.lists(st.floats(0, 1), max_size=10))
def test_labels_keep_their_order_and_their_distance(wanted):
    places = sorted(zip(wanted, spread(wanted, 0.1), strict=True))
    assert all(0 <= place <= 1 for _, place in places)
    assert all(upper - lower > 0.0999 for (_, lower), (_, upper) in pairwise(places))
