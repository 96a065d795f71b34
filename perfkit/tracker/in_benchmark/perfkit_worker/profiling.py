"""Samples the stacks of a benchmark's timed part, with pyinstrument's sampler."""

from __future__ import annotations

import importlib
import sys
import time
import types
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from .adapter import TimedBenchmark
from .clocks import WallClock
from .sampling import move_to

_MOST_FRAMES = 256
# Code that compiles code has no end of distinct stacks.
_MOST_STACKS = 50_000
# The scheduler does not take a core away for less than this.
_SHORTEST_WAIT = 1e-4


class ProfilingClock(WallClock):
    """A clock that profiles for as long as it runs, and so leaves out any setup.

    A stack is charged the time since the last sample, less any wait for a core.
    """

    is_mandatory = True
    verb = "profiled"

    def __init__(self, library: str) -> None:
        super().__init__()
        self.set_sampler = import_sampler(library)
        self.interval = 0.0
        """The least time between samples. At 0, the clock only tells the time."""
        self.calls = 0
        self.seconds: dict[tuple[object, ...], float] = defaultdict(float)
        self.codes: dict[object, types.CodeType] = {}
        """By their ids, since code is slow to hash."""
        self.root: types.FrameType | None = None
        self.sampled_at = self.wait_then = 0.0

    def __call__(self) -> float:
        if self.interval and self.is_running:
            sys.setprofile(None)
        elif self.interval:
            self.root = sys._getframe(1)
            self.wait_then, self.sampled_at = self.total_wait()
            self.set_sampler(self.note, self.interval)
        self.is_running = not self.is_running
        return time.perf_counter()

    def note(self, frame: Any, event: str, native: Any) -> None:
        seconds = time.perf_counter() - self.sampled_at
        if seconds > self.interval + _SHORTEST_WAIT:
            wait, _ = self.total_wait()
            # The wait may have begun in this very function, whose time is not charged.
            seconds = max(seconds - (wait - self.wait_then), self.interval)
            self.wait_then = wait
        stack: list[object] = []
        if event == "call":
            frame = frame.f_back
        elif event in ("c_return", "c_exception"):
            stack.append(native_name(native))
        codes, root = self.codes, self.root
        while frame is not None and frame is not root and len(stack) < _MOST_FRAMES:
            code = frame.f_code
            codes[id(code)] = code
            stack.append(id(code))
            frame = frame.f_back
        self.seconds[tuple(stack) if len(self.seconds) < _MOST_STACKS else ()] += seconds
        self.sampled_at = time.perf_counter()

    def take_turn(
        self, timed: TimedBenchmark, number: int, seconds: float, interval: float, core: int | None
    ) -> float:
        """Call the benchmark for about so many seconds, and return how long one span took."""
        if core is not None:
            move_to(core)
        self.interval, end = interval, time.perf_counter() + seconds
        while True:
            taken = timed.timeit(number)
            self.calls += number
            if time.perf_counter() >= end:
                return taken

    def stacks(self) -> list[tuple[list[tuple[str, str, int]], float]]:
        """List each stack as (function, file, line), outermost first, with its seconds a call."""

        def frame(key: object) -> tuple[str, str, int]:
            if isinstance(key, str):
                return key, "", 0
            code = self.codes[key]
            return getattr(code, "co_qualname", code.co_name), code.co_filename, code.co_firstlineno

        named = (([*map(frame, reversed(at))], seconds) for at, seconds in self.seconds.items())
        return [
            (frames, seconds / self.calls)
            for frames, seconds in named
            if not any(file == __file__ for _, file, _ in frames)
        ]


def native_name(function: Any) -> str:
    module, name = getattr(function, "__module__", None), getattr(function, "__qualname__", "?")
    return name if module in (None, "builtins") else f"{module}.{name}"


def import_sampler(library: str) -> Callable[..., None]:
    """Import the sampler alone from perfkit's pyinstrument, and leave no trace in `sys.modules`.

    Its compiled form fits one version of Python. Any other gets its slower form in Python.
    """

    def remove() -> dict[str, types.ModuleType]:
        names = [name for name in sys.modules if name.partition(".")[0] == "pyinstrument"]
        return {name: sys.modules.pop(name) for name in names}

    hidden, package = remove(), types.ModuleType("pyinstrument")
    package.__path__ = [library]
    sys.modules["pyinstrument"] = package
    try:
        module = importlib.import_module("pyinstrument.low_level.stat_profile")
    except ImportError:
        module = importlib.import_module("pyinstrument.low_level.stat_profile_python")
    finally:
        remove()
        sys.modules.update(hidden)
    return module.setstatprofile  # type: ignore[no-any-return]
