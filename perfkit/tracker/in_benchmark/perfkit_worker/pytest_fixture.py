"""The `benchmark` fixture of pytest-benchmark and pytest-codspeed, with the worker as its loop."""

from __future__ import annotations

import functools
import gc
import importlib
import inspect
import itertools
import random
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from .adapter import Failed, TimedBenchmark
from .clocks import Clock

SAMPLE_SECONDS = 0.01
_FINISHING_SECONDS = 0.2


class EndOfTest(BaseException):
    """Ends a measured test whose remaining checks count on pytest-benchmark's own loop."""


class BenchmarkFixture:
    disabled = False
    enabled = True

    def __init__(
        self,
        item: Any,
        clock: Clock | None,
        use: Callable[[TimedBenchmark], None],
        is_codspeed: bool,
    ) -> None:
        marker, case = item.get_closest_marker("benchmark"), getattr(item, "callspec", None)
        options = marker.kwargs if marker else {}
        self.name, self.fullname, self.group = item.name, item.nodeid, options.get("group")
        self.param, self.params = getattr(case, "id", None), getattr(case, "params", None)
        self.extra_info: dict[str, Any] = {}
        self.is_used = False
        self.is_measured = False
        self.cleanup = ExitStack()
        self._use = use
        self._is_codspeed = is_codspeed
        usual = is_codspeed or item.config.option.benchmark_disable_gc
        self._disable_gc = options.get("disable_gc", usual)
        self._timer = options.get("timer") or item.config.option.benchmark_timer
        if clock and (clock.is_mandatory or self._timer is time.perf_counter):
            self._timer = clock

    def __call__(self, target: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """The last timed call gives the result, since one more may take seconds."""
        self._claim()
        results: list[Any] = []

        def timeit(number: int) -> float:
            results.clear()  # A large result would slow the garbage collector in the timed span.
            seconds, result = self._time(target, args, kwargs, number)
            results.append(result)
            return seconds

        self._use(TimedBenchmark(timeit, 0, SAMPLE_SECONDS, warm_up_seconds=None, once=False))
        self.is_measured = True
        return results[0] if results else target(*args, **kwargs)

    def pedantic(
        self,
        target: Callable[..., Any],
        args: Any = (),
        kwargs: Any = None,
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., Any] | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> Any:
        """A process never runs more rounds than the test allows, since they may use up state."""
        self._claim()
        if min(rounds, iterations, warmup_rounds + 1) < 1 or (setup and iterations > 1):
            raise ValueError("pedantic needs positive counts, and one iteration with a setup")
        left, result = rounds, None

        def run_round(number: int, timer: Callable[[], float] | None = None) -> float:
            nonlocal result
            made = setup() if setup else None
            if made and (args or kwargs):
                raise TypeError("pedantic takes no `args` or `kwargs` if `setup` returns them")
            positional, named = made or (args, kwargs or {})
            seconds, result = self._time(target, positional, named, number, timer)
            if teardown:
                teardown(*positional, **named)
            return seconds

        def timeit(number: int) -> float:
            nonlocal left
            left -= 1
            return run_round(number)

        for _ in range(warmup_rounds):
            run_round(iterations, time.perf_counter)
        self._use(TimedBenchmark(timeit, iterations, 0, 0, once=rounds == 1, most_samples=rounds))
        self.is_measured = True
        end = time.perf_counter() + _FINISHING_SECONDS
        for _ in range(left):
            if time.perf_counter() > end:
                raise EndOfTest
            run_round(iterations, time.perf_counter)
        if iterations > 1:  # pytest-benchmark makes one more call for the result.
            run_round(1, time.perf_counter)
        return result

    def weave(self, target: Any, **options: Any) -> None:
        def aspect(function: Callable[..., Any]) -> Callable[..., Any]:
            return lambda *args, **kwargs: self(function, *args, **kwargs)

        woven = importlib.import_module("aspectlib").weave(target, aspect, **options)
        self.cleanup.callback(woven.rollback)

    patch = weave

    @property
    def stats(self) -> None:
        """A test that goes on to judge its own timing would fail under load, or when counted."""
        if self.is_measured:
            raise EndOfTest

    def time_whole_test(self, item: Any) -> None:
        """Time a test that has only the marker, as pytest-codspeed does."""
        run = item.runtest

        @functools.wraps(run)
        def timed_run() -> None:
            run()
            if not self.is_used:  # It may have asked for the fixture as it ran.
                self(run)

        item.runtest = timed_run

    def _claim(self) -> None:
        if self.is_used:
            raise Failed("the benchmark fixture can be used only once in a test")
        self.is_used = True
        if self._is_codspeed:
            random.seed(0)

    def _time(
        self,
        target: Callable[..., Any],
        args: Any,
        kwargs: Any,
        number: int,
        timer: Callable[[], float] | None = None,
    ) -> tuple[float, Any]:
        timer, calls = timer or self._timer, itertools.repeat(None, number - 1)
        is_pausing_gc = self._disable_gc and gc.isenabled()
        if is_pausing_gc:
            gc.disable()
        try:
            start = timer()
            for _ in calls:
                target(*args, **kwargs)
            result = target(*args, **kwargs)
            seconds = timer() - start
        finally:
            if is_pausing_gc:
                gc.enable()
        if inspect.iscoroutine(result):
            raise Failed("it times the making of a coroutine; run the coroutine in the function")
        return seconds, result
