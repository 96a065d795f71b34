"""One pair: a benchmark in two fresh processes, timed in random alternation."""

import itertools
import math
import os
import random
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfkit.stats.alternation import alternate
from perfkit.tracker.builds.revision import Unmeasurable
from perfkit.tracker.in_benchmark.perfkit_worker.printed_value import describe_scales
from perfkit.tracker.measuring.harness import Harness, Launch, Sample, Sampler
from perfkit.tracker.measuring.suite import Benchmark
from perfkit.tracker.measuring.tasks import Pair

# Sampling ends once the pair's ratio is known this well, since a process's luck is larger.
_PRECISE_ENOUGH = 0.005
# Fewer rounds often look steady by luck, and then give a wild ratio.
_LEAST_ROUNDS = 10
_ROUNDS_BETWEEN_LOOKS = 5
# After as long as starting took, within these bounds, this will do. A rougher pair would
# waste its samples, since the median of a few wild ones is wild too.
_ROUGH = 0.025
_SAMPLING_SECONDS = (0.2, 2.0)
# The median of this many is not wild, however rough, and further pairs settle a verdict sooner.
_AMPLE_ROUNDS = 30
_GROUP_ROUNDS = 21
_TURNS_ALONE = 64
# A benchmark whose other threads ran for more of the time than this may be its own competitor.
_MOST_OTHER_THREADS = 0.02
_SHORTEST_TIME = 1e-12


class Side(NamedTuple):
    harness: Harness
    benchmark: Benchmark
    launch: Launch


def measure_pair(sides: Sequence[Side]) -> Pair:
    """Measure a benchmark on the side before and the side after."""
    with prepared(sides):
        started = time.monotonic()
        samplers, replies = _start(sides)
        if not sides[0].benchmark.is_timed:
            before, after = _values(sides, [reply["result"] for reply in replies])
            return Pair(before, after)
        seconds = float(np.clip(time.monotonic() - started, *_SAMPLING_SECONDS))
        # The faster side would choose more calls than the slower has time for.
        slower = min(replies, key=lambda reply: (reply["number"], reply["turns"]))
        rounds = _sample(samplers, slower["number"], slower["turns"], seconds, most_rounds(replies))
        for sampler in samplers:
            sampler.finish()
        return typical(rounds)


def measure_group(harness: Harness, group: list[Benchmark], launch: Launch) -> list[list[float]]:
    """Time several benchmarks of one build in random alternation, in a fixed number of rounds."""
    with prepared([Side(harness, group[0], launch)]):
        sampler = harness.group_sampler(group, launch)
        numbers = [each["number"] * each["turns"] for each in sampler.ready()["members"]]
        members = [partial(sampler.sample, n, None, member=at) for at, n in enumerate(numbers)]
        rounds = list(itertools.islice(alternate(members), _GROUP_ROUNDS))
        sampler.finish()
    seconds: list[list[float]] = np.exp(_log_times(rounds)).tolist()
    return seconds


def run_alone(side: Side) -> None:
    """Run one side for at least as long as a pair would, to see whether it fails."""
    with prepared([side]):
        (sampler,), (reply,) = _start([side])
        if not side.benchmark.is_timed:
            _values([side], [reply["result"]])
            return
        end = time.monotonic() + _SAMPLING_SECONDS[1] / 2
        for turn in range(int(min(most_rounds([reply]), _TURNS_ALONE))):
            if turn < 2 or time.monotonic() < end:
                sampler.sample(reply["number"], None)
        sampler.finish()


def most_rounds(replies: Sequence[dict[str, Any]]) -> float:
    """Give the number of samples that every side allows a process, which may be infinite."""
    return min(1 if reply["once"] else reply["most"] or math.inf for reply in replies)


def typical(rounds: Sequence[Sequence[Sample]]) -> Pair:
    """Give the median time before, and that times the median ratio within a round."""
    logs = _log_times(rounds)
    before = np.median(logs[:, 0])
    return Pair(float(np.exp(before)), float(np.exp(before + np.median(np.diff(logs)))))


def shared_core() -> int | None:
    """Cores differ in speed from moment to moment, by far more than two samples on one core do."""
    return random.choice(sorted(os.sched_getaffinity(0))) if sys.platform == "linux" else None


@contextmanager
def prepared(sides: Sequence[Side]) -> Iterator[None]:
    try:
        for side in sides:
            side.harness.prepare(side.benchmark, side.launch)
        yield
    except BaseException:
        for side in sides:
            side.harness.close()  # One side's failure leaves the other in the middle of its job.
        raise


def _start(sides: Sequence[Side]) -> tuple[list[Sampler], list[dict[str, Any]]]:
    is_alone = not sides[0].benchmark.can_run_beside

    def start(side: Side) -> tuple[Sampler, dict[str, Any] | None]:
        sampler = side.harness.sampler(side.benchmark, side.launch)
        return sampler, sampler.ready() if is_alone else None

    started = next(alternate([partial(start, side) for side in sides]))
    return [each for each, _ in started], [reply or each.ready() for each, reply in started]


def _values(sides: Sequence[Side], results: list[Any]) -> list[float]:
    """asv reads NaN as a skip. It is a failure here if the side before had a value."""
    values: list[float] = [each[0] if isinstance(each, list) else each for each in results]
    if len(scales := sorted({each[1] for each in results if isinstance(each, list)})) > 1:
        raise Unmeasurable(sides[-1].harness.build.revision, "refused", describe_scales(*scales))
    for index, (side, value) in enumerate(zip(sides, values, strict=True)):
        if index == 0 and math.isnan(value):
            raise Unmeasurable(side.harness.build.revision, "skip", "skips itself, with NaN")
        if not math.isfinite(value):
            raise Unmeasurable(side.harness.build.revision, "run", f"gave {value}")
    return values


def _sample(
    samplers: Sequence[Sampler], number: int, turns: int, seconds: float, most: float
) -> list[list[Sample]]:
    """Take rounds of asv's samples, each made of several short turns."""
    core = shared_core()
    taking = alternate([partial(sampler.sample, number, core) for sampler in samplers])
    started, rounds = time.monotonic(), list[list[Sample]]()
    while True:
        rounds.append([Sample(*each) for each in np.mean(list(itertools.islice(taking, turns)), 0)])
        taken = time.monotonic() - started
        if len(rounds) >= most or taken >= _SAMPLING_SECONDS[1]:
            return rounds
        if taken >= seconds and len(rounds) >= _AMPLE_ROUNDS:
            return rounds
        enough = _ROUGH if taken >= seconds else _PRECISE_ENOUGH
        is_due = len(rounds) >= _LEAST_ROUNDS and len(rounds) % _ROUNDS_BETWEEN_LOOKS == 0
        if is_due and _standard_error(rounds) < enough:
            return rounds


def _standard_error(rounds: Sequence[Sequence[Sample]]) -> float:
    # For normal noise, a median's standard error is 1.86 median deviations over √n.
    return 1.86 * _spread(_log_times(rounds)) / math.sqrt(len(rounds))


def _log_times(rounds: Sequence[Sequence[Sample]]) -> NDArray[np.float64]:
    """Give the logarithms by round and side, less the waits for a core if that steadies them.

    It does not for a benchmark that runs until a deadline, which waiting does not delay.
    """
    seconds, waited, other_threads = np.moveaxis(np.array(rounds), 2, 0)
    readings = [seconds]
    if other_threads.sum() <= _MOST_OTHER_THREADS * seconds.sum():
        readings.insert(0, seconds - waited)
    logs: list[NDArray[np.float64]] = [np.log(each.clip(_SHORTEST_TIME)) for each in readings]
    return min(logs, key=_spread)


def _spread(logs: NDArray[np.float64]) -> float:
    changes = np.diff(logs)
    return float(np.median(np.abs(changes - np.median(changes))))
