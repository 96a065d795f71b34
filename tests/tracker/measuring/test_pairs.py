import itertools
import subprocess
import sys
from unittest import mock

import pytest

from perfkit.tracker import in_benchmark
from perfkit.tracker.in_benchmark.perfkit_worker import clocks
from perfkit.tracker.measuring.harness import Sample
from perfkit.tracker.measuring.pairs import _is_enough, cost

WAITS = [(0, 3), (4, 0), (0, 6), (1, 5), (0, 2), (3, 7), (0, 0)]


def ratio(rounds):
    before, after, _ = cost(rounds)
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


def sampled(before, after, is_brief=True):
    """Take rounds of these times, in milliseconds, for as long as a pair would."""
    rounds, taken = [], 0
    for times in zip(itertools.cycle(before), itertools.cycle(after)):
        rounds.append([Sample(each / 1000, 0, 0) for each in times])
        taken += sum(times) / 1000
        if _is_enough(rounds, taken, taken, 0.05, is_brief):
            break
    return rounds


def test_a_few_rounds_that_agree_by_luck_do_not_end_a_pair():
    assert ratio(sampled([30], [45, 45, 45, 21, 39] + [30] * 100, is_brief=False)) < 1.1


def test_a_pair_that_stays_rough_ends_after_thirty_rounds():
    assert len(sampled([3], [2.25, 3, 3.75])) == 30


def test_a_stall_in_every_so_many_calls_counts_in_full():
    stalling = [3] * 16 + [54]
    assert ratio(sampled([3], stalling, is_brief=False)) == pytest.approx(2, rel=0.1)
    assert ratio(sampled(stalling, [3], is_brief=False)) == pytest.approx(0.5, rel=0.1)


def test_a_loaded_machine_does_not_cut_short_the_look_at_a_stall():
    rounds = [
        [Sample(0.003, 0, 0), Sample(0.1 if at % 33 == 32 else 0.003, 0, 0)] for at in range(72)
    ]
    assert not _is_enough(rounds, taken=2.5, own=0.43, starting=0.05, is_brief=False)


def test_one_stall_of_the_machine_does_not_count():
    assert ratio(sampled([3], [3] * 5 + [20] + [3] * 1000)) == 1


def running_time(lost_at):
    """What the clock makes of a sample that ran for 2 s and waited for 3 s."""
    steps, machine = itertools.count(), {"now": 0.0, "waited": 0.0}

    def read(name):
        """The thread loses its core for a second before two of the clock's system calls."""
        lost = next(steps) in lost_at
        machine.update(now=machine["now"] + lost + 1e-6, waited=machine["waited"] + lost)
        return machine[name]

    clock = clocks.WallClock()
    with (
        mock.patch.object(clocks, "time", mock.Mock(perf_counter=lambda: read("now"))),
        mock.patch.object(
            clocks, "os", mock.Mock(pread=lambda *_: b"0 %d" % (read("waited") * 1e9))
        ),
    ):
        started = clock()
        machine.update(now=machine["now"] + 5, waited=machine["waited"] + 3)
        taken = clock() - started
    return taken - clock.waited


def test_a_core_lost_while_the_clock_is_read_is_no_wait_of_the_sample():
    for lost_at in itertools.combinations(range(12), 2):
        assert running_time(lost_at) == pytest.approx(2, abs=1e-3), lost_at


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says how long a thread waited")
def test_a_sample_never_waited_longer_than_it_took():
    script = """if True:
        import os, subprocess, sys
        from perfkit_worker.clocks import WallClock
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        # A child on the same core takes its turn, by a pipe, in the middle of each sample.
        echo = "import os\\nwhile os.read(0, 1): os.write(1, b'.'); sum(range(50_000))"
        pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        with subprocess.Popen([sys.executable, "-c", echo], **pipes) as other:
            clock, excess = WallClock(), -1
            for _ in range(200):
                waited, started = clock.waited, clock()
                other.stdin.write(b".")
                other.stdout.read(1)
                os.sched_yield()
                taken = clock() - started
                excess = max(excess, clock.waited - waited - taken)
        print(clock.waited, excess)
    """
    output = subprocess.check_output([sys.executable, "-c", script], cwd=in_benchmark.__path__[0])
    waited, excess = map(float, output.split())
    assert waited > 0 and excess < 5e-4
