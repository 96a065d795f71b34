"""Counts what one call of a benchmark does: its calls of functions and, by a probe, of kernels."""

from __future__ import annotations

import cProfile
import linecache
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any

from .adapter import TimedBenchmark
from .profiling import Profiler
from .stack_profiler import code_frame

if TYPE_CHECKING:
    from .profiling import Stacks


class Census(Profiler):
    """The first span counts functions, which is slow. The later ones are for the probe alone."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.counter = cProfile.Profile(subcalls=False, builtins=False)
        self.is_counting = True
        # The extension's probe must be in place before the benchmark imports anything.
        names: dict[str, Any] = {"__name__": "perfkit_probe"}
        exec(compile(settings["probe"] or "", "<string>", "exec"), names)
        self.probe = names["Probe"]() if settings["probe"] else None
        self.has_seen = False
        self.child_calls: list[list[Any]] = []

    def start(self, root: FrameType | None) -> None:
        if self.probe:
            self.probe.start()
        if self.is_counting:
            self.counter.enable()

    def stop(self, root: FrameType | None) -> None:
        self.counter.disable()
        self.is_counting = False
        if self.probe:
            self.has_seen = self.probe.stop()

    def take_turn(
        self, timed: TimedBenchmark, number: int, seconds: float, interval: float, core: int | None
    ) -> float:
        """Take one span. Return 0 if the probe saw nothing, since further spans are then no use."""
        started = time.perf_counter()
        super().take_turn(timed, number, 0, interval, core)
        self.calls = number
        return time.perf_counter() - started if self.has_seen else 0.0

    @contextmanager
    def round_child(self) -> Iterator[Callable[[str], None] | None]:
        outputs: list[str] = []
        known = len(self.children)
        with super().round_child():
            yield outputs.append
        if self.interval and self.probe:
            seen = [run for each in self.children[known:] for run in each["probed"][0]]
            self.child_calls.append([*self.probe.read("".join(outputs)), *seen])
            self.has_seen = bool(self.child_calls[-1])
        for each in self.children[known:] if not self.is_counting else ():
            each["stacks"] = []
        self.is_counting = self.is_counting and not self.interval

    def stacks(self) -> Stacks:
        """A recursive call is not counted, and neither is a comprehension or a lambda."""
        return [
            ([code_frame(each.code)], each.callcount - each.reccallcount)
            for each in self.counter.getstats()
            if isinstance(each.code, CodeType) and not is_anonymous(each.code)
        ]

    def extras(self) -> dict[str, Any]:
        files = {frames[0][1] for frames, _ in self.stacks()}
        # attrs and others put the source of the code that they generate there.
        generated = {at: "".join(linecache.getlines(at)) for at in files if at.startswith("<")}
        modules = [vars(each) for each in list(sys.modules.values()) if type(each) is type(sys)]
        loaded = [each["__file__"] for each in modules if isinstance(each.get("__file__"), str)]
        for each in self.children:
            generated.update(each["generated"])
            loaded += each["loaded"]
        probed = self.child_calls or (self.probe.report() if self.probe else [])
        return {"probed": probed, "generated": generated, "loaded": sorted(set(loaded))}


def is_anonymous(code: CodeType) -> bool:
    return code.co_name.startswith("<") and code.co_name != "<module>"
