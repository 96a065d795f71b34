from types import SimpleNamespace

import pytest

from perfkit.tracker.builds.revision import Revision
from perfkit.tracker.measuring.executor import finished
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
