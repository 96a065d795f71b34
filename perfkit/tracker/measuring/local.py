"""The executor that runs tasks on this machine, one at a time."""

import logging
import math
import os
import random
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, TypeVar

from perfkit.cpu import this_cpu
from perfkit.errors import PerfkitError
from perfkit.tracker.builds.builder import Builder, BuildOptions
from perfkit.tracker.builds.command_builder import CommandBuilder
from perfkit.tracker.builds.revision import Build, Revision, Unmeasurable
from perfkit.tracker.builds.staging import StagingRepository
from perfkit.tracker.footprints.exposure import Exposure
from perfkit.tracker.measuring import tasks
from perfkit.tracker.measuring.command_input import CommandInput
from perfkit.tracker.measuring.executor import finished
from perfkit.tracker.measuring.harness import Harness, Launch
from perfkit.tracker.measuring.inspection import Inspector
from perfkit.tracker.measuring.lanes import Lane, Lanes
from perfkit.tracker.measuring.pairs import (
    Side,
    measure_group,
    measure_pair,
    run_alone,
    shared_core,
)
from perfkit.tracker.measuring.profiles import profile_pair
from perfkit.tracker.measuring.suite import Benchmark, ListedSuite, Listing
from perfkit.tracker.measuring.suite_run import run_suite
from perfkit.tracker.measuring.tasks import Inventory, SuiteRun, Task
from perfkit.tracker.processes import scratch_directory
from perfkit.tracker.project import Project
from perfkit.tracker.selection import Selection
from perfkit.tracker.storage.records import Fingerprint

log = logging.getLogger(__name__)

R = TypeVar("R")
_TIMING_ATTRIBUTES = (
    "number",
    "repeat",
    "rounds",
    "sample_time",
    "warmup_time",
    "min_run_count",
    "gc",
)


@contextmanager
def open_local_executor(
    project: Project, staging: StagingRepository, options: BuildOptions
) -> Iterator["LocalExecutor"]:
    with scratch_directory() as scratch:
        kind = CommandBuilder if project.settings.command else Builder
        builder = kind(project, staging, options, scratch)
        patience = project.config.default_benchmark_timeout
        stdin = CommandInput(scratch / "stdin", patience) if project.takes_stdin else None
        inspector = Inspector(project, staging, builder.matrix)
        with closing(LocalExecutor(project, builder, inspector, stdin)) as executor:
            yield executor


class LocalExecutor:
    capacity = 1

    def __init__(
        self, project: Project, builder: Builder, inspector: Inspector, stdin: CommandInput | None
    ) -> None:
        self._project = project
        self._builder = builder
        self._inspector = inspector
        self._stdin = stdin
        self._lanes = Lanes(project, stdin.file if stdin else None)
        self.lanes = len(self._lanes.all)
        """How many tasks on the same two revisions it may run at once."""
        self._suites: dict[Revision, tuple[Inventory, ListedSuite]] = {}
        self._checked: set[tuple[str, str]] = set()
        """The environments and benchmarks whose recorded runs were seen to run the right code."""
        self._backdating_tried: set[Revision] = set()
        self._paired: tuple[Build, Build] | None = None
        """The builds of the last task, if that set two against each other."""
        self._steady: set[tuple[Revision, Revision, str]] = set()
        """Where a long pair has shown nothing that a short one would miss."""

    def submit(self, task: Task[R]) -> Future[R]:
        if isinstance(task, tasks.MeasurePair | tasks.TraceBenchmark) and (
            cores := self._cores(task)
        ):
            assert self._paired
            lane = self._lanes.free(cores, self._suites[task.after][1].benchmarks[task.benchmark])
            sides = self._sides(task, self._paired, lane)
            return self._lanes.start(lane, cores, partial(self._run_sides, task, sides, lane.core))
        self._lanes.wait()
        return finished(lambda: self.execute(task))

    def _cores(self, task: tasks.MeasurePair | tasks.TraceBenchmark) -> int | None:
        """Say how many cores a task needs, if other tasks may run beside it."""
        ends = task.before, task.after
        if not self._paired or ends != tuple(each.revision for each in self._paired):
            return None
        listed = [
            self._suites[at][1].benchmarks.get(task.benchmark) for at in ends if at in self._suites
        ]
        if (
            len(listed) < 2
            or any(not each or each.cache_key for each in listed)
            or task.after.release
        ):
            return None
        assert listed[0]
        if isinstance(task, tasks.TraceBenchmark):
            change = self._inspector.rules_for(self._paired).change
            return 1 + self._inspector.needs_both_sides(change, listed[0]) if change else None
        finding = self._inspector.finding(*ends, task.benchmark)
        return 1 if finding and finding.is_solitary and listed[0].can_run_beside else None

    def execute(self, task: Task[R]) -> R:
        """A release that fails is tried once with the dependencies of its day."""
        try:
            return self._execute(task)
        except Unmeasurable as error:
            revision, failure = error.revision, error
            if not revision.release or revision.pins or error.stage not in ("build", "run"):
                raise
            if revision in self._backdating_tried:
                raise
        log.info("  %s fails (%s); trying the dependencies of its day", revision, failure)
        self._backdate(revision, True)
        try:
            return self.execute(task)
        except Unmeasurable as error:
            if error.revision != revision:
                raise
            self._backdate(revision, False)
            raise failure from None

    def _backdate(self, revision: Revision, is_backdated: bool) -> None:
        self._backdating_tried.add(revision)
        self._suites.pop(revision, None)
        self._builder.backdate(revision, is_backdated)

    def _execute(self, task: Task[R]) -> R:
        result: Any
        self._paired = None
        match task:
            case tasks.ListEnvironments():
                result = self._builder.matrix
            case tasks.ListReleases():
                result = self._builder.list_releases(task.revision, task.package)
            case tasks.TakeInventory():
                result = self._suite(task.revision, may_blame=False)[0]
            case tasks.RunSuite():
                result = self._run_suite(task.revision, Selection(task.bench))
            case tasks.MeasurePair() | tasks.TraceBenchmark():
                result = self._run_pair_task(task)
            case tasks.MeasureGroup():
                harness = self._harness(self._builder.build(task.revision))
                group = [self._benchmark(harness, name) for name in task.benchmarks]
                result = measure_group(harness, group, Launch(self._lanes.first.seed))
            case tasks.RunAlone():
                launch = Launch(self._lanes.first.seed)
                run_alone(self._side(self._builder.build(task.revision), task.benchmark, launch))
                result = None
            case tasks.ProfilePair():
                launch = Launch(random.getrandbits(32), imports_late=task.profiler == "census")
                builds = self._builder.build_pair(task.before, task.after)
                sides = [self._side(build, task.benchmark, launch) for build in builds]
                result = profile_pair(sides, task)
            case tasks.DescribeBenchmark():
                harness = self._harness(self._builder.build(task.revision))
                benchmark = self._benchmark(harness, task.benchmark)
                result = harness.describe(benchmark, Launch(self._lanes.first.seed))
        if self._stdin:
            self._stdin.refuse_if_late()
        return result  # type: ignore[no-any-return]

    def close(self) -> None:
        self._lanes.close()

    def _run_pair_task(self, task: tasks.MeasurePair | tasks.TraceBenchmark) -> Any:
        try:
            builds = self._builder.build_pair(task.before, task.after)
            sides = self._sides(task, builds, self._lanes.first)
        except Unmeasurable as error:
            if isinstance(task, tasks.TraceBenchmark):
                return "loads"  # A pair will tell more about a failure.
            if _may_have_broken(task, error):
                run_alone(self._side(self._builder.build(task.before), task.benchmark, Launch()))
            raise
        self._paired = builds
        return self._run_sides(task, sides, shared_core())

    def _sides(
        self, task: tasks.MeasurePair | tasks.TraceBenchmark, builds: Sequence[Build], lane: Lane
    ) -> list[Side]:
        launch = Launch()
        if isinstance(task, tasks.MeasurePair):
            launch = Launch(lane.seed_for_pair(task.benchmark), task.metric == "instructions")
        return [self._side(build, task.benchmark, launch, lane) for build in builds]

    def _run_sides(
        self, task: tasks.MeasurePair | tasks.TraceBenchmark, sides: list[Side], core: int | None
    ) -> Any:
        """This may run in a lane's thread, so it builds and lists nothing."""
        if isinstance(task, tasks.TraceBenchmark):
            return self._trace(task, sides)
        key = task.before, task.after, task.benchmark
        try:
            self._inspector.admit(sides)
            pair, is_steady = measure_pair(sides, core, is_brief=key in self._steady)
            (self._steady.add if is_steady else self._steady.discard)(key)
            return pair._replace(doubt=self._inspector.doubt(sides))
        except Unmeasurable as error:
            self._inspector.isolate(sides)
            if _may_have_broken(task, error):
                run_alone(sides[0])
            raise

    def _trace(self, task: tasks.TraceBenchmark, sides: list[Side]) -> Exposure:
        """A pair will tell more about a failure. A skip is told now, if it is not the tracer's."""
        try:
            exposure = self._inspector.expose(sides, task.seconds)
            finding = self._inspector.finding(task.before, task.after, task.benchmark)
            if finding and finding.failure:
                run_alone(sides[0])
        except Unmeasurable as error:
            if error.stage in ("refused", "unproven", "skip"):
                raise
            return "loads"
        return exposure

    def _run_suite(self, revision: Revision, selection: Selection) -> SuiteRun:
        from asv.machine import Machine

        started = time.monotonic()
        for lane in self._lanes.all:
            lane.close()  # An idle worker would hold another copy of the project in memory.
        try:
            inventory, suite = self._suite(revision)
            try:
                chosen = suite.select(selection)
            except PerfkitError as error:
                if not suite.import_errors:
                    raise
                raise Unmeasurable(revision, "build", str(error)) from None
            harness = self._harness(self._builder.build(revision))
            measurements, failures = run_suite(
                harness, chosen, self._lanes.first.seed, partial(self._check, harness)
            )
        except Unmeasurable as error:
            if error.stage == "setup":
                raise
            return SuiteRun(seconds=time.monotonic() - started, problem=str(error))
        finally:
            # A pair that checks these values must not share their process's luck.
            self._lanes.first.renew_seed()
        values = (each.value for each in measurements.values() if each.value is not None)
        cause = next(iter(failures.values()), "each one skipped itself")
        return SuiteRun(
            seconds=time.monotonic() - started,
            inventory=inventory,
            measurements=measurements,
            failures=failures | suite.import_errors,
            skipped=suite.skipped,
            problem=None
            if any(map(math.isfinite, values))
            else f"no benchmark gave a value: {cause}",
            host=Machine.get_defaults() | {"cpu": this_cpu().model},
        )

    def _check(self, harness: Harness, benchmark: Benchmark) -> None:
        """Watch a benchmark until it has once run the right code. Every pair is watched anew."""
        key = harness.build.revision.environment, benchmark.name
        if key not in self._checked or self._project.settings.command:
            self._inspector.check_alone(Side(harness, benchmark, Launch()))
            self._checked.add(key)

    def _side(self, build: Build, name: str, launch: Launch, lane: Lane | None = None) -> Side:
        harness = self._harness(build, lane)
        benchmark = self._benchmark(harness, name)
        is_counted = launch.is_counted and benchmark.is_timed
        return Side(harness, benchmark, launch._replace(is_counted=is_counted))

    def _benchmark(self, harness: Harness, name: str) -> Benchmark:
        revision = harness.build.revision
        suite = self._suite(revision, harness)[1]
        if name in suite.benchmarks:
            return suite.benchmarks[name]
        if error := suite.import_error_of(name):
            raise Unmeasurable(revision, "run", error)
        if reason := suite.skip_of(name):
            raise Unmeasurable(revision, "skip", reason)
        raise Unmeasurable(revision, "absent", "does not exist")

    def _suite(
        self, revision: Revision, harness: Harness | None = None, *, may_blame: bool = True
    ) -> tuple[Inventory, ListedSuite]:
        if revision not in self._suites:
            harness = harness or self._harness(self._builder.build(revision, may_blame=may_blame))
            if not may_blame:  # In a night or a search, the caller says what is going on.
                log.info("  listing the benchmarks at %s", revision)
            listing = harness.list(Launch(self._lanes.first.seed))
            inventory = Inventory(
                listing=listing,
                fingerprint=_fingerprint(harness.build, listing),
                is_backdated=self._builder.is_backdated(revision),
            )
            self._suites[revision] = inventory, ListedSuite.of(listing, self._project)
        return self._suites[revision]

    def _harness(self, build: Build, lane: Lane | None = None) -> Harness:
        for each in self._lanes.all:
            each.close(sparing=self._builder.builds)
        self._inspector.note_ready(build)
        return (lane or self._lanes.first).harness(build)


def _may_have_broken(task: tasks.MeasurePair, error: Unmeasurable) -> bool:
    """The later revision broke the benchmark only if the earlier one can run it."""
    return error.revision != task.before and error.stage in ("build", "run", "skip")


def _fingerprint(build: Build, listing: Listing) -> Fingerprint:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    counts = {name: text for name, text in build.variables.items() if name.endswith("_THREADS")}
    timing = {
        entry["name"]: " ".join(f"{key}={entry[key]}" for key in _TIMING_ATTRIBUTES if key in entry)
        for entry in listing
        if "number" in entry
    }
    return Fingerprint(
        cpu=this_cpu().kind,
        python=build.python_version,
        packages=build.packages,
        threads={"cores": str(cores)} | counts,
        timing=timing,
    )
