from collections import Counter

import pytest

from perfkit.tracker.measuring.tasks import Pair
from perfkit.tracker.verdicts.trial import Trial, start_trials
from tests.support.simulation import FIRST, SECOND, SimulatedLine, benchmark


def settled(trial, line, most=100):
    while not trial.is_settled and len(trial.pairs) < most:
        trial.add(line.submit(trial.task))
    return trial


def outcomes(ratio, noise, most=100):
    lines = (SimulatedLine([1, ratio], noise, seed, wild=0.03) for seed in range(200))
    return Counter(
        settled(Trial(FIRST, SECOND, benchmark(), 0.03), each, most).verdict for each in lines
    )


def test_identical_code_under_heavy_noise_is_no_regression():
    assert outcomes(1.0, 0.10, most=40)["regression"] <= 2


def test_identical_code_under_light_noise_is_the_same():
    assert outcomes(1.0, 0.02)["same"] >= 195


def test_a_real_step_under_heavy_noise_is_caught():
    assert outcomes(1.1, 0.05)["regression"] >= 190


def test_a_doubled_median_with_wide_overlap_is_never_the_same():
    tally = outcomes(2.0, 1.0, most=12)
    assert tally["same"] == 0
    assert tally["inconclusive"] + tally["regression"] >= 195


def test_a_slowdown_in_few_processes_is_never_the_same():
    trial = Trial(FIRST, SECOND, benchmark(), patience=10)
    trial.pairs = [Pair(1, after) for after in [0.999, 1, 1.001] * 6 + [1.2] * 2]
    assert trial.verdict == "inconclusive"


def test_many_benchmarks_at_the_threshold_raise_few_false_regressions_in_all():
    def any_regression(seed):
        line = SimulatedLine([1, 1.03], 0.05, seed)
        trials = start_trials(FIRST, SECOND, [benchmark(str(index)) for index in range(40)])
        return any(settled(trial, line, most=10).verdict == "regression" for trial in trials)

    assert sum(map(any_regression, range(30))) <= 2


@pytest.mark.parametrize(
    ("declared", "pair", "verdict"),
    [
        ({}, (0, 0), "same"),
        ({}, (0, 1), "regression"),
        ({}, (-2, -1), "regression"),
        ({}, (1000, 1001), "regression"),
        ({"tolerance": 0.1}, (100, 109), "same"),
        ({"better": "higher"}, (100, 70), "regression"),
        ({"better": "higher"}, (70, 100), "improvement"),
        ({"better": "neither"}, (100, 70), "regression"),
    ],
)
def test_an_exact_counter_needs_one_run(declared, pair, verdict):
    trial = Trial(FIRST, SECOND, benchmark(exact=True, **declared), 0.03, pairs=[Pair(*pair)])
    assert trial.verdict == verdict


def test_an_exact_ratio_is_not_rounded():
    result = Trial(FIRST, SECOND, benchmark(exact=True), pairs=[Pair(1, 5)]).comparison()
    assert (result.ratio, result.interval) == (5, (5, 5))
