"""Times several programs in random alternation, so that a machine's drift affects all alike."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice, pairwise

from perfkit.shipped.arrays import Arrays
from perfkit.stats.alternation import alternate

FEWEST_ROUNDS, MOST_ROUNDS = 7, 101
SHORTEST_SAMPLE = 0.002
CALLS_FOR_P99 = 100


def interleaved_seconds(
    calls: Sequence[Callable[[], object]], seconds_each: float = 1.0
) -> list[list[float]]:
    """Return each callable's seconds per call in each round."""
    return [list(map(statistics.fmean, each)) for each in interleaved_calls(calls, seconds_each)]


def interleaved_calls(
    calls: Sequence[Callable[[], object]], seconds_each: float = 1.0, fewest_calls: int = 0
) -> list[list[list[float]]]:
    """Return the seconds of each call, by callable and round. The rounds are fixed in advance."""
    estimates = []
    for call in calls:
        call()  # The first call builds oneDNN's primitives.
        estimates.append(call_seconds(call, 1)[0])
    number = math.ceil(SHORTEST_SAMPLE / max(min(estimates), 1e-7))
    affordable = int(seconds_each * len(calls) / max(number * sum(estimates), 1e-7))
    samplers = [partial(call_seconds, call, number) for call in calls]
    count = max(min(affordable, MOST_ROUNDS), FEWEST_ROUNDS, math.ceil(fewest_calls / number))
    rounds = islice(alternate(samplers), count)
    return [list(samples) for samples in zip(*rounds, strict=True)]


def call_seconds(call: Callable[[], object], number: int) -> list[float]:
    moments = [time.perf_counter()]
    for _ in range(number):
        call()
        moments.append(time.perf_counter())
    return [end - start for start, end in pairwise(moments)]


def p99(seconds: Sequence[float]) -> float:
    """Return the time that 99 calls in 100 stay within. Of fewer calls, that is the slowest."""
    return sorted(seconds)[math.ceil(0.99 * len(seconds)) - 1]


def throughput(seconds: Sequence[float], inputs: Arrays) -> float:
    """Return the samples a second of calls that follow each other. The batch is the first axis."""
    largest = max(inputs.values(), key=lambda array: array.size, default=None)
    batch = len(largest) if largest is not None and largest.ndim > 1 else 1
    return batch / statistics.fmean(seconds)
