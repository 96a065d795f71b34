import itertools
import math
import subprocess
import sys
from types import SimpleNamespace

import pytest

from perfkit.tracker import in_benchmark
from perfkit.tracker.measuring.harness import Sample
from perfkit.tracker.measuring.pairs import _sample, typical

WAITS = [(0, 3), (4, 0), (0, 6), (1, 5), (0, 2), (3, 7), (0, 0)]


def ratio(rounds):
    before, after, _ = typical(rounds)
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


def rounds_taken(times_after):
    def sampler(times):
        cycle = itertools.cycle(times)
        return SimpleNamespace(sample=lambda number, core: Sample(next(cycle), 0, 0))

    samplers = [sampler([1]), sampler(times_after)]
    return len(_sample(samplers, number=1, turns=1, seconds=0, most=math.inf))


def test_a_few_rounds_that_agree_by_luck_do_not_end_a_pair():
    rounds = rounds_taken([1.5, 1.5, 1.5, 0.7, 1.3] + [1] * 100)
    assert 10 <= rounds < 30


def test_a_pair_that_stays_rough_ends_after_thirty_rounds():
    assert rounds_taken([0.5, 1, 2]) == 30


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says how long a thread waited")
def test_a_sample_never_waited_longer_than_it_took():
    script = """if True:
        import os, subprocess, sys
        from perfkit_worker.clocks import WallClock
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        hog = subprocess.Popen([sys.executable, "-c", "while True: pass"])
        clock, excess = WallClock(), 0
        for _ in range(20_000):
            waited, started = clock.waited, clock()
            sum(range(500))
            taken = clock() - started
            excess = max(excess, clock.waited - waited - taken)
        hog.kill()
        print(clock.waited, excess)
    """
    output = subprocess.check_output([sys.executable, "-c", script], cwd=in_benchmark.__path__[0])
    waited, excess = map(float, output.split())
    assert waited > 0 and excess < 5e-4
