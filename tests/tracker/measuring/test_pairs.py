import pytest

from perfkit.tracker.measuring.harness import Sample
from perfkit.tracker.measuring.pairs import typical

WAITS = [(0, 3), (4, 0), (0, 6), (1, 5), (0, 2), (3, 7), (0, 0)]


def ratio(rounds):
    before, after = typical(rounds)
    return after / before


def test_time_lost_to_other_processes_is_taken_out():
    rounds = [(Sample(5 + a, a, 0), Sample(5.5 + b, b, 0)) for a, b in WAITS]
    assert ratio(rounds) == pytest.approx(1.1)


def test_waiting_for_the_benchmarks_own_threads_counts():
    rounds = [(Sample(5, 0, 0), Sample(10, 5, 5))] * 5
    assert ratio(rounds) == pytest.approx(2)


def test_a_benchmark_that_runs_until_a_deadline_keeps_its_wall_time():
    rounds = [(Sample(10, a, 0), Sample(11, b, 0)) for a, b in WAITS]
    assert ratio(rounds) == pytest.approx(1.1)
