"""A stand-in for the machine, so that verdict and search logic meet thousands of histories."""

import math
import random

from perfkit.tracker.bisection.largest_step import largest_step
from perfkit.tracker.bisection.lineage import SequenceLineage
from perfkit.tracker.bisection.locate import Search
from perfkit.tracker.builds.revision import Revision, Unmeasurable
from perfkit.tracker.measuring.executor import finished
from perfkit.tracker.measuring.suite import Benchmark
from perfkit.tracker.measuring.tasks import Pair
from perfkit.tracker.settings import Declaration
from perfkit.tracker.verdicts.trial import start_trials

FIRST, SECOND = Revision("0"), Revision("1")


def benchmark(name="time_work", **declared):
    return Benchmark(name, Declaration(**declared))


def trial_of(pairs=(), patience=None, **declared):
    rule = {"patience": patience, "pairs": [Pair(*each) for each in pairs]}
    return start_trials(FIRST, SECOND, [benchmark(**declared)], **rule)[0]


class SimulatedLine:
    """An executor for commits "0", "1", … with given values. A string is a failing stage.

    Beyond independent `noise`, a share of the pairs may be `wild`, each build may have a lasting
    `luck`, and the noise may `persist` from pair to pair.
    """

    capacity = 1

    def __init__(self, values, noise=0.0, seed=0, wild=0.0, luck=0.0, persist=0.0):
        self.values = values
        self.noise = noise
        self.wild = wild
        self.persist = persist
        self.rng = random.Random(seed)
        self.luck = [self.rng.gauss(0, luck) if luck else 0.0 for _ in values]
        self.error = 0.0
        self.asked = []
        self.lineage = SequenceLineage({Revision(str(at)): str(at) for at in range(len(values))})

    def submit(self, task):
        return finished(lambda: self.pair(task.before, task.after))

    def pair(self, *revisions):
        before, after = (int(each.commit) for each in revisions)
        self.asked.append(after)
        for index, revision in zip((before, after), revisions, strict=True):
            if isinstance(self.values[index], str):
                raise Unmeasurable(revision, self.values[index], "timed out")
        spread = self.noise * (8 if self.rng.random() < self.wild else 1)
        fresh = math.sqrt(1 - self.persist**2) * self.rng.gauss(0, spread)
        self.error = self.persist * self.error + fresh
        factor = math.exp(self.error + self.luck[after] - self.luck[before])
        return Pair(self.values[before], self.values[after] * factor)


class PairBudget:
    """A deadline counted in measurements."""

    remaining = math.inf

    def __init__(self, line, pairs):
        self.line = line
        self.pairs = pairs

    @property
    def passed(self):
        return len(self.line.asked) >= self.pairs


def search(line, pairs=600, executor=None, threshold=0.03, **declared):
    """Bisect the whole line. Returns None if its ends are not shown to differ."""
    context = Search(executor or line, line.lineage, PairBudget(line, pairs))
    last = Revision(str(len(line.values) - 1))
    [ends] = start_trials(FIRST, last, [benchmark(**declared)], threshold)
    context.settle(ends, lambda: ends.differs)
    return largest_step(context, ends) if ends.differs else None


def culprit(step):
    is_found = step and step.confirmation and len(step.candidates) == 1
    return int(step.candidates[0].commit) if is_found else None


def levels(steps, length=33):
    values = [1.0]
    for index in range(1, length):
        values.append(values[-1] * steps.get(index, 1))
    return values


# Only the first two of these machines follow the search's model of noise.
MACHINES = {
    "quiet": {"noise": 0.005},
    "noisy": {"noise": 0.03},
    "wild pairs": {"noise": 0.03, "wild": 0.1},
    "persistent noise": {"noise": 0.03, "persist": 0.8},
    "builds biased by 1%": {"noise": 0.01, "luck": 0.01},
    "builds biased by 2%": {"noise": 0.02, "luck": 0.02},
    "builds biased by 4%": {"noise": 0.02, "luck": 0.04},
}


def named_culprits(machine, seeds):
    """Bisect random lines, a third of them without a step. Yield each confidence and its truth."""
    for seed in seeds:
        rng = random.Random(f"history {seed}")
        length, size = rng.choice([2, 5, 17, 33]), rng.choice([1, 1, 1.04, 1.07, 1.15, 1.5])
        guilty = rng.randint(1, length - 1)
        line = SimulatedLine(levels({guilty: size}, length), seed=seed, **MACHINES[machine])
        step = search(line, pairs=300)
        if (named := culprit(step)) is not None:
            yield step.confidence, named == guilty and size != 1
