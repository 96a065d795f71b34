from perfkit.tracker.night.commits import next_commit, since_last_night

LINE = list("abcdefghijk")


def test_the_first_night_takes_the_newest_three():
    assert since_last_night(LINE, set(), set()) == list("ijk")
    assert since_last_night(LINE[:2], set(), set()) == list("ab")


def test_later_nights_take_what_is_new_or_left_over_but_no_older_gap():
    assert since_last_night(LINE, {"a", "h"}, {"f"}) == list("fijk")


def test_the_newest_goes_first_then_a_baseline_then_the_middle_of_the_widest_gap():
    assert next_commit(LINE, set(LINE), False, set()) == "k"
    assert next_commit(LINE, set(LINE[:-1]), False, set()) == "a"
    assert next_commit(LINE, set("bcdefhij"), True, set()) == "d"


def test_a_gap_that_holds_a_suspected_step_beats_a_wider_one():
    assert next_commit(LINE, set("bcdefhij"), True, set("ghij")) == "i"
