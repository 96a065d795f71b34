"""The search and its confirmation, on simulated machines whose best placement is known."""

import itertools
import math

import numpy as np
import pytest

from perfkit.errors import PerfkitError
from perfkit.lab.study.tuning import search
from perfkit.lab.study.tuning.costs import ALL_FP32, ConversionCost, PlacementCosts
from perfkit.lab.study.tuning.planner import Planner
from perfkit.lab.study.tuning.selection import select_placement


class Chain:
    """Nodes in a row, of a second each in fp32. Their errors add as independent roundings do."""

    def __init__(self, savings, errors, conversion=0.05, hardness=(1.0,), floor=1e-7, seed=0):
        self.nodes = [f"n{index}" for index in range(len(savings))]
        self.everything = frozenset(self.nodes)
        self.savings = dict(zip(self.nodes, savings, strict=True))
        self.profiled_savings = self.savings
        self.node_errors = dict(zip(self.nodes, errors, strict=True))
        self.conversion, self.hardness, self.floor = conversion, hardness, floor
        self.rng = np.random.default_rng(seed)
        self.trials, self.timings, self.seconds_a_trial = [], [], 0.0

    def seconds(self, choice):
        in_bf16 = [False, *(node in choice for node in self.nodes), False]
        conversions = sum(a != b for a, b in itertools.pairwise(in_bf16))
        saved = sum(self.savings[node] for node in choice)
        return len(self.nodes) - saved + conversions * self.conversion

    def error(self, choice, sample=0):
        added = math.hypot(*(self.node_errors[node] for node in choice))
        return math.hypot(self.floor, added * self.hardness[sample])

    def best_seconds(self, budget=math.inf):
        sizes = range(len(self.nodes) + 1)
        choices = (c for size in sizes for c in itertools.combinations(self.nodes, size))
        return min(self.seconds(choice) for choice in choices if self.error(choice) <= budget)

    def costs(self):
        conversions = [
            ConversionCost(producer, frozenset([reader]), self.conversion, self.conversion)
            for producer, reader in itertools.pairwise([None, *self.nodes, None])
        ]
        return PlacementCosts(len(self.nodes), self.profiled_savings, conversions)

    def errors(self, choice, samples):
        self.trials.append((choice, list(samples)))
        return np.array([[self.error(choice, sample)] for sample in samples])

    def time_side_by_side(self, choices, sample):
        self.timings.append((list(choices), sample))
        return [list(self.seconds(c) * self.rng.lognormal(0, 0.01, 25)) for c in choices]

    def clock(self):
        return len(self.trials) * self.seconds_a_trial


def select(measurer, budget, bf16=None):
    bf16 = measurer.everything if bf16 is None else bf16
    return select_placement(measurer, len(measurer.hardness), budget, bf16)


def random_chain(seed):
    rng = np.random.default_rng(seed)
    savings, errors = rng.uniform(-0.2, 0.6, 10), rng.lognormal(-6, 1, 10)
    return Chain(savings, errors, conversion=rng.uniform(0, 0.3), seed=seed)


def test_without_a_budget_the_plan_is_the_fastest_of_all():
    for measurer in map(random_chain, range(20)):
        planner = Planner(measurer.costs())
        plan = planner.fastest()
        assert measurer.seconds(plan) == pytest.approx(measurer.best_seconds())
        assert planner.predicted_ratio(plan) == pytest.approx(measurer.seconds(plan) / 10, abs=1e-4)


def test_a_value_with_two_readers_pays_for_one_conversion():
    def plan(quantize):
        shared = ConversionCost(None, frozenset("ab"), quantize, 0.0)
        return Planner(PlacementCosts(1.0, {"a": 0.1, "b": 0.1}, [shared])).fastest()

    assert (plan(quantize=0.15), plan(quantize=0.25)) == ({"a", "b"}, ALL_FP32)


def test_each_output_has_its_own_allowance():
    planner = Planner(PlacementCosts(1.0, {"a": 0.1, "b": 0.2, "c": 0.3}, []))
    assert planner.fastest_within(np.array([[0.9, 0, 0], [0, 0.6, 0.6]])) == {"a", "c"}


def test_the_winner_meets_its_budget_and_is_near_the_best_that_does():
    excesses = []
    for seed in range(25):
        measurer = random_chain(seed)
        budget = measurer.error(measurer.everything) * (0.2, 0.4, 0.6, 0.8, 1.1)[seed % 5]
        chosen = select(measurer, budget).chosen
        assert (
            chosen.error == pytest.approx(measurer.error(chosen.choice)) and chosen.error <= budget
        )
        plain = [c for c in (ALL_FP32, measurer.everything) if measurer.error(c) <= budget]
        assert measurer.seconds(chosen.choice) <= min(map(measurer.seconds, plain))
        excesses.append(measurer.seconds(chosen.choice) / measurer.best_seconds(budget))
    assert np.mean(excesses) < 1.01 and max(excesses) < 1.05


@pytest.mark.parametrize("error", [0.5, math.inf])
def test_only_the_sensitive_node_stays_in_fp32(error):
    measurer = Chain([0.5] * 6, [1e-3, 1e-3, error, 1e-3, 1e-3, 1e-3])
    assert select(measurer, 0.01).chosen.choice == measurer.everything - {"n2"}


def test_fp32_wins_where_bf16_is_slower():
    measurer = Chain([-0.2] * 6, [1e-3] * 6)
    assert select(measurer, 1).chosen.choice == ALL_FP32


def test_a_gain_that_only_the_profile_shows_is_not_believed():
    for seed in range(8):
        measurer = Chain([0.0] * 6, [1e-3] * 6, conversion=0, seed=seed)
        measurer.profiled_savings = dict.fromkeys(measurer.nodes, 0.5)
        assert select(measurer, 2e-3).chosen.choice == ALL_FP32


def test_plain_bf16_wins_where_the_profile_overlooks_it():
    measurer = Chain([0.5] * 6, [1e-3] * 6)
    measurer.profiled_savings = measurer.savings | {"n0": -1.0, "n1": -1.0}
    assert select(measurer, 1).chosen.choice == measurer.everything


def test_a_lucky_first_race_is_overruled_and_its_time_is_not_reported():
    class Lucky(Chain):
        def time_side_by_side(self, choices, sample):
            seconds = super().time_side_by_side(choices, sample)
            luck = [0.5 if choice and len(self.timings) == 1 else 1 for choice in choices]
            return [list(np.multiply(*pair)) for pair in zip(seconds, luck, strict=True)]

    assert select(Lucky([-0.1] * 6, [1e-3] * 6), 1).chosen.choice == ALL_FP32
    chosen = select(Lucky([0.3] * 6, [1e-3] * 6, conversion=0), 1).chosen
    assert chosen.time.ratio == pytest.approx(0.7, abs=0.02)


def test_the_budget_holds_on_a_harder_input_that_was_held_out():
    measurer = Chain([0.5] * 12, [1e-3] * 12, hardness=(1.0, 0.9, 1.5))
    selection = select(measurer, 3.2e-3)
    assert list(selection.held_out) == [2]
    assert selection.chosen.choice
    assert selection.held_out_error == pytest.approx(measurer.error(selection.chosen.choice, 2))
    assert selection.held_out_error <= 3.2e-3
    assert [sample for _, sample in measurer.timings] == [0, 2]


def test_a_budget_that_fp32_misses_is_refused():
    with pytest.raises(PerfkitError, match=r"even fp32 has an error of 1.00e-03"):
        select(Chain([0.5], [0.1], floor=1e-3), 1e-4)


def test_a_slow_model_is_probed_in_groups_and_in_time():
    measurer = Chain([0.5] * 1000, [1e-3] * 1000)
    measurer.seconds_a_trial = 2.0
    squares = search.squared_errors(measurer, measurer.nodes, 0)
    assert measurer.clock() <= search.SENSITIVITY_SECONDS + 2 * measurer.seconds_a_trial
    assert np.concatenate([squares[node] for node in measurer.nodes]) == pytest.approx(1e-6)
