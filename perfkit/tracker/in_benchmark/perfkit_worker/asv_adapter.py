"""Runs an asv suite through asv_runner."""

from __future__ import annotations

import functools
import importlib
import inspect
import io
import itertools
import json
import os
import pickle
import pkgutil
import re
import statistics
import sys
import time
import traceback
import types
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .adapter import Skipped, TimedBenchmark
from .asv_import import import_asv_runner, import_pympler
from .clocks import Clock
from .lending import lend_perfkit

import_asv_runner()
from asv_runner import discovery  # noqa: E402
from asv_runner.benchmarks.mark import SkipNotImplemented  # noqa: E402

_LITERALS = (str, bytes, int, float, bool, type(None))
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+(?=>)")
_SET = re.compile(r"\{[^{}]*\}")
_SET_ITEM = re.compile(r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\([^()]*\)|<[^<>]*>|[^,])+""")
_QUOTED = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|<[^<>]*>""")


class Setup(NamedTuple):
    """A benchmark's `setup`, once it has run."""

    benchmark: Any
    is_skipped: bool
    seconds: float


class AsvAdapter:
    def __init__(self, suite: str) -> None:
        self.suite = suite
        discovery.update_sys_path(suite)
        lend_perfkit()
        self.done: Setup | None = None

    def discover(self) -> list[dict[str, Any]]:
        errors = dict(import_errors(os.path.basename(self.suite)))
        # asv gives up at the first module that cannot be imported, so it is shown empty ones.
        sys.modules.update({name: types.ModuleType(name) for name in errors})
        found, listing = list(discovery.disc_benchmarks(self.suite)), io.StringIO()
        for each in found:
            if hasattr(each.func, "perfkit"):  # Older asv_runners list no attribute of the user's.
                each.perfkit = each.func.perfkit
        discovery.disc_benchmarks = lambda _: found
        discovery.list_benchmarks(self.suite, listing)
        entries = json.loads(listing.getvalue())
        failures = [{"name": at.partition(".")[2], "import_error": errors[at]} for at in errors]
        keys = {each.name: setup_key(each) for each in found}
        for entry in entries:
            entry.update(params=stable_names(entry["params"]), setup_key=keys[entry["name"]])
        return [*entries, *failures]

    def load_base(self, modules: list[str]) -> None:
        for name in (os.path.basename(self.suite), *modules):
            importlib.import_module(name)

    def load(self, benchmark: str | None) -> None:
        if benchmark is None:
            list(discovery.disc_benchmarks(self.suite, ignore_import_errors=True))
        else:
            self.find(benchmark)

    def setup_cache(self, benchmark: str) -> None:
        cache = self.find(benchmark).do_setup_cache()
        with open("cache.pickle", "wb") as file:
            pickle.dump(cache, file)

    def set_up(self, benchmark: str) -> bool:
        self.done = set_up(self.find(benchmark))
        return not self.done.is_skipped

    def run(
        self, benchmark: str, clock: Clock | None, use: Callable[[TimedBenchmark], None]
    ) -> float | None:
        found = self.find(benchmark, beside=self.done and self.done.benchmark)
        setup = self.done._replace(benchmark=found) if self.done else set_up(found)
        if not hasattr(found, "benchmark_timing"):
            value = run_set_up(setup, found.do_run)
            is_sampled = isinstance(value, dict) and {"samples", "number"} <= value.keys()
            return float(statistics.median(value["samples"]) if is_sampled else value)

        def hand_over(timer: Any, least: int, most: int, number: int, **_: Any) -> Any:
            warm_up = None if found.warmup_time < 0 else found.warmup_time
            timeit = timer.timeit if hasattr(found, "timer") else in_child(timer.timeit, clock)
            spare = functools.partial(setattr, found, "_redo_setup_next", False)
            timed = TimedBenchmark(timeit, number, found.sample_time, warm_up, once=most == 1)
            use(timed._replace(setup_seconds=setup.seconds, spare_next_setup=spare))
            return [], 1

        def run_timed() -> None:
            """Leave the timer and the repeated setup to asv, and take over only its loop."""
            timer = getattr(found, "timer", None)
            if clock and timer and (clock.is_mandatory or timer is time.perf_counter):
                found.timer = clock
            found.benchmark_timing = hand_over
            found.do_run()

        run_set_up(setup, run_timed)
        return None

    def record(self, benchmark: str, number: int | None) -> Any:
        found = self.find(benchmark)
        if number:
            found._attr_sources.insert(0, types.SimpleNamespace(number=number))
        value = run_set_up(set_up(found), found.do_run)
        return value if isinstance(value, dict) else float(value)

    def describe(self, benchmark: str) -> Any:
        found = self.find(benchmark)
        for source in found._attr_sources:
            if hasattr(source, "describe_benchmark"):
                return source.describe_benchmark(found.name, *found._current_params)
        return None

    def find(self, benchmark: str, beside: Any = None) -> Any:
        """Find parameters by their names, since their order may differ between processes.

        It takes the instance of `beside`, a benchmark of the same class that is set up already.
        """
        name, index, arguments = json.loads(benchmark)
        found = discovery.get_benchmark_from_name(self.suite, name)
        if beside:
            method, _, module = found._attr_sources
            method = types.MethodType(method.__func__, instance := beside._attr_sources[1])
            found = type(found)(name, method, [method, instance, module])
        if found.type == "peakmemory":
            import_pympler()  # It is part of the memory that asv reports.
        if arguments:
            cases = list(map(list, itertools.product(*stable_names(found.params))))
            found.set_param_idx(cases.index(arguments) if arguments in cases else index)
        found.func, found._setup_cache = awaiting(found.func), awaiting(found._setup_cache)
        found._setups = list(map(awaiting, found._setups))
        found._teardowns = list(map(awaiting, found._teardowns))
        return found


def open_suite(suite: str) -> AsvAdapter:
    return AsvAdapter(suite)


def in_child(timeit: Callable[[int], float], clock: Clock | None) -> Callable[[int], float]:
    """A `timeraw_` benchmark is timed by a Python of its own."""

    def enclosed(number: int) -> float:
        assert clock
        with clock.round_child():
            return timeit(number)

    return enclosed if clock else timeit


def setup_key(benchmark: Any) -> str | None:
    """Name the set-up of a class's benchmark, if it is that of the others with its parameters."""
    method, *owners = benchmark._attr_sources
    if not (inspect.ismethod(method) and method.__self__ is owners[0] and benchmark._setups):
        return None
    own = {name.lower() for name in dir(method)} & {"setup", "teardown", "params", "skip_params"}
    # Other values may differ between two methods, and yet have one name.
    if all(type(value) in _LITERALS for axis in benchmark._params for value in axis):
        own.discard("params")
    kind = type(owners[0])
    return None if own or benchmark.setup_cache_key else f"{kind.__module__}.{kind.__qualname__}"


def set_up(benchmark: Any) -> Setup:
    if benchmark.setup_cache_key is not None:
        with open("cache.pickle", "rb") as file:
            cache = pickle.load(file)
        if hasattr(benchmark, "set_cache"):
            benchmark.set_cache(cache)
        elif cache is not None:  # asv_runner before 0.3 passes it as a parameter.
            benchmark.insert_param(cache)
    started = time.perf_counter()
    return Setup(benchmark, benchmark.do_setup(), time.perf_counter() - started)


def run_set_up(setup: Setup, run: Callable[[], Any]) -> Any:
    dropped = watch_for_dropped_coroutines()
    try:
        if setup.is_skipped:
            raise Skipped
        value = run()
    except SkipNotImplemented:
        raise Skipped from None
    finally:
        setup.benchmark.do_teardown()
    if dropped:
        raise TypeError("it returns a coroutine, which nothing awaits; declare it with async def")
    return value


def watch_for_dropped_coroutines() -> list[object]:
    dropped: list[object] = []
    show = warnings.showwarning

    def note(message: Any, category: Any, filename: str, *rest: Any) -> None:
        if "never awaited" in str(message) and re.search("timeit-src|asv_runner", filename):
            dropped.append(message)
        show(message, category, filename, *rest)

    warnings.showwarning = note  # type: ignore[assignment]
    return dropped


def awaiting(function: Any) -> Any:
    """Make a coroutine function run to its end. asv would time only the making of the coroutine."""
    if not any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function)))):
        return function

    def run(*args: Any) -> Any:
        result = function(*args)
        return event_loop().run_until_complete(result) if inspect.isawaitable(result) else result

    run.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    return types.MethodType(lambda _, *args: run(*args), run) if inspect.ismethod(function) else run


@functools.lru_cache(None)
def event_loop() -> Any:
    import asyncio

    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    return loop


def stable_names(params: list[list[str]]) -> list[list[str]]:
    """Name parameters alike in every process: without addresses, and with their sets sorted."""
    axes = []
    for axis in params:
        names = [_SET.sub(sort_set, _ADDRESS.sub("", name)) for name in axis]
        counts, seen = Counter(names), {name: itertools.count() for name in names}
        axes.append([f"{at} ({next(seen[at])})" if counts[at] > 1 else at for at in names])
    return axes


def sort_set(match: re.Match[str]) -> str:
    """Sort a set of strings or objects. Numbers keep asv's order, which does not vary."""
    inside, text = match[0][1:-1], match.string
    is_in_a_string = any(at.start() < match.start() < at.end() for at in _QUOTED.finditer(text))
    if is_in_a_string or not _QUOTED.search(inside) or ":" in _QUOTED.sub("", inside):
        return match[0]
    return "{" + ", ".join(sorted(item.strip() for item in _SET_ITEM.findall(inside))) + "}"


def import_errors(name: str) -> Iterator[tuple[str, str]]:
    try:
        module = importlib.import_module(name)
    except Exception:
        yield name, traceback.format_exc()
        return
    for inner in pkgutil.iter_modules(getattr(module, "__path__", []), f"{name}."):
        yield from import_errors(inner.name)
