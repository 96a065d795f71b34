"""The harness: it lists and runs the benchmarks of one build."""

import ast
import math
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from perfkit.errors import PerfkitError
from perfkit.tracker.builds.guard import Layout
from perfkit.tracker.builds.revision import Build, Unmeasurable
from perfkit.tracker.footprints.footprint import Footprint
from perfkit.tracker.measuring.setup_cache import SetupCache
from perfkit.tracker.measuring.suite import Benchmark, ListedSuite, Listing
from perfkit.tracker.measuring.worker import Stage, WorkerProcess
from perfkit.tracker.project import Project

_IMPORT_SECONDS = 600.0
_VALGRIND_SLOWDOWN = 100
_MISSING_MODULE = re.compile(r"No module named '([\w.]+)'")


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
    is_watched: bool = False
    """Whether it runs under the tracer, and so gives a footprint and no timed sample."""
    imports_late: bool = False
    """Whether the job must begin before the suite is imported."""
    probes: Path | None = None
    """The plan of the probes that a watched worker compiles into the edited modules."""

    @property
    def variables(self) -> dict[str, str]:
        """The environment's own values of these win."""
        variables = {"PYTHONHASHSEED": str(self.seed)}
        if self.is_counted:
            # Python's own allocator takes 8% more instructions where a pool happens to be full.
            variables["PYTHONMALLOC"] = "malloc"
        return variables | ({"PERFKIT_PROBES": str(self.probes)} if self.probes else {})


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


class Watcher:
    """A benchmark that runs under the tracer. Its footprint grows until the job ends."""

    def __init__(self, worker: WorkerProcess, timeout: float) -> None:
        self._worker = worker
        self._timeout = timeout
        self._reply: dict[str, Any] | None = None
        self._is_told = False
        self._footprint: Footprint | None = None

    @property
    def value(self) -> float | None:
        value = self.report.get("value")
        return value[0] if isinstance(value, list) else value

    def ready(self) -> None:
        """Wait until it has run briefly."""
        if self._reply is None:
            self._reply = self._worker.receive(self._timeout)

    def go_on(self, seconds: float) -> None:
        self._tell(seconds=seconds)

    def finish(self) -> None:
        self.ready()
        self._tell()
        if self._reply and "result" not in self._reply:
            self._reply = self._worker.receive(self._timeout)

    def footprint(self) -> Footprint:
        if self._footprint:
            return self._footprint
        assert self._worker.trace
        traced, report = self._worker.trace.footprint(), self.report
        modules = report.get("modules", ()) if traced.blind else ()
        found = traced | Footprint(
            read=frozenset(map(os.path.realpath, modules)),
            unguarded=frozenset(["a child process"] if report.get("has_children") else []),
        )
        self._footprint = found if report else None
        return found

    @property
    def report(self) -> dict[str, Any]:
        return (self._reply or {}).get("result") or {}

    def _tell(self, **request: float) -> None:
        if not (self._is_told or "result" in (self._reply or {})):
            self._is_told = True
            self._worker.send(**request)


class Harness:
    """The framework that finds and calls benchmarks is an adapter in the worker process."""

    def __init__(self, build: Build, project: Project, stdin: Path | None = None) -> None:
        self.build = build
        self._project = project
        self._variables = build.variables | {"TMPDIR": str(self._new_directory())}
        self._variables |= {"PERFKIT_INPUT": str(stdin)} if stdin else {}
        self._workers: dict[tuple[bool, bool], tuple[Launch, WorkerProcess]] = {}
        """By whether they are watched and whether they fork."""
        self._directories: dict[tuple[bool, bool], Path] = {}
        self._bases: dict[str, tuple[str, ...]] = {}
        self._caches: dict[str, SetupCache] = {}

    def close(self, *, only_busy: bool = False) -> None:
        """End the workers, or those in the middle of a job. The next job starts another."""
        for _, worker in [*self._workers.values()]:
            if worker.is_busy or not only_busy:
                worker.close()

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
            is_setup = self._project.settings.statement
            what = "the setup fails" if is_setup else "the suite cannot be imported"
            reason = f"{what}: {error}; {self._advice(error.reason)}"
            raise Unmeasurable(revision, "build", reason) from None
        for entry in listing:
            if key := entry.get("setup_cache_key"):  # It may hold the path of the suite's copy.
                copy, original = str(self.build.suite), str(self._project.benchmark_dir)
                entry["setup_cache_key"] = key.replace(copy, original)
        return listing

    def prepare(self, benchmark: Benchmark, launch: Launch) -> None:
        """Run the benchmark's `setup_cache` once a build, and again if it must now be watched."""
        cache = self._caches.get(key := benchmark.cache_key or "")
        if not key or (cache and cache.serves(is_watched=launch.is_watched, probes=launch.probes)):
            return
        if self._caches.pop(key, None) and not launch.is_watched:
            launch = Launch(is_watched=True)  # What it writes must stay known.
        launch = launch._replace(is_counted=False)
        cache = SetupCache(self.build, self._new_directory(), launch.probes)
        job = Watcher(
            self._start("setup_cache", benchmark, launch, cache.directory), benchmark.cache_timeout
        )
        job.finish()
        cache.footprint = job.footprint() if launch.is_watched else None
        cache.save()
        self._caches[key] = cache

    def cache_footprint(self, benchmark: Benchmark) -> Footprint:
        cache = self._caches.get(benchmark.cache_key or "")
        return (cache and cache.footprint) or Footprint()

    def overwritten(self, benchmark: Benchmark) -> Sequence[str]:
        """List what its `setup_cache` wrote outside the build, and another has since replaced."""
        cache = self._caches.get(benchmark.cache_key or "")
        return cache.overwritten() if cache else []

    def sampler(self, benchmark: Benchmark, launch: Launch) -> Sampler:
        """Start a prepared benchmark without waiting, so that two sides can set up at once."""
        worker = self._start(
            "measure",
            benchmark,
            launch,
            counts=str(self.build.scratch) if launch.is_counted else None,
        )
        return Sampler(worker, benchmark.timeout * (_VALGRIND_SLOWDOWN if launch.is_counted else 1))

    def group_sampler(self, group: Sequence[Benchmark], launch: Launch) -> Sampler:
        """Start prepared benchmarks in one process. A sample names its `member` by index."""
        others = [each.address for each in group[1:]]
        worker = self._start("measure_group", group[0], launch, others=others)
        return Sampler(worker, sum(each.timeout for each in group))

    def watcher(self, benchmark: Benchmark, launch: Launch, libraries: Sequence[str]) -> Watcher:
        """Start a prepared benchmark under the tracer, with `libraries` imported early."""
        worker = self._start("watch", benchmark, launch, libraries=libraries)
        return Watcher(worker, benchmark.timeout)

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
        libraries: Sequence[str] = (),
        **arguments: Any,
    ) -> WorkerProcess:
        stages = self._stages(job, benchmark, launch, libraries)
        slot = launch.is_watched, bool(stages)
        launched, worker = self._workers.get(slot, (None, None))
        if worker:
            # What a job wrote or removed may be what a shared set-up had left for the next.
            if worker.is_set_up and worker.trace and not worker.trace.has_left_no_mark():
                worker.keep(worker.held[:-1])
            worker.keep(stages if launched == launch else [])
        if worker is None or worker.closed:
            worker = WorkerProcess(
                self.build,
                self._project.settings,
                launch.variables | self._variables,
                self._valgrind() if launch.is_counted else (),
                launch.is_watched,
            )
            self._workers[slot] = launch, worker
        if benchmark:
            arguments["benchmark"] = benchmark.address
            if cache := self._caches.get(benchmark.cache_key or ""):
                cache.restore()
                directory = cache.directory
        if not (directory or worker.is_set_up):
            if slot in self._directories:
                shutil.rmtree(self._directories[slot], ignore_errors=True)
            self._directories[slot] = self._new_directory()
        worker.start(job, stages, directory or self._directories[slot], **arguments)
        return worker

    def _stages(
        self, job: str, benchmark: Benchmark | None, launch: Launch, libraries: Sequence[str]
    ) -> Sequence[Stage]:
        method = "spawn" if launch.imports_late else self._project.config.launch_method
        if method == "forkserver":
            return [Stage("suite")]
        if (
            method == "spawn"
            or not benchmark
            or (benchmark.needs_own_import and not launch.is_watched)
        ):
            return []
        stages = [Stage("base", self._base(benchmark)), Stage("module", benchmark.module)]
        if libraries:
            stages.insert(1, Stage("libraries", libraries))
        # Memory that a fork shares is slow to write, so no timed sample starts from a set-up.
        if job == "watch" and benchmark.setup_key:
            stages.append(Stage("setup", benchmark.setup_key))
        return stages

    def _base(self, benchmark: Benchmark) -> tuple[str, ...]:
        """Name the project's modules that the benchmark's file imports before it does anything."""
        if benchmark.module not in self._bases:
            own = Layout.of(self._project, None).modules(self.build.directory / "project")
            file = self.build.suite.joinpath(*benchmark.module.split("."))
            leading = _leading_imports(file.with_name(f"{file.name}.py"))
            self._bases[benchmark.module] = tuple(sorted(own.keys() & leading))
        return self._bases[benchmark.module]

    def _advice(self, reason: str) -> str:
        """Say what to do about a suite that cannot be imported."""
        project, missing = self._project, _MISSING_MODULE.search(reason)
        top = missing[1].partition(".")[0] if missing else ""
        is_own = top and any((self.build.directory / "project").glob(f"**/{top}/__init__.py"))
        settings = project.settings
        if is_own and (settings.pytest or settings.statement) and not settings.build:
            return "if a build makes that module, pass --build 'pip install .'"
        if missing and not is_own:
            return f"install what provides {top}, or pass --python with one that has it"
        if settings.statement:
            return "write a --setup that works at this commit too"
        return "the suite's files come from your working tree, so make them work at this commit"

    def _valgrind(self) -> tuple[str, ...]:
        if not shutil.which("valgrind"):
            raise PerfkitError("counting instructions needs valgrind; install it, or measure time")
        counts = f"--callgrind-out-file={self.build.scratch}/counts.%p"
        return "valgrind", "--quiet", "--tool=callgrind", "--dump-before=getppid", counts

    def _new_directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.build.scratch))


def _leading_imports(file: Path) -> Iterator[str]:
    with suppress(OSError, SyntaxError, ValueError):
        for node in ast.parse(file.read_bytes()).body:
            if isinstance(node, ast.Import):
                yield from (each.name.partition(".")[0] for each in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.partition(".")[0]
            elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
                return
