"""Serves the tracker's jobs, each in a fork of its own where forking changes nothing.

usage: python -m perfkit_worker SOCKET_FD ADAPTER SUITE_DIR LIBRARIES_DIR

Messages are lines of JSON, in strict turns. A job's last message holds `result`.

A request lists the stages that lead up to its job, such as an import. A process holds each stage,
and forks for every request that shares it, until an empty request ends that process.
"""

from __future__ import annotations

import importlib
import json
import os
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from .adapter import Adapter, Failed, Skipped, TimedBenchmark
from .bytecode import compile_imported
from .clocks import InstructionClock, WallClock
from .early_imports import import_early, libraries_among, void_trace
from .marks import IS_WATCHED, mark, mark_searches
from .profiling import make_profiler
from .sampling import sample, warm_up, watch_calls
from .watching import Watch


class Worker:
    def __init__(self, connection: socket.socket, adapter: Adapter, prober: Any) -> None:
        self.stream = connection.makefile("rwb")
        self.adapter = adapter
        self.prober = prober
        self.watch_of_setup: dict[str, Any] | None = None

    def send(self, **message: Any) -> None:
        self.stream.write(json.dumps(message).encode() + b"\n")
        self.stream.flush()

    def receive(self) -> Any:
        return json.loads(self.stream.readline() or "{}")

    def serve(self, request: dict[str, Any], depth: int = 0) -> NoReturn:
        """Serve a request of which earlier processes hold the first `depth` stages."""
        status = 1
        try:
            os.chdir(request["directory"])
            stages, arguments = request["stages"], request["arguments"]
            if depth < len(stages) and self.take_stage(stages[depth], arguments.get("benchmark")):
                while request:
                    self.in_fork(partial(self.serve, request, depth + 1))
                    request = self.receive()
            else:
                self.send(**self.run_job(request["job"], arguments), held=depth)
            status = 0
        except BaseException:
            traceback.print_exc()
        finally:
            with suppress(OSError, ValueError):
                sys.stdout.flush()
                sys.stderr.flush()
            os._exit(status)

    def in_fork(self, work: Callable[[], None]) -> None:
        """Do work that ends its process, and tell the tracker how that ended."""
        sys.stdout.flush()
        if (child := os.fork()) == 0:
            mark("fork")
            work()
        status = os.waitpid(child, 0)[1]
        mark("join")
        signalled = os.WIFSIGNALED(status)
        self.send(exited=-os.WTERMSIG(status) if signalled else os.WEXITSTATUS(status))

    def take_stage(self, named: list[Any], benchmark: Any) -> bool:
        """Do a stage's work, and return whether forks may share it."""
        stage, key = named
        if stage == "suite":  # asv's fork server shares it whatever it holds.
            self.adapter.load(None)
            return True
        before, files = open_resources(), os.listdir()
        if stage == "setup":
            watch = Watch()
            is_set_up = self.adapter.set_up(benchmark)
            self.watch_of_setup = report = watch.report()
            return is_set_up and not report["has_children"] and open_resources() == before
        if stage == "libraries":
            told = len(self.prober.told), len(self.prober.compiled)
            import_early(key, self.prober.own)
            is_unmet = told == (len(self.prober.told), len(self.prober.compiled))
            if not (is_unmet and open_resources() == before and os.listdir() == files):
                void_trace()
            return True
        self.adapter.load_base(key) if stage == "base" else self.adapter.load(benchmark)
        return open_resources() == before and os.listdir() == files

    def run_job(self, job: str, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            return {"result": getattr(self, job)(**arguments)}
        except Skipped:
            return {"result": None, "skipped": True}
        except Failed as error:
            return {"result": None, "failed": str(error)}

    def discover(self) -> Any:
        return self.adapter.discover()

    def describe(self, benchmark: str) -> Any:
        return self.adapter.describe(benchmark)

    def setup_cache(self, benchmark: str) -> Any:
        watch = Watch()
        self.adapter.setup_cache(benchmark)
        return watch.report()

    def record(self, benchmark: str, number: int | None) -> Any:
        return self.adapter.record(benchmark, number)

    def measure(self, benchmark: str, counts: str | None) -> Any:
        """Give a benchmark's value, or take samples of its time for as long as they are asked."""
        clock = InstructionClock(counts) if counts else WallClock()

        def serve_samples(timed: TimedBenchmark) -> None:
            self.send(**warm_up(timed, is_counted=bool(counts)))
            while request := self.receive():
                self.send(**sample(timed, clock, **request))
            if not counts:
                compile_imported()

        return self.adapter.run(benchmark, clock, serve_samples)

    def measure_group(self, benchmark: str, others: list[str]) -> None:
        """Keep several timed benchmarks set up, and take samples of whichever is asked for."""
        clock, addresses = WallClock(), [benchmark, *others]
        members: list[TimedBenchmark] = []

        def set_up_the_rest(timed: TimedBenchmark) -> None:
            members.append(timed)
            if len(members) < len(addresses):
                self.adapter.run(addresses[len(members)], clock, set_up_the_rest)
                return
            self.send(members=[warm_up(each, is_counted=False) for each in members])
            while request := self.receive():
                self.send(**sample(members[request.pop("member")], clock, **request))

        self.adapter.run(benchmark, clock, set_up_the_rest)

    def watch(self, benchmark: str) -> Any:
        """Run a benchmark briefly under the tracer, and then for longer if that is asked."""
        watch = Watch(self.watch_of_setup)

        def ask_for_seconds() -> float | None:
            self.send(waits=True)
            return self.receive().get("seconds")  # type: ignore[no-any-return]

        def call(timed: TimedBenchmark) -> None:
            watch.start_calls()
            if self.prober:
                self.prober.is_calling = True
            watch_calls(timed, ask_for_seconds)

        report = {"value": self.adapter.run(benchmark, None, call), **watch.report()}
        own = self.prober.own if self.prober else ("",)
        return {**report, "imported": libraries_among(report["imported"], own)}

    def profile(self, benchmark: str, **settings: Any) -> Any:
        """Take profiled turns for as long as they are asked, and give the profiler's report."""
        clock = make_profiler(**settings)

        def serve_turns(timed: TimedBenchmark) -> None:
            self.send(**warm_up(timed, is_counted=False))
            while request := self.receive():
                self.send(span=clock.take_turn(timed, **request))

        self.adapter.run(benchmark, clock, serve_turns)
        return clock.report()

    def allocations(self, benchmark: str, peak: int | None) -> Any:
        """Give the peak of the traced memory or, once that is known, the stacks' bytes at it."""
        from . import allocations  # Its imports would add to every peak.

        def run() -> None:
            self.adapter.run(benchmark, None, lambda _: None)

        if peak is None:
            self.adapter.load(benchmark)
            return allocations.find_peak(run)
        imported = allocations.held_after(lambda: self.adapter.load(benchmark))
        return imported + allocations.PeakWatcher(peak).watch(run)


def open_resources() -> tuple[object, ...]:
    """List what a fork would lose, or would share with other forks."""
    # Some thread pools end before a fork and start again after it, which is safe.
    if (child := os.fork()) == 0:
        os._exit(0)
    os.waitpid(child, 0)
    threads = count_threads() if sys.platform == "linux" else object()
    return threads, threading.active_count(), sorted(open_files())


def count_threads() -> int:
    """Leave out jemalloc's, which comes with pyarrow, and which a fork can do without."""
    count = 0
    for thread in os.listdir("/proc/self/task"):
        with suppress(OSError), open(f"/proc/self/task/{thread}/comm", "rb") as name:
            count += not name.read().startswith(b"jemalloc_bg_thd")
    return count


def open_files() -> Iterator[str]:
    """Copies of the standard streams and the null device, which pytest opens, may be shared."""
    shareable = [os.stat(each) for each in (1, 2, os.devnull)]
    for name in os.listdir("/dev/fd"):
        with suppress(OSError):
            if not any(os.path.samestat(os.fstat(int(name)), each) for each in shareable):
                yield name


def guard_children() -> None:
    """Give the import guard to a child even if the benchmark chooses its environment."""
    start = subprocess.Popen.__init__
    guard, directory = os.environ["PERFKIT_GUARD"], os.environ["PYTHONPATH"].split(os.pathsep)[0]

    def start_guarded(self: Any, *args: Any, **options: Any) -> None:
        if (given := options.get("env")) is not None:
            path = os.pathsep.join(filter(None, [directory, given.get("PYTHONPATH")]))
            options["env"] = {**given, "PERFKIT_GUARD": guard, "PYTHONPATH": path}
        start(self, *args, **options)

    subprocess.Popen.__init__ = start_guarded  # type: ignore[method-assign]


def main() -> None:
    descriptor, adapter, suite, libraries = sys.argv[1:]
    sys.path[:] = [each for each in sys.path if each != os.getcwd()]
    sys.path.append(libraries)  # The environment's own copies come first.
    os.set_inheritable(int(descriptor), False)
    guard_children()
    if IS_WATCHED:
        mark_searches(
            vars(importlib.import_module("importlib.metadata")).get("FastPath"), "children"
        )
    if prober := getattr(sys.modules.get(f"{__package__}.probing"), "prober", None):
        prober.is_calling = False
    module = importlib.import_module(f"{__package__}.{adapter}_adapter")
    worker = Worker(socket.socket(fileno=int(descriptor)), module.open_suite(suite), prober)
    worker.serve(worker.receive())


if __name__ == "__main__":
    main()
