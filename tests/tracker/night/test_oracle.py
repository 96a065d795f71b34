"""Seeded histories whose true state is known. `tools/oracle_figures.py` plays a thousand."""

import pytest

from tests.support.oracle.memory import memory_tracker
from tests.support.oracle.play import play
from tests.support.oracle.real import real_tracker


def check(outcome):
    assert outcome.keeps_the_invariant, outcome.story
    assert outcome.is_exact, outcome.story
    assert not outcome.blames_the_innocent


@pytest.mark.parametrize("seed", range(10, 25))
def test_the_loop_leaves_the_standing_slowdowns_open_and_no_others(seed):
    check(play(seed, memory_tracker))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_so_does_the_whole_night(seed):
    check(play(seed, real_tracker))
