"""One pair of fresh processes, timed in random alternation."""

import math
import os
import random
import sys
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from perfkit.tracker.measuring.samples import Sample, Samples
from perfkit.tracker.measuring.side import Side, Unmeasurable
from perfkit.tracker.measuring.suite import Benchmark

# Sampling ends once the pair's ratio is known this well, since a process's luck is larger,
_PRECISE_ENOUGH = 0.006
_LEAST_ROUNDS = 8
# or when it has taken twice as long as starting the processes did, within these bounds.
_SAMPLING_SECONDS = (0.5, 2.0)


class Pair(NamedTuple):
    before: float
    after: float


def measure_pair(sides: Sequence[tuple[Side, Benchmark]], rng: random.Random) -> Pair:
    """Measure a benchmark on the side before and the side after."""
    try:
        return _measure(sides, rng)
    except BaseException:
        # The other side is in mid-job.
        for side, _ in sides:
            side.close()
        raise


def _measure(sides: Sequence[tuple[Side, Benchmark]], rng: random.Random) -> Pair:
    for side, benchmark in sides:
        side.fill_cache(benchmark)
    started = time.monotonic()
    replies = _start(sides, rng)
    if not sides[0][1].is_timed:
        return Pair(replies[0]["result"], replies[1]["result"])
    seconds = float(np.clip(2 * (time.monotonic() - started), *_SAMPLING_SECONDS))
    once = replies[0]["once"] or replies[1]["once"]
    number = min(replies[0]["number"], replies[1]["number"])
    samples = _alternate(sides, number, 0.0 if once else seconds, rng)
    for side, benchmark in sides:
        side.send()
        side.finish(benchmark.timeout)
    return Pair(*samples.typical())


def _start(sides: Sequence[tuple[Side, Benchmark]], rng: random.Random) -> list[dict[str, Any]]:
    """Each side's first reply. If both fail, it is the failure before that is raised."""
    benchmark = sides[0][1]
    # A timed benchmark waits for its turn and a counter cannot be disturbed; others run alone.
    if benchmark.is_timed or benchmark.declaration.exact:
        for side, own in rng.sample(sides, 2):
            side.begin_measuring(own)
        return [_first_reply(*each) for each in sides]

    def run_alone(side: Side, own: Benchmark) -> dict[str, Any]:
        side.begin_measuring(own)
        return _first_reply(side, own)

    if rng.random() < 0.5:
        return [run_alone(*each) for each in sides]
    try:
        after = run_alone(*sides[1])
    except Unmeasurable:
        run_alone(*sides[0])
        raise
    return [run_alone(*sides[0]), after]


def _first_reply(side: Side, benchmark: Benchmark) -> dict[str, Any]:
    reply = _unskipped(side, benchmark)
    if not math.isfinite(reply.get("result", 0)):
        raise Unmeasurable(side.commit, "run", f"gave {reply['result']}")
    return reply


def _unskipped(side: Side, benchmark: Benchmark) -> dict[str, Any]:
    reply = side.receive(benchmark.timeout)
    if reply.get("result", 0) is None:
        raise Unmeasurable(side.commit, "skip", "skips itself")
    return reply


def _alternate(
    sides: Sequence[tuple[Side, Benchmark]], number: int, seconds: float, rng: random.Random
) -> Samples:
    # Cores differ in speed from moment to moment, by far more than two samples on one core do.
    core = rng.choice(sorted(os.sched_getaffinity(0))) if sys.platform == "linux" else None
    end = time.monotonic() + seconds
    samples = Samples()
    while True:
        taken = {}
        for index in rng.sample(range(2), 2):
            side, benchmark = sides[index]
            side.send(number=number, core=core)
            taken[index] = Sample(**_unskipped(side, benchmark))
        samples.rounds.append((taken[0], taken[1]))
        may_stop = len(samples.rounds) % _LEAST_ROUNDS == 0
        if time.monotonic() >= end or (may_stop and samples.standard_error() < _PRECISE_ENOUGH):
            return samples
