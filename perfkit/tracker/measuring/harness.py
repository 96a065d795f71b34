"""The harness: it lists and runs the benchmarks of one build."""

import math
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from perfkit.errors import PerfkitError
from perfkit.tracker.builds.revision import Build, Unmeasurable
from perfkit.tracker.measuring.differences import Differences
from perfkit.tracker.measuring.setup_cache import SetupCache
from perfkit.tracker.measuring.suite import Benchmark, ListedSuite, Listing
from perfkit.tracker.measuring.worker import WorkerProcess
from perfkit.tracker.project import Project

_IMPORT_SECONDS = 600.0
_VALGRIND_SLOWDOWN = 100


class Sample(NamedTuple):
    seconds: float
    waited: float
    """Of those seconds, how long the thread was ready to run while its core was taken."""
    other_threads: float
    """The CPU time of the process's other threads."""


class Launch(NamedTuple):
    """How a worker is started. Jobs share a worker while this stays the same."""

    seed: int = 0
    """Python's hash seed, unless the environment sets one."""
    is_counted: bool = False
    watched: Differences | None = None


@dataclass
class Sampler:
    """A benchmark that is being set up, and can then be asked for samples."""

    worker: WorkerProcess
    timeout: float

    def ready(self) -> dict[str, Any]:
        """Wait for its `result`, or for a timed one's `number`, `turns` and `once`."""
        return self.worker.receive(self.timeout)

    def sample(self, number: int, core: int | None, **member: int) -> Sample:
        self.worker.send(number=number, core=core, **member)
        return Sample(**self.worker.receive(self.timeout))

    def profile(self, number: int, seconds: float, interval: float, core: int | None) -> float:
        """Profile for so many seconds, and return how long `number` calls took."""
        self.worker.send(number=number, seconds=seconds, interval=interval, core=core)
        return float(self.worker.receive(self.timeout)["span"])

    def finish(self) -> Any:
        self.worker.send()
        return self.worker.receive(self.timeout)["result"]


class Harness:
    """The framework that finds and calls benchmarks is an adapter in the worker process."""

    def __init__(self, build: Build, project: Project) -> None:
        self.build = build
        self._project = project
        self._worker: WorkerProcess | None = None
        self._worker_key: tuple[Launch, str | None] | None = None
        self._caches: dict[str, SetupCache] = {}
        self._directory: Path | None = None

    def close(self) -> None:
        """End the worker. The next job starts another."""
        if self._worker:
            self._worker.close()

    def list(self, launch: Launch) -> Listing:
        """List the suite. A fork server is started with `launch`, so the next job can reuse it."""
        revision = self.build.revision
        is_shared = self._project.config.launch_method == "forkserver"
        try:
            worker = self._start("discover", None, launch if is_shared else Launch())
            listing: Listing = worker.receive(_IMPORT_SECONDS)["result"]
            suite = ListedSuite.of(listing, self._project)
            if suite.import_errors and not suite.benchmarks:
                raise Unmeasurable(revision, "build", next(iter(suite.import_errors.values())))
        except Unmeasurable as error:
            raise Unmeasurable(
                revision, "build", f"the suite cannot be imported: {error}"
            ) from None
        for entry in listing:
            if key := entry.get("setup_cache_key"):  # It may hold the path of the suite's copy.
                copy, original = str(self.build.suite), str(self._project.benchmark_dir)
                entry["setup_cache_key"] = key.replace(copy, original)
        return listing

    def prepare(self, benchmark: Benchmark, launch: Launch) -> None:
        """Run the benchmark's `setup_cache`, once a build."""
        if benchmark.cache_key and benchmark.cache_key not in self._caches:
            cache = SetupCache(self.build, self._new_directory())
            plain = launch._replace(is_counted=False)
            worker = self._start("setup_cache", benchmark, plain, cache.directory)
            done = worker.receive(benchmark.cache_timeout)["result"]
            cache.save(done["written"])
            cache.touches_changes = done["touched"]
            self._caches[benchmark.cache_key] = cache

    def sampler(self, benchmark: Benchmark, launch: Launch) -> Sampler:
        """Start a prepared benchmark without waiting, so that two sides can set up at once."""
        cache = self._caches.get(benchmark.cache_key or "")
        worker = self._start(
            "measure",
            benchmark,
            launch,
            counts=str(self.build.scratch) if launch.is_counted else None,
            overwritten=cache.overwritten() if cache else [],
        )
        return Sampler(worker, benchmark.timeout * (_VALGRIND_SLOWDOWN if launch.is_counted else 1))

    def group_sampler(self, group: Sequence[Benchmark], launch: Launch) -> Sampler:
        """Start prepared benchmarks in one process. A sample names its `member` by index."""
        others = [each.address for each in group[1:]]
        worker = self._start("measure_group", group[0], launch, others=others)
        return Sampler(worker, sum(each.timeout for each in group))

    def tracer(self, benchmark: Benchmark, launch: Launch) -> Sampler | None:
        """Start a prepared benchmark under watch, unless its `setup_cache` already saw a change."""
        cache = self._caches.get(benchmark.cache_key or "")
        if cache and cache.touches_changes:
            return None
        return Sampler(self._start("trace", benchmark, launch), benchmark.timeout)

    def profiler(
        self, job: str, benchmark: Benchmark, launch: Launch, timeout: float, **arguments: Any
    ) -> Sampler:
        """Start the job `profile` or `allocations` on a prepared benchmark."""
        return Sampler(self._start(job, benchmark, launch, **arguments), timeout)

    def record(self, benchmark: Benchmark, launch: Launch, number: int | None) -> Any:
        """Run one round of a prepared benchmark as asv would. NaN means that it skips itself."""
        worker = self._start("record", benchmark, launch, number=number)
        try:
            return worker.receive(benchmark.timeout)["result"]
        except Unmeasurable as error:
            if error.stage != "skip":
                raise
            return math.nan

    def describe(self, benchmark: Benchmark, launch: Launch) -> Any:
        return self._start("describe", benchmark, launch).receive(benchmark.timeout)["result"]

    def _start(
        self,
        job: str,
        benchmark: Benchmark | None,
        launch: Launch,
        directory: Path | None = None,
        **arguments: Any,
    ) -> WorkerProcess:
        method, preload, shared = self._project.config.launch_method, None, None
        if method == "forkserver":
            preload = shared = "suite"
        elif benchmark and method != "spawn" and not benchmark.needs_own_import:
            preload, shared = "module", benchmark.module
        if self._worker is None or self._worker.closed or self._worker_key != (launch, shared):
            self.close()
            launcher = self._valgrind() if launch.is_counted else ()
            adapter = self._project.settings.harness
            self._worker = WorkerProcess(self.build, adapter, launch.seed, launcher)
            self._worker_key = launch, shared
            arguments["watched"] = launch.watched
        if benchmark:
            arguments["benchmark"] = benchmark.address
            if cache := self._caches.get(benchmark.cache_key or ""):
                cache.restore()
                directory = cache.directory
        where = str(directory or self._empty_directory())
        self._worker.send(job=job, directory=where, preload=preload, **arguments)
        return self._worker

    def _valgrind(self) -> tuple[str, ...]:
        if not shutil.which("valgrind"):
            raise PerfkitError("counting instructions needs valgrind; install it, or measure time")
        counts = f"--callgrind-out-file={self.build.scratch}/counts.%p"
        return "valgrind", "--quiet", "--tool=callgrind", "--dump-before=getppid", counts

    def _new_directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.build.scratch))

    def _empty_directory(self) -> Path:
        if self._directory:
            shutil.rmtree(self._directory, ignore_errors=True)
        self._directory = self._new_directory()
        return self._directory
