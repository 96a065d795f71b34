"""Finds what is allocated at a benchmark's peak of memory, with tracemalloc."""

from __future__ import annotations

import math
import sys
import threading
import tracemalloc
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # Python 3.8 cannot subscript these types.
    Stacks = list[tuple[list[tuple[str, str, int]], float]]
    Sizes = Counter[tuple[tuple[str, int], ...]]

_MOST_FRAMES = 24
_MOST_IMPORT_FRAMES = 4
# A peak may fall short of the last run's, so snapshots are taken on the way to it.
_SHARES_OF_PEAK = (0.6, 0.9, 0.98)


def held_after(load: Callable[[], object]) -> Stacks:
    """List what imports leave allocated. To watch their every line would take minutes."""
    tracemalloc.start(_MOST_IMPORT_FRAMES)
    load()
    traces = tracemalloc._get_traces()  # type: ignore[attr-defined]
    tracemalloc.stop()
    return listed(by_stack(traces))


def find_peak(run: Callable[[], object]) -> int:
    tracemalloc.start()
    run()
    return tracemalloc.get_traced_memory()[1]


class PeakWatcher:
    """Takes a snapshot at the first line after the traced memory nears a known peak."""

    def __init__(self, peak: int) -> None:
        # Python 3.8 cannot forget the peak that a snapshot itself makes, so it gets only one.
        shares = _SHARES_OF_PEAK if hasattr(tracemalloc, "reset_peak") else _SHARES_OF_PEAK[1:2]
        self.levels = [share * peak for share in shares] + [math.inf]
        self.sizes: Sizes = Counter()
        self.frame: Any = None
        self.line = 0

    def watch(self, run: Callable[[], object]) -> Stacks:
        tracemalloc.start(_MOST_FRAMES)
        threading.settrace(self.trace)
        sys.settrace(self.trace)
        try:
            run()
        finally:
            sys.settrace(None)
            tracemalloc.stop()
        return listed(self.sizes)

    def trace(self, frame: Any, event: str, _: object) -> Any:
        current, peak = tracemalloc.get_traced_memory()
        if peak >= self.levels[0]:
            self.snapshot(current, peak)
        # After a return, it is the caller's line that goes on.
        self.frame = frame = frame.f_back if event == "return" and frame.f_back else frame
        self.line = frame.f_lineno
        return self.trace

    def snapshot(self, current: int, peak: int) -> None:
        # `take_snapshot` makes an object of each trace, which takes several times as long.
        self.sizes = by_stack(tracemalloc._get_traces())  # type: ignore[attr-defined]
        # What is freed already was a temporary of the line that has just run.
        frames: list[tuple[str, int]] = []
        frame = self.frame
        while frame is not None and len(frames) < _MOST_FRAMES:
            frames.append((frame.f_code.co_filename, frame.f_lineno if frames else self.line))
            frame = frame.f_back
        self.sizes[tuple(frames)] += peak - current
        self.levels = [level for level in self.levels if level > peak]
        if len(self.levels) > 1:
            tracemalloc.reset_peak()
        else:
            tracemalloc.stop()


def by_stack(traces: list[Any]) -> Sizes:
    sizes: Sizes = Counter()
    for _, size, stack, *_ in traces:
        sizes[stack] += size
    return sizes


def listed(sizes: Sizes) -> Stacks:
    """List each stack as ("", file, line), outermost first, with its bytes."""
    return [
        ([("", file, line) for file, line in reversed(stack)], size)
        for stack, size in sizes.items()
        if stack and stack[0][0] not in (__file__, tracemalloc.__file__)
    ]
