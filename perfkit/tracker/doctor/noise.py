"""Measures the machine's noise by comparing a small workload with itself."""

import math
import random
import statistics
import sys
from dataclasses import dataclass

from perfkit.files import write_atomically
from perfkit.stats.sequential import mean_interval
from perfkit.tracker.budget import Deadline
from perfkit.tracker.measuring.alternation import Pair, measure_pair
from perfkit.tracker.measuring.side import Side
from perfkit.tracker.measuring.suite import expand
from perfkit.tracker.measuring.tether import tethered
from perfkit.tracker.settings import Settings
from perfkit.tracker.verdicts.trial import ALPHA, change_of

REFERENCE_PAIRS = 30
_LEAST_PAIRS = 4
_TIMEOUT = 60.0
_WORKLOAD = """
def time_workload():
    sorted(str(number * number) for number in range(20_000))
"""


@dataclass(frozen=True)
class Noise:
    unpaired: float
    """The relative spread of one timing from process to process, as a history shows it."""
    paired: float
    """The relative spread of the ratio within a pair of processes."""
    resolution: float
    """The smallest relative change that `REFERENCE_PAIRS` pairs tell from none."""
    pairs: int


def measure_noise(deadline: Deadline) -> Noise:
    pairs = _measure_pairs(deadline)
    paired = statistics.stdev(change_of(pair, relative=True) for pair in pairs)
    with_that_spread = [paired, -paired] * (REFERENCE_PAIRS // 2)
    return Noise(
        unpaired=statistics.stdev(math.log(pair.before) for pair in pairs),
        paired=paired,
        resolution=math.expm1(mean_interval(with_that_spread, ALPHA)[1]),
        pairs=len(pairs),
    )


def _measure_pairs(deadline: Deadline) -> list[Pair]:
    with tethered() as tether:
        suite = tether.scratch / "doctor_suite"
        write_atomically(suite / "__init__.py", _WORKLOAD)
        sides = [Side("", sys.executable, tether.variables, suite, tether) for _ in range(2)]
        (workload,) = expand(sides[0].ask("discover", _TIMEOUT), Settings(), _TIMEOUT).values()
        pairs: list[Pair] = []
        while len(pairs) < _LEAST_PAIRS or not deadline.passed:
            pairs.append(measure_pair([(side, workload) for side in sides], random.Random()))
        for side in sides:
            side.close()
    return pairs
