"""Times several programs in random alternation, so that the machine's moods hit them alike."""

import math
import random
import time
from collections.abc import Callable, Sequence

FEWEST_ROUNDS, MOST_ROUNDS = 7, 101
SHORTEST_SAMPLE = 0.002


def interleaved_seconds(
    calls: Sequence[Callable[[], object]], seconds_each: float = 1.0
) -> list[list[float]]:
    """For each callable, its seconds per call in each round. The rounds are fixed in advance."""
    estimates = []
    for call in calls:
        call()  # The first call builds oneDNN's primitives.
        estimates.append(_seconds_per_call(call, 1))
    number = math.ceil(SHORTEST_SAMPLE / max(min(estimates), 1e-7))
    affordable = int(seconds_each * len(calls) / max(number * sum(estimates), 1e-7))
    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(min(max(affordable, FEWEST_ROUNDS), MOST_ROUNDS)):
        for index in random.sample(range(len(calls)), len(calls)):
            samples[index].append(_seconds_per_call(calls[index], number))
    return samples


def _seconds_per_call(call: Callable[[], object], number: int) -> float:
    start = time.perf_counter()
    for _ in range(number):
        call()
    return (time.perf_counter() - start) / number
