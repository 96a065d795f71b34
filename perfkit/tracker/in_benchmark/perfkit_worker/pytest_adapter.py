"""Runs the benchmarks of a pytest suite, with pytest's own collection and fixtures."""

from __future__ import annotations

import hashlib
import importlib.util
import inspect
import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .adapter import Failed, Skipped, TimedBenchmark
from .bytecode import compile_imported
from .clocks import Clock
from .pytest_fixture import SAMPLE_SECONDS, BenchmarkFixture, EndOfTest
from .pytest_names import split_node_id
from .sampling import warm_up

_RECORDED_SAMPLES = 10
_RECORDED_SECONDS = 2.0


class PytestAdapter:
    """A process collects once: the whole suite, or the one file that its jobs come from."""

    def __init__(self, description: dict[str, Any]) -> None:
        self.is_codspeed: bool = description["uses_codspeed"] or (
            is_installed("pytest_codspeed") and not is_installed("pytest_benchmark")
        )
        self.path, self.config_file = description["path"], description["config_file"]
        self.checkout, self.directory = description["checkout"], description["directory"]
        self.root = os.path.dirname(self.config_file)
        self.items: list[Any] | None = None
        self.failure: Failed | None = None

    def discover(self) -> list[dict[str, Any]]:
        entries: dict[str, dict[str, Any]] = {}
        for item in self.collect(None):
            name, case = self.name_of(item)
            entry = entries.setdefault(name, describe_test(item, name, is_parametrized=bool(case)))
            if self.is_codspeed:
                entry["gc"] = "off"
            for axis in entry["params"]:
                axis += case
        failures = [
            {"name": split_node_id(node_id)[0] or "conftest", "import_error": error}
            for node_id, error in self.plugin.collection_errors.items()
            if not entries or self.may_hold_benchmarks(node_id)
        ]
        skips = [
            {"name": split_node_id(node_id)[0], "import_error": reason, "skips": True}
            for node_id, reason in self.plugin.collection_skips.items()
            if self.may_hold_benchmarks(node_id)
        ]
        compile_imported()
        return [*entries.values(), *failures, *skips]

    def load_base(self, modules: list[str]) -> None:
        """A conftest.py may have to run before the project is imported."""
        importlib.import_module(f"{__package__}.pytest_plugin")

    def load(self, benchmark: str | None) -> None:
        here = os.getcwd()
        with suppress(Failed):  # The job will tell.
            self.collect(benchmark)
        os.chdir(here)

    def setup_cache(self, benchmark: str) -> None:
        """Fixtures of every scope are made in the process that uses them."""

    def run(
        self, benchmark: str, clock: Clock | None, use: Callable[[TimedBenchmark], None]
    ) -> float | None:
        name, _, case, _ = json.loads(benchmark)
        found = (each for each in self.collect(benchmark) if self.name_of(each) == (name, case))
        if (item := next(found, None)) is None:
            raise Failed("pytest does not collect it again; give its parameters ids that stay")
        fixture = self.plugin.fixture = BenchmarkFixture(item, clock, use, self.is_codspeed)
        if not self.has_fixture(item):
            fixture.time_whole_test(item)
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
        for report, error in self.plugin.outcomes:
            if report.skipped and not fixture.is_measured:
                raise Skipped
            if report.failed and not (error and error.errisinstance(EndOfTest)):
                raise Failed(describe_failure(report, error))
        if not fixture.is_used:
            raise Skipped
        if not fixture.is_measured:
            raise Failed("the timed function raises an exception, which the test catches")
        return None

    def record(self, benchmark: str, number: int | None) -> Any:
        result: dict[str, Any] = {"samples": []}

        def take_samples(timed: TimedBenchmark) -> None:
            chosen = warm_up(timed, is_counted=False)
            calls = result["number"] = number or chosen["number"] * chosen["turns"]
            end = time.monotonic() + _RECORDED_SECONDS
            for _ in range(timed.most_samples or _RECORDED_SAMPLES):
                result["samples"].append(timed.timeit(calls) / calls)
                if time.monotonic() > end:
                    break

        self.run(benchmark, None, take_samples)
        return result

    def describe(self, benchmark: str) -> Any:
        return None

    def collect(self, benchmark: str | None) -> list[Any]:
        os.chdir(self.directory)
        if self.items is None and self.failure is None:
            path = os.path.join(self.root, json.loads(benchmark)[3]) if benchmark else self.path
            try:
                self.items = self.start_session(path)
            except (Exception, SystemExit) as error:
                cause = getattr(error, "cause", error)  # pytest wraps a conftest.py's error.
                lines = [each for each in str(cause).strip().splitlines() if each] or [""]
                line = next((each for each in lines if "error: " in each), lines[0])
                text = line.rpartition("error: ")[2]
                if text.startswith("unrecognized arguments"):
                    text = f"{text[:200]} (a pytest plugin may be missing from this Python)"
                place = getattr(error, "path", None) if cause is not error else None
                file = f"{os.path.relpath(place, self.checkout)}: " if place else ""
                self.failure = Failed(f"{file}{type(cause).__name__}: {text}"[:300])
        if self.failure:
            raise self.failure
        return self.items or []

    def start_session(self, path: str) -> list[Any]:
        """Do what `pytest.main` does before its loop, so that forks can share the collection."""
        import pytest
        from _pytest.config import _prepareconfig

        from .pytest_plugin import FIXTURES, MARKERS, BenchmarkPlugin, search_only_for

        self.plugin, self.fixtures = BenchmarkPlugin(), set(FIXTURES)
        plugins = [self.plugin, *search_only_for(path)]
        arguments = [
            *("-p", "no:benchmark", "-p", "no:codspeed", "--assert=plain", "--capture=no"),
            *("-c", self.config_file, "--tb=short", "--color=no", "-o", "required_plugins="),
            *("-o", f"cache_dir={os.environ['TMPDIR']}/pytest-cache"),
            # pytest would read a bracket in the checkout's own path as a test's parameters.
            os.path.join(os.curdir, os.path.relpath(path)),
        ]
        config = _prepareconfig(arguments, plugins)
        self.plugin.prepare(config)
        config._do_configure()
        session = pytest.Session.from_config(config)
        config.hook.pytest_sessionstart(session=session)
        try:
            config.hook.pytest_collection(session=session)
        except pytest.UsageError:
            if not self.plugin.collection_errors:
                raise
        # Under pytest-benchmark, its marker only holds settings.
        markers = MARKERS if self.is_codspeed else ["codspeed_benchmark"]
        return [
            item
            for item in session.items
            if self.has_fixture(item) or any(map(item.get_closest_marker, markers))
        ]

    def has_fixture(self, item: Any) -> bool:
        return not self.fixtures.isdisjoint(getattr(item, "fixturenames", ()))

    def name_of(self, item: Any) -> tuple[str, list[str]]:
        """A parameter may be a file's path, which differs between the two sides of a pair."""
        escaped = (self.checkout + os.sep).encode("unicode_escape").decode()
        return split_node_id(item.nodeid.replace(escaped, ""))

    def may_hold_benchmarks(self, node_id: str) -> bool:
        """An ordinary test that cannot be imported has no bearing on a verdict."""
        with suppress(OSError), open(os.path.join(self.root, node_id.split("::")[0]), "rb") as file:
            return b"bench" in file.read()
        return True


def open_suite(suite: str) -> PytestAdapter:
    with open(suite, "rb") as file:
        return PytestAdapter(json.load(file))


def is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def describe_test(item: Any, name: str, is_parametrized: bool) -> dict[str, Any]:
    """Make a test's entry of benchmarks.json."""
    code = ""
    with suppress(AttributeError, OSError, TypeError):
        code = inspect.getsource(item.function)
    return {
        "name": name,
        "source_file": item.nodeid.partition("::")[0],
        "code": code,
        "version": hashlib.sha256(code.encode()).hexdigest(),
        "params": [[]] if is_parametrized else [],
        "param_names": ["id"] if is_parametrized else [],
        "type": "time",
        "unit": "seconds",
        "number": 0,
        "rounds": 2,
        "sample_time": SAMPLE_SECONDS,
        "warmup_time": -1,
    }


def describe_failure(report: Any, error: Any) -> str:
    if error is None:
        return str(report.longrepr)[:300]
    if error.errisinstance(Failed):
        return str(error.value)
    if missing := getattr(error.value, "argname", None):
        return f"the fixture {missing!r} is not found; install the plugin that provides it"
    place, line = error.traceback[-1], error.exconly().partition("\n")[0][:300]
    return f"{line} ({os.path.basename(str(place.path))}, line {place.lineno + 1})"
