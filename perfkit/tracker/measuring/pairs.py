"""One pair: a benchmark in two fresh processes, timed in random alternation."""

import itertools
import math
import os
import random
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from perfkit.stats.alternation import alternate
from perfkit.tracker.builds.revision import Unmeasurable
from perfkit.tracker.in_benchmark.perfkit_worker.printed_value import describe_scales
from perfkit.tracker.measuring.harness import Harness, Launch, Sample, Sampler
from perfkit.tracker.measuring.suite import Benchmark
from perfkit.tracker.measuring.tasks import Pair

R = TypeVar("R")
# Sampling ends once the pair's ratio is known this well, since a process's luck is larger.
_PRECISE_ENOUGH = 0.01
# After as long as starting took, this will do. The median of a few wild rounds is wild too.
_ROUGH = 0.025
# Fewer rounds often look steady by luck, and the median of more is not wild, however rough.
_MIN_ROUNDS, _AMPLE_ROUNDS = 12, 30
_MAX_TURNS_A_ROUND = 3
# A brief pair and a long one sample for at least the first of these times, and slow calls stop at
# the second. Waits do not count. A slow start earns as much time again, up to a limit.
_BRIEF_SECONDS, _LONG_SECONDS = (0.08, 0.5), (0.5, 2.0)
_MAX_START_SECONDS = 10.0
_MAX_STALL_SECONDS = 10.0
# Where the total and the typical round differ by more than this, some calls stall.
_UNEVEN = 0.04
# Stalls that fall this far to one side, in standard deviations, are likely its own, and surely.
# It takes three stalls to reach the first, and seven for the second.
_LIKELY_OWN, _SURELY_OWN = 1.6, 2.5
_GROUP_ROUNDS = 21
_TURNS_ALONE = 64
# A benchmark whose other threads ran for more of the time than this may be its own competitor.
MAX_OTHER_THREADS = 0.02
_SHORTEST_TIME = 1e-12


class Side(NamedTuple):
    harness: Harness
    benchmark: Benchmark
    launch: Launch


def measure_pair(sides: Sequence[Side], core: int | None, *, is_brief: bool) -> tuple[Pair, bool]:
    """Measure a benchmark before and after, and tell whether a brief pair will do next time.

    A long pair can see a stall that comes seldom, or a cost that begins only after some calls.
    """
    with prepared(sides):
        started = time.monotonic()
        samplers, replies = _start(sides)
        if not sides[0].benchmark.is_timed:
            before, after = _values(sides, [reply["result"] for reply in replies])
            return Pair(before, after), True
        starting = min(time.monotonic() - started, _MAX_START_SECONDS)
        # The faster side would choose more calls than the slower has time for.
        slower = min(replies, key=lambda reply: (reply["number"], reply["turns"]))
        turns = alternate([partial(each.sample, slower["number"], core) for each in samplers])
        size, most = min(slower["turns"], _MAX_TURNS_A_ROUND), most_rounds(replies)
        rounds, brief = _take_rounds(turns, size, most, starting, is_brief)
        for sampler in samplers:
            sampler.finish()
    pair, early = cost(rounds), cost(rounds[:brief])
    drift = math.log(pair.after / pair.before) - math.log(early.after / early.before)
    return pair, max(abs(drift), abs(_unevenness(_log_times(rounds)))) <= _UNEVEN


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
        end = time.monotonic() + _LONG_SECONDS[1] / 2
        for turn in range(int(min(most_rounds([reply]), _TURNS_ALONE))):
            if turn < 2 or time.monotonic() < end:
                sampler.sample(reply["number"], None)
        sampler.finish()


def most_rounds(replies: Sequence[dict[str, Any]]) -> float:
    """Give the number of samples that every side allows a process, which may be infinite."""
    return min(1 if reply["once"] else reply["most"] or math.inf for reply in replies)


def cost(rounds: Sequence[Sequence[Sample]]) -> Pair:
    """Give each side's cost a call: its mean where calls stall, and else its typical round.

    The median ratio within a round is far steadier, but blind to a call that is seldom and slow.
    """
    logs = _log_times(rounds)
    if _has_own_stalls(logs):
        before, after = np.exp(logs).mean(axis=0).tolist()
        return Pair(before, after)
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
            side.harness.close(only_busy=True)  # One's failure leaves the other in its job.
        raise


def all_ready(waits: Sequence[Callable[[], R]]) -> list[R]:
    """Where one side skips itself the other mostly does, and its worker can then be kept."""
    replies = []
    for index, wait in enumerate(waits):
        try:
            replies.append(wait())
        except Unmeasurable as error:
            for other in waits[index + 1 :] if error.stage == "skip" else ():
                with suppress(Unmeasurable):
                    other()
            raise
    return replies


def _start(sides: Sequence[Side]) -> tuple[list[Sampler], list[dict[str, Any]]]:
    is_alone = not sides[0].benchmark.can_run_beside

    def start(side: Side) -> tuple[Sampler, dict[str, Any] | None]:
        sampler = side.harness.sampler(side.benchmark, side.launch)
        return sampler, sampler.ready() if is_alone else None

    started = next(alternate([partial(start, side) for side in sides]))
    return [each for each, _ in started], all_ready(
        [reply.copy if reply else each.ready for each, reply in started]
    )


def _take_rounds(
    turns: Iterator[Sequence[Sample]], size: int, most: float, starting: float, is_brief: bool
) -> tuple[list[list[Sample]], int | None]:
    """Take rounds of `size` turns. Also tell after how many a brief pair would have ended."""
    started, shortest, rounds, brief = time.monotonic(), math.inf, list[list[Sample]](), None
    while len(rounds) < most:
        began = time.monotonic()
        rounds.append([Sample(*at) for at in np.mean(list(itertools.islice(turns, size)), 0)])
        shortest = min(shortest, time.monotonic() - began)
        if len(rounds) > _MIN_ROUNDS and len(rounds) % (_MIN_ROUNDS // 2):
            continue
        is_enough = partial(
            _is_enough, rounds, time.monotonic() - started, shortest * len(rounds), starting
        )
        if not brief and is_enough(is_brief=True):
            brief = len(rounds)
        if brief and (is_brief or is_enough(is_brief=False)):
            break
    return rounds, brief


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


def _is_enough(
    rounds: Sequence[Sequence[Sample]], taken: float, own: float, starting: float, is_brief: bool
) -> bool:
    """Of the seconds `taken`, the rounds would have needed `own` on a quiet machine."""
    least, most = _BRIEF_SECONDS if is_brief else _LONG_SECONDS
    is_over = taken >= max(_LONG_SECONDS[1], starting)
    is_late = is_over or own >= max(most, starting)
    if len(rounds) < _MIN_ROUNDS:
        return is_late
    logs = _log_times(rounds)
    # With more rounds, the machine's stalls even out and a side's own become plain.
    if not is_brief and abs(_unevenness(logs)) > _UNEVEN and _one_sidedness(logs) < _SURELY_OWN:
        return own >= most or taken >= _MAX_STALL_SECONDS
    if own < least:
        return is_late
    # For normal noise, a median's standard error is 1.86 median deviations over √n.
    error = 1.86 * _spread(logs) / math.sqrt(len(rounds))
    is_rough_enough = taken >= starting and (error < _ROUGH or len(rounds) >= _AMPLE_ROUNDS)
    return is_late or error < _PRECISE_ENOUGH or is_rough_enough


def _unevenness(logs: NDArray[np.float64]) -> float:
    """How far the ratio of the totals lies from that of the typical round."""
    before, after = np.log(np.exp(logs).sum(axis=0))
    return float(after - before - np.median(np.diff(logs)))


def _one_sidedness(logs: NDArray[np.float64]) -> float:
    """The order of turns is random, so a machine's stall is as likely to fall on either side."""
    excess = np.exp(logs[:, 1]) - np.exp(logs[:, 0] + np.median(np.diff(logs)))
    return float(abs(excess.sum()) / max(math.sqrt(excess @ excess), _SHORTEST_TIME))


def _has_own_stalls(logs: NDArray[np.float64]) -> bool:
    return abs(_unevenness(logs)) > _UNEVEN and _one_sidedness(logs) > _LIKELY_OWN


def _log_times(rounds: Sequence[Sequence[Sample]]) -> NDArray[np.float64]:
    """Give the logarithms by round and side, less the waits for a core if that steadies them.

    It does not for a benchmark that runs until a deadline, which waiting does not delay.
    """
    seconds, waited, other_threads = np.moveaxis(np.array(rounds), 2, 0)
    readings = [seconds]
    if other_threads.sum() <= MAX_OTHER_THREADS * seconds.sum():
        readings.insert(0, seconds - waited)
    logs: list[NDArray[np.float64]] = [np.log(each.clip(_SHORTEST_TIME)) for each in readings]
    return min(logs, key=_spread)


def _spread(logs: NDArray[np.float64]) -> float:
    changes = np.diff(logs)
    return float(np.median(np.abs(changes - np.median(changes))))
