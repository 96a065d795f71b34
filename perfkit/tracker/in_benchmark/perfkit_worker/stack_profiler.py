"""Samples Python's stacks, with pyinstrument's sampler."""

from __future__ import annotations

import importlib
import os
import sys
import time
import types
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .profiling import Profiler

if TYPE_CHECKING:
    from .profiling import RawFrame, Stacks

_MOST_FRAMES = 256
# Code that compiles code has no end of distinct stacks.
_MOST_STACKS = 50_000
# The scheduler does not take a core away for less than this.
_SHORTEST_WAIT = 1e-4
_OWN_FILES = {__file__, os.path.join(os.path.dirname(__file__), "profiling.py")}


class StackProfiler(Profiler):
    """A stack is charged the time since the last sample, less any wait for a core."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.set_sampler = import_sampler(settings["library"])
        self.seconds: dict[tuple[object, ...], float] = defaultdict(float)
        self.codes: dict[object, types.CodeType] = {}
        """By their ids, since code is slow to hash."""
        self.root: types.FrameType | None = None
        self.sampled_at = self.wait_then = 0.0

    def start(self, root: types.FrameType | None) -> None:
        self.root = root
        self.wait_then, self.sampled_at = self.total_wait()
        self.set_sampler(self.note, self.interval)

    def note(self, frame: Any, event: str, native: Any) -> None:
        seconds = time.perf_counter() - self.sampled_at
        if seconds < self.interval:
            return  # The sampler counts this function's own time, and would soon do nothing else.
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

    def stacks(self) -> Stacks:
        def frame(key: object) -> RawFrame:
            return (key, "", 0) if isinstance(key, str) else code_frame(self.codes[key])

        named = (([*map(frame, reversed(at))], seconds) for at, seconds in self.seconds.items())
        stacks = [each for each in named if _OWN_FILES.isdisjoint(at[1] for at in each[0])]
        if self.child_seconds:
            # The Pythons' lives hold their own waits for a core, which are no cost.
            waited = max(self.waited - sum(each["waited"] for each in self.children), 0.0)
            inside = waited + sum(each["seconds"] for each in self.children)
            stacks.append(([("(outside Python)", "", 0)], max(self.child_seconds - inside, 0.0)))
        return stacks


def code_frame(code: types.CodeType) -> RawFrame:
    path = code.co_filename
    path = path if path.startswith("<") else os.path.abspath(path)
    return getattr(code, "co_qualname", code.co_name), path, code.co_firstlineno


def native_name(function: Any) -> str:
    module, name = getattr(function, "__module__", None), getattr(function, "__qualname__", "?")
    # pybind11 and torch keep their functions in classes that no user knows.
    if name.startswith(("PyCapsule.", "pybind11_", "_VariableFunctionsClass.")):
        name = name.rpartition(".")[2]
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
