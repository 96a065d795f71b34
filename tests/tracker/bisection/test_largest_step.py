import random
from collections import Counter

import pytest

from perfkit.tracker.bisection.journal import Journal
from perfkit.tracker.bisection.largest_step import by_size, further_steps, largest_step
from perfkit.tracker.bisection.locate import Search
from perfkit.tracker.builds.revision import Revision
from perfkit.tracker.verdicts.trial import start_trials
from tests.support.simulation import (
    FIRST,
    PairBudget,
    SimulatedLine,
    benchmark,
    culprit,
    levels,
    search,
)


def test_the_right_commit_is_named_under_noise_and_wild_measurements():
    tally = Counter()
    for seed in range(128):
        guilty = 1 + seed % 32
        named = culprit(search(SimulatedLine(levels({guilty: 1.1}), 0.04, seed, wild=0.03)))
        tally["right" if named == guilty else "none" if named is None else "wrong"] += 1
    assert tally["wrong"] == 0
    assert tally["right"] >= 124


def test_a_step_smaller_than_the_noise_is_found_though_the_ends_overstate_it():
    named = Counter()
    for seed in range(32):
        line = SimulatedLine(levels({1 + seed: 1.02}), 0.03, seed)
        found = culprit(search(line, pairs=330, threshold=0.01))
        named[found and found == 1 + seed] += 1
    assert named[False] == 0
    assert named[True] >= 29


def test_frequent_unlucky_processes_do_not_draw_out_a_search():
    pairs = []
    for seed in range(30):
        line = SimulatedLine(levels({2 + seed: 1.02}), 0.013, seed, wild=0.3)
        assert culprit(search(line, threshold=0.01)) == 2 + seed
        pairs.append(len(line.asked))
    assert sum(pairs) / len(pairs) < 200


@pytest.mark.parametrize(
    ("steps", "largest"),
    [
        ({5: 1.3, 15: 1.25, 25: 1.45}, {25}),
        ({3: 1.5, 16: 1.2, 17: 1.2, 30: 1.2}, {3}),
        ({8: 1.2, 24: 1.2}, {8, 24}),
        ({4: 1.1, 10: 0.7, 20: 1.6}, {20}),
        ({9: 0.5}, {9}),
    ],
)
@pytest.mark.parametrize("exact", [False, True])
def test_the_largest_of_several_steps_is_named(steps, largest, exact):
    for seed in range(5):
        line = SimulatedLine(levels(steps), 0 if exact else 0.02, seed)
        assert culprit(search(line, exact=exact)) in largest


@pytest.mark.parametrize("creeping", [range(33), range(20, 32), range(1, 33, 3)])
def test_slow_creep_blames_nobody(creeping):
    step = search(SimulatedLine(levels(dict.fromkeys(creeping, 1.006)), 0.01), pairs=500)
    assert culprit(step) is None
    assert "builds up slowly" in step.note


def all_steps(line, pairs):
    context = Search(line, line.lineage, PairBudget(line, pairs))
    [ends] = start_trials(FIRST, Revision(str(len(line.values) - 1)), [benchmark()])
    largest_step(context, context.settle(ends, lambda: ends.differs))
    list(further_steps(context, ends))
    return [culprit(each) for each in by_size(context.steps, ends)]


@pytest.mark.parametrize("seed", range(4))
def test_several_steps_are_listed_largest_first_as_far_as_the_budget_goes(seed):
    values = levels({7: 1.15, 20: 1.6, 41: 1.09, 55: 1.25}, 65)
    assert all_steps(SimulatedLine(values, 0.01, seed), 600)[:3] == [20, 55, 7]
    assert set(all_steps(SimulatedLine(values, 0.01, seed), 40)) < {7, 20, 41, 55}


@pytest.mark.parametrize(
    "others", [{}, {at: 1.06 if at % 80 else 0.95 for at in range(20, 512, 30)}]
)
def test_a_large_step_takes_about_as_many_probes_as_halving(others):
    probes = []
    for seed in range(10):
        guilty = 3 + 51 * seed
        line = SimulatedLine(levels(others | {guilty: 8}, 513), 0.04, seed)
        assert culprit(search(line)) == guilty
        probes.append(len(set(line.asked)) - 1)
    assert sum(probes) / len(probes) <= 9 + 1.5


def test_broken_commits_are_stepped_round():
    values = levels({25: 1.2})
    values[10:22] = ["build"] * 12
    line = SimulatedLine(values, 0.01)
    assert culprit(search(line)) == 25
    assert len({commit for commit in line.asked if 10 <= int(commit) < 22}) <= 3


def test_a_culprit_among_broken_commits_gives_the_candidates():
    values = levels({12: 1.2})
    values[11:14] = ["build", "run", "skip"]
    assert list(map(str, search(SimulatedLine(values, 0.01)).candidates)) == [
        "11",
        "12",
        "13",
        "14",
    ]


def test_the_first_of_twelve_hanging_commits_is_named_without_trying_them_all():
    line = SimulatedLine([1.0] * 21 + ["run"] * 12, 0.01)
    step = search(line)
    assert (culprit(step), step.confirmation.broke) == (21, True)
    assert sum(int(commit) >= 21 for commit in line.asked) <= 6


def test_a_counter_that_leaves_zero_is_found():
    assert culprit(search(SimulatedLine([0] * 7 + [4] * 9), exact=True)) == 7


def test_an_interrupted_search_goes_on_where_it_stopped(tmp_path):
    whole = SimulatedLine(levels({13: 1.1}), 0.02)
    search(whole)
    line = SimulatedLine(levels({13: 1.1}), 0.02)
    stopped = search(line, pairs=12, executor=Journal(line, tmp_path / "journal"))
    assert culprit(stopped) is None
    assert "13" in map(str, stopped.candidates)
    assert culprit(search(line, executor=Journal(line, tmp_path / "journal"))) == 13
    assert line.asked == whole.asked


class SharedLine(SimulatedLine):
    """Runs several tasks at once, and counts how often it is waited for."""

    def __init__(self, capacity, *arguments):
        super().__init__(*arguments)
        self.capacity, self.waits, self.running = capacity, 0, []

    def submit(self, task):
        future = super().submit(task)
        self.running.append(future)
        result = future.result

        def wait():
            if future in self.running:
                self.waits, self.running = self.waits + 1, []
            return result()

        future.result = wait
        return future


@pytest.mark.parametrize(("noise", "most"), [(0, 0.6), (0.02, 0.85)])
def test_more_capacity_names_the_same_commit_with_fewer_waits(noise, most):
    waits = Counter()
    for capacity in (1, 7):
        for guilty in range(3, 257, 23):
            line = SharedLine(capacity, levels({guilty: 1.2}, 257), noise, guilty)
            assert culprit(search(line, exact=not noise)) == guilty
            waits[capacity] += line.waits
    assert waits[7] < most * waits[1]


@pytest.mark.parametrize("capacity", [2, 3, 100])
@pytest.mark.parametrize("noise", [0, 0.02])
def test_probes_that_contradict_each_other_still_lead_to_a_real_step(capacity, noise):
    values = levels({4: 1.3, 10: 0.7, 20: 1.6})
    values[14:17] = ["build"] * 3
    assert culprit(search(SharedLine(capacity, values, noise), exact=not noise)) in (4, 20)


@pytest.mark.parametrize("exact", [False, True])
def test_whichever_commits_are_broken_the_guilty_one_is_a_candidate(exact):
    for seed in range(150):
        rng = random.Random(seed)
        length = rng.randint(2, 7)
        guilty = rng.randint(1, length - 1)
        values = levels({guilty: 1.5}, length)
        values[1:-1] = [rng.choice([value, "build", "run"]) for value in values[1:-1]]
        step = search(SimulatedLine(values, 0 if exact else 0.01, seed), exact=exact)
        assert str(guilty) in [each.commit for each in step.candidates], values


def test_a_step_amid_creep_is_found_though_the_middle_commit_is_broken():
    values = levels(dict.fromkeys(range(33), 1.01) | {30: 1.08})
    values[16] = "build"
    assert culprit(search(SimulatedLine(values, 0.005), pairs=2000)) == 30
