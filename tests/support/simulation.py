"""A stand-in for the machine, so that verdict and search logic meet thousands of histories."""

import math
import random

from perfkit.tracker.measuring.alternation import Pair
from perfkit.tracker.measuring.pair_source import PairSource
from perfkit.tracker.measuring.side import Unmeasurable
from perfkit.tracker.measuring.suite import Benchmark
from perfkit.tracker.settings import Declaration


def benchmark(name="time_work", **declared):
    return Benchmark(name, name, True, "seconds", 60, None, 60, Declaration(**declared))


class SimulatedLine(PairSource):
    """Commits "0", "1", … with given values. A string in place of a value is a failing stage."""

    def __init__(self, values, noise=0.0, seed=0, wild=0.0):
        self.values = values
        self.noise = noise
        self.wild = wild
        self.rng = random.Random(seed)
        self.asked = []

    def pair(self, before, after, benchmark):
        self.asked.append(after)
        for commit in (before, after):
            if isinstance(self.values[int(commit)], str):
                raise Unmeasurable(commit, self.values[int(commit)], "timed out")
        spread = self.noise * (8 if self.rng.random() < self.wild else 1)
        luck = math.exp(self.rng.gauss(0, spread))
        return Pair(self.values[int(before)], self.values[int(after)] * luck)

    def parents(self, commit):
        return [str(int(commit) - 1)] if int(commit) else []

    def first_parents(self, tip, *, after):
        return [str(index) for index in range(int(after) + 1, int(tip) + 1)]


class PairBudget:
    """A deadline counted in measurements."""

    def __init__(self, line, pairs):
        self.line = line
        self.pairs = pairs

    @property
    def passed(self):
        return len(self.line.asked) >= self.pairs
