"""Calls a timed benchmark: to warm it up, to watch it, and for single samples."""

from __future__ import annotations

import math
import os
import platform
import time
from collections.abc import Callable
from typing import Any

from .adapter import TimedBenchmark
from .clocks import Clock

# asv warms up for 0.1 s. A pair takes medians, which a few cold samples do not move.
_WARM_UP_SECONDS = 0.02 if platform.python_implementation() == "CPython" else 1.0
# Two sides that take turns this often meet the same moments of a machine's noise.
_TURN_SECONDS = 0.001
# A benchmark is watched for as many samples as asv takes, and as long as a long pair calls a side.
_WATCHED_SAMPLES, _WATCHED_SECONDS = 10, 0.3
_SLOW_SETUP_SECONDS = 0.05


def warm_up(timed: TimedBenchmark, is_counted: bool) -> dict[str, Any]:
    """Choose the calls in a turn, and the turns that make up one of asv's samples."""
    seconds = _WARM_UP_SECONDS if timed.warm_up_seconds is None else timed.warm_up_seconds
    number, turns = timed.number or 1, 1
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
    return {"number": number, "turns": turns, **limits}


def watch_calls(timed: TimedBenchmark, ask_for_seconds: Callable[[], float | None]) -> None:
    """Call a benchmark briefly, and then for about as many more seconds as are asked."""
    spans: list[float] = []

    def timeit(number: int) -> float:
        started, taken = time.monotonic(), timed.timeit(number)
        spans.append(time.monotonic() - started)
        return taken

    is_setup_slow = timed.setup_seconds > _SLOW_SETUP_SECONDS
    chosen = {"number": timed.number or 1, "turns": 1}
    if not is_setup_slow:
        chosen = warm_up(timed._replace(timeit=timeit), is_counted=False)
    if timed.number or not spans:
        timeit(chosen["number"])
    if (seconds := ask_for_seconds()) is None:
        return
    # However slow the first call, a cache may send the second another way, and pairs time that.
    if len(spans) == 1 and not (timed.once and timed.warm_up_seconds == 0):
        if is_setup_slow and _bears_a_second_call(timed, timeit):
            spans[-1] += timed.setup_seconds
        else:
            timeit(chosen["number"])
    most = 0 if timed.once else timed.most_samples or math.inf
    started, least = time.monotonic(), len(spans) + _WATCHED_SAMPLES * chosen["turns"]
    while len(spans) < most and (taken := time.monotonic() - started) + spans[-1] / 2 < seconds:
        if taken > _WATCHED_SECONDS and len(spans) >= least:
            break
        timeit(chosen["number"])


def _bears_a_second_call(timed: TimedBenchmark, timeit: Callable[[int], float]) -> bool:
    """Call it without a new set-up. No sample is ever taken that way."""
    timed.spare_next_setup()
    try:
        timeit(1)
    except Exception:
        return False
    return True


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
