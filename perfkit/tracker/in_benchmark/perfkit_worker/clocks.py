"""The clocks that a timer may use. It calls one in turns, to start and to stop."""

from __future__ import annotations

import glob
import os
import re
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

_SCHEDULER_STATISTICS = "/proc/thread-self/schedstat"
_UNINTERRUPTED_SECONDS = 1e-4
_MOST_READINGS = 3


class Clock:
    is_mandatory = False
    """Whether it replaces a timer that the benchmark chose for itself."""
    waited = 0.0
    other_processes = 0.0
    """The CPU time that a timed command spent outside its first thread."""

    def __call__(self) -> float:
        raise NotImplementedError

    def round_child(self) -> AbstractContextManager[Callable[[str], None] | None]:
        """Enclose a timed child process. It may give a function that wants the child's output."""
        return nullcontext()


class WallClock(Clock):
    """The wall clock, which on Linux also adds up how long the thread waited for a core."""

    def __init__(self) -> None:
        has_statistics = os.path.exists(_SCHEDULER_STATISTICS)
        self.statistics = os.open(_SCHEDULER_STATISTICS, os.O_RDONLY) if has_statistics else None
        self.wait_at_start = 0.0
        self.is_running = False

    def __call__(self) -> float:
        # The wait is read outside the timed span, and so is any wait that interrupts the reading.
        if self.is_running:
            now = time.perf_counter()
            wait, read_at = self.total_wait()
            late = read_at - now if read_at - now > _UNINTERRUPTED_SECONDS else 0.0
            self.waited += max(wait - late - self.wait_at_start, 0.0)
            self.is_running = False
            return now
        self.is_running = True
        self.wait_at_start, now = self.total_wait()
        return now

    def total_wait(self) -> tuple[float, float]:
        """Say how long the thread has waited, and when. It often loses its core at this call."""
        for _ in range(_MOST_READINGS):
            asked_at = time.perf_counter()
            text = b"0 0" if self.statistics is None else os.pread(self.statistics, 128, 0)
            wait, now = int(text.split()[1]) / 1e9, time.perf_counter()
            if now - asked_at < _UNINTERRUPTED_SECONDS:
                break
        return wait, now


class InstructionClock(Clock):
    """Counts instructions under Callgrind, which writes and resets its count at each `getppid`."""

    is_mandatory = True

    def __init__(self, directory: str) -> None:
        self.dumps = os.path.join(glob.escape(directory), f"counts.{os.getpid()}.*")
        self.is_running = False

    def __call__(self) -> float:
        os.getppid()
        self.is_running = not self.is_running
        if not self.is_running:
            # The first count is of what came before. The benchmark may have made more of its own.
            return sum(self.take_counts()[1:])
        self.take_counts()
        os.getppid()
        return 0.0

    def round_child(self) -> AbstractContextManager[None]:
        raise RuntimeError("it runs in a child process, whose instructions cannot be counted")

    def take_counts(self) -> list[float]:
        counts = []
        for path in sorted(glob.glob(self.dumps), key=lambda path: int(path.rpartition(".")[2])):
            with open(path, "rb") as dump:
                counts.append(float(re.findall(rb"^totals: (\d+)", dump.read(), re.MULTILINE)[0]))
            os.unlink(path)
        return counts
