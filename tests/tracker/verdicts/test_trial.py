import math
from collections import Counter

import pytest

from perfkit.tracker.measuring.tasks import Pair
from perfkit.tracker.storage.records import Comparison, Rule
from perfkit.tracker.verdicts.judge import judge
from perfkit.tracker.verdicts.scheduling import (
    LEAST_PAIRS,
    MOST_PAIRS,
    PATIENCE,
    is_answered,
    run_trials,
)
from perfkit.tracker.verdicts.trial import start_trials
from tests.support.simulation import FIRST, SECOND, PairBudget, SimulatedLine, benchmark, trial_of


def settled(trial, line, most=100):
    while not trial.is_settled and len(trial.pairs) < most:
        trial.add(line.submit(trial.task))
    return trial


def outcomes(ratio, noise, most=100):
    lines = (SimulatedLine([1, ratio], noise, seed, wild=0.03) for seed in range(200))
    return Counter(settled(trial_of(), each, most).verdict for each in lines)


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
    trial = trial_of(patience=10)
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
    trial = trial_of([pair], exact=True, **declared)
    assert trial.verdict == verdict


def test_an_exact_ratio_is_not_rounded():
    result = trial_of([(1, 5)], exact=True).comparison()
    assert (result.ratio, result.interval) == (5, (5, 5))


def answered(ratio, noise, seed):
    line, trial = SimulatedLine([1, ratio], noise, seed), trial_of(patience=10)
    run_trials(line, [trial], PairBudget(line, 1000), is_done=is_answered)
    return trial.comparison()


def test_a_real_change_under_the_threshold_is_no_regression_however_long_it_is_measured():
    results = [answered(1.025, 0.037, seed) for seed in range(100)]
    assert sum(each.verdict == "regression" for each in results) <= 2
    assert any(each.near_threshold for each in results)


def test_only_what_looks_moved_gets_more_than_the_usual_pairs():
    assert answered(1.0, 0.08, 1).pairs <= MOST_PAIRS < answered(1.06, 0.08, 1).pairs


def test_an_improvement_needs_its_whole_interval_past_the_threshold():
    pairs = [Pair(1, 0.965 * luck) for luck in (0.978, 1.022) * 5]
    judged = judge(pairs, Rule(claims=20, patience=10))
    assert (judged.verdict, judged.bounds[1] < 0, judged.change < -0.03) == ("same", True, True)


def test_a_result_keeps_its_rule_and_can_be_judged_again():
    stored = Comparison.model_validate_json(answered(1.1, 0.02, 0).model_dump_json())
    pairs = list(map(Pair, stored.before, stored.after))
    assert (stored.rule.threshold, judge(pairs, stored.rule).verdict) == (0.03, stored.verdict)
    with pytest.raises(ValueError, match="frozen"):
        stored.rule.threshold = 0.5


@pytest.mark.parametrize(
    ("after", "verdict"), [(1, "inconclusive"), (0.5, "inconclusive"), (2, "regression")]
)
def test_pairs_with_a_doubt_can_accuse_and_never_clear(after, verdict):
    trial = trial_of([(1, after, "x.c was not compiled")], exact=True)
    assert (trial.verdict, trial.is_settled, trial.worst_ratio) == (verdict, True, None)
    assert trial.comparison().note == "x.c was not compiled"


def gate(line, benchmarks=1, **declared):
    suite = [benchmark(str(index), **declared) for index in range(benchmarks)]
    trials = start_trials(FIRST, SECOND, suite, patience=PATIENCE, least_pairs=LEAST_PAIRS)
    run_trials(line, trials, PairBudget(line, 60 * benchmarks))
    return [each.verdict for each in trials]


def test_a_change_that_slows_one_process_in_five_seldom_passes():
    class SometimesSlow(SimulatedLine):
        def pair(self, *revisions):
            pair = super().pair(*revisions)
            return pair._replace(after=pair.after * (5 if self.rng.random() < 0.2 else 1))

    passed = sum(gate(SometimesSlow([1, 1], 0.002, seed)) == ["same"] for seed in range(200))
    assert 0 < passed < 20


def test_a_builds_lasting_bias_is_no_regression_once_it_is_allowed_for():
    def false_alarms(bias):
        lines = (SimulatedLine([1, 1], 0.005, seed, luck=0.02) for seed in range(200))
        return sum(gate(line, bias=bias) == ["regression"] for line in lines)

    assert false_alarms(0) > 20
    assert false_alarms(0.02 * math.sqrt(2)) <= 1
