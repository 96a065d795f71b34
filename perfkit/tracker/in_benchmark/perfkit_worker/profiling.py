"""What all profilers share: they are clocks, and so see the timed part and none of the setup."""

from __future__ import annotations

import atexit
import glob
import importlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import TYPE_CHECKING, Any

from .adapter import TimedBenchmark
from .clocks import WallClock
from .sampling import move_to

if TYPE_CHECKING:  # Python 3.8 cannot subscript these types.
    RawFrame = tuple[Any, ...]
    """A function, its file and its line; and for native code, its library."""
    Stacks = list[tuple[list[RawFrame], float]]

CHILD_VARIABLE = "PERFKIT_PROFILED"
_PROFILERS = {
    "python": ("stack_profiler", "StackProfiler"),
    "native": ("native_profiler", "NativeProfiler"),
    "census": ("census", "Census"),
}
# A thread took part if it ran for this share of the time of the busiest.
_LEAST_THREAD_SHARE = 0.005


class Profiler(WallClock):
    is_mandatory = True

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings = settings
        self.interval = 0.0
        """The least time between samples. At 0, the clock only tells the time."""
        self.calls = 0
        self.children: list[dict[str, Any]] = []
        """The reports of the Pythons that the timed part ran as child processes."""
        self.child_seconds = 0.0
        self.ran_at_start: dict[str, int] | None = None

    def __call__(self) -> float:
        self.is_running = not self.is_running
        if self.interval and self.is_running:
            self.start(sys._getframe(1))
        elif self.interval:
            sys.setprofile(None)
            self.stop(sys._getframe(1))
        return time.perf_counter()

    def start(self, root: FrameType | None) -> None:
        """Begin to profile what the frame `root` calls."""

    def stop(self, root: FrameType | None) -> None:
        """End a span of profiling."""

    def stacks(self) -> Stacks:
        """List each stack, outermost frame first, with its cost in all the calls."""
        raise NotImplementedError

    def extras(self) -> dict[str, Any]:
        """Give what the report holds beside stacks and threads."""
        return {}

    def take_turn(
        self, timed: TimedBenchmark, number: int, seconds: float, interval: float, core: int | None
    ) -> float:
        """Call the benchmark for about so many seconds, and return how long one span took."""
        if core is not None:
            move_to(core)
        if self.ran_at_start is None:
            self.ran_at_start, self.waited, self.other_processes = thread_times(), 0.0, 0.0
        self.interval, end = interval, time.perf_counter() + seconds
        while True:
            taken = timed.timeit(number)
            self.calls += number
            if time.perf_counter() >= end:
                return taken

    @contextmanager
    def round_child(self) -> Iterator[Callable[[str], None] | None]:
        """Have every Python among the children run a profiler like this one, from its start."""
        if not self.interval:
            yield None
            return
        import tempfile

        with tempfile.TemporaryDirectory() as folder:
            os.environ[CHILD_VARIABLE] = json.dumps([folder, self.interval, self.settings])
            started = time.perf_counter()
            try:
                yield None
            finally:
                del os.environ[CHILD_VARIABLE]
            self.child_seconds += time.perf_counter() - started
            for name in os.listdir(folder):
                with open(os.path.join(folder, name), "rb") as file, suppress(ValueError):
                    self.children.append(json.load(file))

    def report(self) -> dict[str, Any]:
        """Give the stacks' costs for one call, with those of the children."""
        stacks = [*self.stacks(), *(at for each in self.children for at in each["stacks"])]
        threads = [each["threads"] for each in self.children] or [self.busy_threads()]
        costs = [(frames, cost / max(self.calls, 1)) for frames, cost in stacks]
        return {"stacks": costs, "threads": max(threads), **self.extras()}

    def busy_threads(self) -> int:
        before = self.ran_at_start or {}
        ran = [seconds - before.get(name, 0) for name, seconds in thread_times().items()]
        return sum(each > _LEAST_THREAD_SHARE * max(ran) for each in ran)


def make_profiler(kind: str, **settings: Any) -> Profiler:
    module, name = _PROFILERS[kind]
    made = getattr(importlib.import_module(f"{__package__}.{module}"), name)
    return made(kind=kind, **settings)  # type: ignore[no-any-return]


def profile_this_child() -> None:
    """Profile this process until it exits, and leave the report where its parent looks."""
    # Its own children would be counted twice: by themselves, and as its wait for them.
    folder, interval, settings = json.loads(os.environ.pop(CHILD_VARIABLE))
    profiler, pid = make_profiler(**settings), os.getpid()
    profiler.interval = interval
    (waited, started), profiler.ran_at_start = profiler.total_wait(), {}

    def finish() -> None:
        sys.setprofile(None)
        if os.getpid() == pid:
            profiler.stop(None)
            with suppress(OSError), open(os.path.join(folder, str(pid)), "w") as file:
                text = json.dumps(profiler.report())
                wait, now = profiler.total_wait()
                file.write(f'{{"seconds": {now - started}, "waited": {wait - waited}, {text[1:]}')

    atexit.register(finish)
    profiler.start(None)


def thread_times() -> dict[str, int]:
    """Tell how long each thread has run. Only Linux says."""
    times = {}
    for path in glob.glob("/proc/self/task/*/schedstat"):
        with suppress(OSError), open(path, "rb") as file:
            times[path] = int(file.read().split()[0])
    return times
