"""Runs benchmarks through asv_runner, one timed sample at a time, as the tracker asks.

usage: worker.py SOCKET_FD BENCHMARK_DIR

Each job runs in a fork of its own. Messages are lines of JSON, in strict turns.
"""

from __future__ import annotations

import importlib
import io
import json
import os
import pickle
import pkgutil
import socket
import sys
import time
import traceback
import types
from collections.abc import Iterator
from typing import Any

from asv_runner import discovery
from asv_runner.benchmarks.mark import SkipNotImplemented
from asv_runner.setup_cache import _setup_cache


class WaitAwareClock:
    """The wall clock, which also adds up how long the thread stood waiting for a core.

    A timer calls it in turns, to start and to stop. The wait is read outside the timed span.
    """

    SCHEDULER_STATISTICS = "/proc/thread-self/schedstat"

    def __init__(self) -> None:
        self.statistics = os.open(self.SCHEDULER_STATISTICS, os.O_RDONLY)
        self.running = False
        self.waited = 0.0

    def __call__(self) -> float:
        if self.running:
            now = time.perf_counter()
            self.waited += self.total_wait()
            self.running = False
            return now
        self.waited -= self.total_wait()
        self.running = True
        return time.perf_counter()

    def total_wait(self) -> float:
        return int(os.pread(self.statistics, 128, 0).split()[1]) / 1e9


class Worker:
    def __init__(self, connection: socket.socket, suite: str) -> None:
        self.stream = connection.makefile("rwb")
        self.suite = suite

    def send(self, **message: Any) -> None:
        self.stream.write(json.dumps(message).encode() + b"\n")
        self.stream.flush()

    def receive(self) -> Any:
        return json.loads(self.stream.readline() or "{}")

    def serve(self) -> None:
        while request := self.receive():
            if request.pop("preimport"):
                discovery.update_sys_path(self.suite)
                list(discovery.disc_benchmarks(self.suite, ignore_import_errors=True))
            sys.stdout.flush()
            child = os.fork()
            if child == 0:
                self.run_job(request)
            status = os.waitpid(child, 0)[1]
            signalled = os.WIFSIGNALED(status)
            self.send(exited=-os.WTERMSIG(status) if signalled else os.WEXITSTATUS(status))

    def run_job(self, request: dict[str, Any]) -> None:
        status = 1
        try:
            os.chdir(request.pop("directory"))
            self.send(result=getattr(self, request.pop("job"))(**request))
            status = 0
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)

    def discover(self) -> Any:
        """asv's listing, and an entry for each module that this commit cannot import."""
        discovery.update_sys_path(self.suite)
        errors = dict(import_errors(os.path.basename(self.suite)))
        # asv gives up at the first such module, so it is shown empty ones.
        sys.modules.update({name: types.ModuleType(name) for name in errors})
        listing = io.StringIO()
        discovery.list_benchmarks(self.suite, listing)
        return json.loads(listing.getvalue()) + [
            {"name": name.partition(".")[2], "import_error": error}
            for name, error in errors.items()
        ]

    def inventory(self) -> dict[str, Any]:
        import importlib.metadata
        import pathlib
        import platform

        # What was built in this environment's own directory is the project, by whatever name.
        built_here = pathlib.Path(os.environ["ASV_ENV_DIR"]).as_uri()
        packages: dict[str, str] = {}
        for each in importlib.metadata.distributions():
            if built_here not in (each.read_text("direct_url.json") or ""):
                packages.setdefault(each.metadata["Name"] or "", each.version or "")
        return {"python": platform.python_version(), "packages": packages}

    def setup_cache(self, benchmark_id: str) -> None:
        _setup_cache((self.suite, benchmark_id, "{}"))

    def describe(self, benchmark_id: str) -> Any:
        benchmark = discovery.get_benchmark_from_name(self.suite, benchmark_id)
        for source in benchmark._attr_sources:
            if hasattr(source, "describe_benchmark"):
                return source.describe_benchmark(benchmark.name, *benchmark._current_params)
        return None

    def measure(self, benchmark_id: str) -> float | None:
        """Run a benchmark as asv does. Gives None where it skips itself, and 0 once timed."""
        benchmark = discovery.get_benchmark_from_name(self.suite, benchmark_id)
        if benchmark.setup_cache_key is not None:
            with open("cache.pickle", "rb") as cache:
                benchmark.set_cache(pickle.load(cache))
        skipped = benchmark.do_setup()
        try:
            if skipped:
                return None
            if not hasattr(benchmark, "benchmark_timing"):
                return float(benchmark.do_run())
            self.time_on_request(benchmark)
            return 0.0
        except SkipNotImplemented:
            return None
        finally:
            benchmark.do_teardown()

    def time_on_request(self, benchmark: Any) -> None:
        """Leave the timer, the warm-up and `number` to asv, and take over only its sample loop."""
        warm_up = benchmark.benchmark_timing
        clock = None
        on_wall_clock = getattr(benchmark, "timer", None) is time.perf_counter
        if on_wall_clock and os.path.exists(WaitAwareClock.SCHEDULER_STATISTICS):
            clock = benchmark.timer = WaitAwareClock()

        def serve_samples(timer: Any, least: int, most: int, **limits: Any) -> Any:
            number = warm_up(timer, 0, 0, **limits)[1]
            self.send(number=number, once=most == 1)
            while request := self.receive():
                self.send(**sample(timer, clock, **request))
            return [], number

        benchmark.benchmark_timing = serve_samples
        benchmark.do_run()


def import_errors(name: str) -> Iterator[tuple[str, str]]:
    try:
        module = importlib.import_module(name)
    except Exception:
        yield name, traceback.format_exc()
        return
    for inner in pkgutil.iter_modules(getattr(module, "__path__", []), f"{name}."):
        yield from import_errors(inner.name)


def sample(timer: Any, clock: WaitAwareClock | None, number: int, core: int | None) -> Any:
    if core is not None:
        move_to(core)
    waited = clock.waited if clock else 0.0
    other_threads = time.process_time() - time.thread_time()
    seconds = timer.timeit(number)
    return {
        "seconds": seconds / number,
        "waited": (clock.waited - waited) / number if clock else 0.0,
        "other_threads": (time.process_time() - time.thread_time() - other_threads) / number,
    }


def move_to(core: int) -> None:
    """Start on the other side's core, unpinned, so that threads may still spread."""
    allowed = os.sched_getaffinity(0)
    if core in allowed:
        os.sched_setaffinity(0, {core})
        os.sched_setaffinity(0, allowed)


if __name__ == "__main__":
    sys.path = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    os.set_inheritable(int(sys.argv[1]), False)
    Worker(socket.socket(fileno=int(sys.argv[1])), sys.argv[2]).serve()
