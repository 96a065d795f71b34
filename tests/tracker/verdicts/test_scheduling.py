from types import SimpleNamespace

import pytest

from perfkit.tracker.builds.revision import Revision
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
