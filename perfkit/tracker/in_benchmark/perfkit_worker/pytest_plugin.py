"""Stands in for pytest-benchmark's and pytest-codspeed's plugins, which need not be installed."""

from __future__ import annotations

import importlib
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from .marks import mark_searches
from .pytest_fixture import BenchmarkFixture

FIXTURES = MARKERS = ("benchmark", "codspeed_benchmark")

# A project's `addopts` may hold any of these, and its conftest.py may ask for them.
_FLAGS = "autosave disable disable-gc enable only quiet save-data skip verbose"
_VALUES = (
    "calibration-precision columns compare compare-fail confidence cprofile cprofile-dump "
    "cprofile-loops cprofile-top group-by histogram json max-time min-rounds min-time name netrc "
    "precision save sort storage time-unit warmup warmup-iterations"
)
_CODSPEED_VALUES = "max-rounds max-time mode warmup-time"
# Benchmarks run, and nothing traces, repeats, interrupts, reseeds or distributes them.
_OVERRIDES = {
    "benchmark_disable": False,
    "benchmark_enable": True,
    "benchmark_only": True,
    "benchmark_skip": False,
    "cov_source": [],
    "dist": "no",
    "doctestmodules": False,
    "maxfail": 0,
    "randomly_seed": 0,
    "reruns": 0,
    "timeout": 0,
    "usepdb": False,
}


class BenchmarkPlugin:
    def __init__(self) -> None:
        self.fixture: BenchmarkFixture
        self.collection_errors: dict[str, str] = {}
        """By node id."""
        self.collection_skips: dict[str, str] = {}
        self.outcomes: list[tuple[Any, Any]] = []
        """The report and the exception of each phase of the test that did not pass."""

    def pytest_addoption(self, parser: Any) -> None:
        group = parser.getgroup("benchmark")
        for name in _FLAGS.split():
            group.addoption(f"--benchmark-{name}", action="store_true")
        for prefix, names in (("benchmark", _VALUES), ("codspeed", _CODSPEED_VALUES)):
            for name in names.split():
                group.addoption(f"--{prefix}-{name}", nargs="?")
        group.addoption("--benchmark-timer", type=import_timer, default=time.perf_counter)
        group.addoption("--codspeed", action="store_true")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self, early_config: Any) -> Iterator[None]:
        override(early_config.known_args_namespace)  # pytest-cov starts in this hook.
        yield

    def prepare(self, config: Any) -> None:
        override(config.option)
        if re.search(r"\bnot\s+\(?\w*(bench|perf)", config.option.markexpr):
            config.option.markexpr = ""
        for name in MARKERS:
            config.addinivalue_line("markers", f"{name}: a benchmark, or its settings")
        # A conftest.py may implement pytest-benchmark's hooks, which shape only its own report.
        config.pluginmanager.check_pending = lambda: None

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self.collection_errors[report.nodeid] = re.sub(r"(?m)^E\s+", "", report.longreprtext)
        elif report.skipped:
            reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr
            self.collection_skips[report.nodeid] = re.sub("^Skipped: ", "", str(reason))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: Any, items: list[Any]) -> None:
        if hasattr(config.option, "timeout"):  # pytest-timeout's marker outranks its option.
            for item in items:
                item.add_marker(pytest.mark.timeout(0), append=False)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> Iterator[None]:
        outcome: Any = yield
        if not (report := outcome.get_result()).passed:
            self.outcomes.append((report, call.excinfo))

    @pytest.fixture
    def benchmark(self) -> Iterator[BenchmarkFixture]:
        with self.fixture.cleanup:
            yield self.fixture

    @pytest.fixture
    def codspeed_benchmark(self) -> BenchmarkFixture:
        return self.fixture

    @pytest.fixture
    def benchmark_weave(self, benchmark: BenchmarkFixture) -> Callable[..., None]:
        return benchmark.weave


class OnlyOnTheWay:
    """Keeps pytest from looking at every file in the folders above the one that it collects."""

    def __init__(self, path: str) -> None:
        self.path = os.path.abspath(path) + os.sep

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Any) -> bool | None:
        path = f"{collection_path}{os.sep}"
        return None if self.path.startswith(path) or path.startswith(self.path) else True


def search_only_for(path: str) -> list[object]:
    """Give the plugins that keep pytest's search for tests out of a footprint."""
    for name in ("_pytest.main", "_pytest.python", "_pytest.pathlib"):
        mark_searches(sys.modules[name], "scandir")
    return [OnlyOnTheWay(path)] if hasattr(pytest, "Dir") else []


def override(options: Any) -> None:
    vars(options).update({key: at for key, at in _OVERRIDES.items() if hasattr(options, key)})


def import_timer(name: str) -> Any:
    module, _, function = name.rpartition(".")
    return getattr(importlib.import_module(module), function)
