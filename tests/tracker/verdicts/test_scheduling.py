import math
from concurrent.futures import Future
from types import SimpleNamespace
from unittest import mock

import pytest

from perfkit.tracker.budget import Deadline
from perfkit.tracker.builds.revision import Revision
from perfkit.tracker.measuring import executor
from perfkit.tracker.measuring.executor import finished
from perfkit.tracker.measuring.suite import Benchmark
from perfkit.tracker.measuring.tasks import TraceBenchmark
from perfkit.tracker.verdicts import scheduling
from perfkit.tracker.verdicts.trial import start_trials
from tests.support.simulation import FIRST, SECOND, PairBudget, SimulatedLine, benchmark


@pytest.mark.parametrize("seed", range(5))
def test_an_edited_benchmark_that_looks_worse_is_settled_in_a_large_suite(monkeypatch, seed):
    line = SimulatedLine([1, 1, 1.12], 0.03, seed)
    monkeypatch.setattr(scheduling, "time", SimpleNamespace(monotonic=lambda: len(line.asked)))
    trials = start_trials(FIRST, SECOND, [benchmark(str(index)) for index in range(60)])
    edited = trials[-1]
    edited.after, edited.exposure = Revision("2"), "runs"
    scheduling.run_trials(line, trials, PairBudget(line, 3 * len(trials)))
    assert [trial for trial in trials if trial.verdict == "regression"] == [edited]
    assert min(len(trial.pairs) for trial in trials) >= 2


def test_edited_benchmarks_get_half_of_the_budget_until_they_are_settled(monkeypatch):
    line = SimulatedLine([1, 1], 0.005)
    monkeypatch.setattr(scheduling, "time", SimpleNamespace(monotonic=lambda: len(line.asked)))
    trials = start_trials(FIRST, SECOND, [benchmark(str(index)) for index in range(60)])
    for edited in trials[-3:]:
        edited.exposure = "runs"
    scheduling.run_trials(line, trials, PairBudget(line, 2 * len(trials)))
    assert [trial for trial in trials if trial.is_settled] == trials[-3:]
    assert all(trial.pairs for trial in trials)


@pytest.mark.parametrize("seed", range(5))
def test_a_noisy_regression_is_proven_before_a_large_suite_has_been_traced(monkeypatch, seed):
    class Traced(SimulatedLine):
        def submit(self, task):
            if not isinstance(task, TraceBenchmark):
                return super().submit(task)
            self.asked.append("trace")
            return finished(lambda: "runs" if int(task.benchmark) < 2 else "none")

    line = Traced([1, 1.27], 0.12, seed)
    monkeypatch.setattr(scheduling, "time", SimpleNamespace(monotonic=lambda: len(line.asked)))
    suite = [benchmark(str(index)) for index in range(500)]
    trials = start_trials(FIRST, SECOND, suite, exposure=None)
    scheduling.run_trials(line, trials, PairBudget(line, 50))
    assert "regression" in {each.verdict for each in trials}


def test_every_class_is_traced_early_and_a_set_up_is_never_left_halfway(monkeypatch):
    class Traced(SimulatedLine):
        now = 0

        def submit(self, task):
            self.asked.append(task.benchmark)
            self.now += 5 if task.benchmark.startswith("Slow") else 0.1
            return finished(lambda: "none")

    line = Traced([1, 1], 0.01)
    monkeypatch.setattr(scheduling, "time", SimpleNamespace(monotonic=lambda: line.now))
    suite = [
        Benchmark(f"{family}.{name}{size}", function=f"{family}.{name}", setup_key=family + size)
        for family in ("Slow", "Quick")
        for name in "ab"
        for size in "12"
    ]
    scheduling.run_trials(
        line, start_trials(FIRST, SECOND, suite, exposure=None), Deadline(math.inf)
    )
    assert " ".join(line.asked) == (
        "Slow.a1 Slow.b1 Quick.a1 Quick.b1 Quick.a2 Quick.b2 Slow.a2 Slow.b2"
    )


def test_the_last_open_trial_has_every_lane_and_no_pair_too_many():
    class Laned(SimulatedLine):
        lanes, at_once = 2, ()

        def submit(self, task):
            """A pair ends only once the scheduler waits for it."""
            future, outcome = Future(), super().submit(task)
            running.append((future, outcome))
            self.at_once += (len(running),)
            return future

    def end_one(futures, return_when):
        future, outcome = running.pop(0)
        future.set_result(outcome.result())
        return SimpleNamespace(done={future})

    line, running = Laned([1, 1], 0.001), []
    trials = start_trials(FIRST, SECOND, [benchmark("only")], least_pairs=14)
    with mock.patch.object(executor, "wait", end_one):
        scheduling.run_trials(line, trials, Deadline(math.inf))
    assert trials[0].verdict == "same"
    assert line.at_once == (1, 1, *[2] * 12)


def test_timing_starts_with_the_first_exposed_benchmark_and_the_rest_is_estimated(monkeypatch):
    class Traced(SimulatedLine):
        def submit(self, task):
            if not isinstance(task, TraceBenchmark):
                return super().submit(task)
            self.asked.append("trace")
            return finished(lambda: "runs" if task.benchmark == "3" else "none")

    line = Traced([1, 2], 0.01)
    monkeypatch.setattr(scheduling, "time", SimpleNamespace(monotonic=lambda: len(line.asked)))
    suite = [benchmark(str(index)) for index in range(100)]
    trials = start_trials(FIRST, SECOND, suite, exposure=None)
    scheduling.run_trials(line, trials, PairBudget(line, 60))
    assert line.asked[:5] == ["trace"] * 4 + [1]
    assert trials[3].verdict == "regression"
    untraced = [each for each in trials if each.comparison().basis == "unreached"]
    assert len(untraced) == 100 - line.asked.count("trace")
    assert scheduling.seconds_to_settle(trials) == pytest.approx(len(untraced), rel=0.15)
