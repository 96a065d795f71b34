"""Times several programs in random alternation, so that a machine's drift affects all alike."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice

from perfkit.stats.alternation import alternate

FEWEST_ROUNDS, MOST_ROUNDS = 7, 101
SHORTEST_SAMPLE = 0.002


def interleaved_seconds(
    calls: Sequence[Callable[[], object]], seconds_each: float = 1.0
) -> list[list[float]]:
    """Return each callable's seconds per call in each round. The rounds are fixed in advance."""
    estimates = []
    for call in calls:
        call()  # The first call builds oneDNN's primitives.
        estimates.append(_seconds_per_call(call, 1))
    number = math.ceil(SHORTEST_SAMPLE / max(min(estimates), 1e-7))
    affordable = int(seconds_each * len(calls) / max(number * sum(estimates), 1e-7))
    samplers = [partial(_seconds_per_call, call, number) for call in calls]
    rounds = islice(alternate(samplers), min(max(affordable, FEWEST_ROUNDS), MOST_ROUNDS))
    return [list(samples) for samples in zip(*rounds, strict=True)]


def _seconds_per_call(call: Callable[[], object], number: int) -> float:
    start = time.perf_counter()
    for _ in range(number):
        call()
    return (time.perf_counter() - start) / number
