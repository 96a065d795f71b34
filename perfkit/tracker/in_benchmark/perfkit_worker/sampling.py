"""Warms a timed benchmark up, and takes single samples of it."""

from __future__ import annotations

import math
import os
import platform
import time
from typing import Any

from .adapter import TimedBenchmark
from .clocks import Clock

# asv warms up for 0.1 s. A pair takes medians, which a few cold samples do not move.
_WARM_UP_SECONDS = 0.02 if platform.python_implementation() == "CPython" else 1.0
# Two sides that take turns this often meet the same moments of a machine's noise.
_TURN_SECONDS = 0.001


def warm_up(timed: TimedBenchmark, is_counted: bool) -> dict[str, Any]:
    """Choose the calls in a turn, and the turns that make up one of asv's samples."""
    seconds = _WARM_UP_SECONDS if timed.warm_up_seconds is None else timed.warm_up_seconds
    number, turns, taken = timed.number or 1, 1, 0.0
    if is_counted:
        if seconds:
            timed.timeit(number)
        return {"number": number, "turns": turns, "once": True}
    end = time.perf_counter() + seconds
    while timed.number == 0:
        start = time.perf_counter()
        taken = max(timed.timeit(number), time.perf_counter() - start)
        if taken < _TURN_SECONDS:
            number = max(number + 1, int(number * min(10.0, 1.1 * _TURN_SECONDS / taken)))
        elif time.perf_counter() >= end:
            turns = math.ceil(timed.sample_seconds / taken)
            break
    while time.perf_counter() < end:
        timed.timeit(number)
    limits = {"once": timed.once, "most": timed.most_samples}
    return {"number": number, "turns": turns, "turn_seconds": taken, **limits}


def run_on(timed: TimedBenchmark, chosen: dict[str, Any], samples: int, seconds: float) -> None:
    """After a first sample, make the calls of further ones, as far as the benchmark allows."""
    end, most = time.monotonic() + seconds, 1 if timed.once else timed.most_samples or samples
    for _ in range((min(samples, most) - 1) * chosen["turns"]):
        if time.monotonic() + chosen["turn_seconds"] / 2 > end:
            break
        timed.timeit(chosen["number"])


def sample(timed: TimedBenchmark, clock: Clock, number: int, core: int | None) -> dict[str, float]:
    if core is not None:
        move_to(core)
    waited, other_threads = clock.waited, other_cpu_time(clock)
    seconds = timed.timeit(number)
    return {
        "seconds": seconds / number,
        "waited": (clock.waited - waited) / number,
        "other_threads": (other_cpu_time(clock) - other_threads) / number,
    }


def other_cpu_time(clock: Clock) -> float:
    return time.process_time() - time.thread_time() + clock.other_processes


def move_to(core: int) -> None:
    """Start on the other side's core, unpinned, so that threads may still spread."""
    allowed = os.sched_getaffinity(0)
    if core in allowed:
        os.sched_setaffinity(0, {core})
        os.sched_setaffinity(0, allowed)
