"""Takes footprints, apart from any timed sample, and applies the rules that they allow."""

import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from perfkit.tracker.builds.environments import Matrix
from perfkit.tracker.builds.revision import Build, Revision, Unmeasurable
from perfkit.tracker.builds.staging import StagingRepository
from perfkit.tracker.footprints.exposure import Change, Exposure
from perfkit.tracker.footprints.footprint import Footprint
from perfkit.tracker.footprints.rules import Rules, Times
from perfkit.tracker.measuring.harness import Launch, Watcher
from perfkit.tracker.measuring.lanes import MAX_LANES
from perfkit.tracker.measuring.late_imports import LateImports
from perfkit.tracker.measuring.pairs import MAX_OTHER_THREADS, Side, all_ready, prepared
from perfkit.tracker.measuring.suite import Benchmark
from perfkit.tracker.project import Project

_ATTEMPTS = 3


class Finding(NamedTuple):
    """What the footprints of one benchmark showed about two revisions."""

    doubt: str = ""
    """Why equal values would not show that the change is harmless."""
    shared_reads: frozenset[str] = frozenset()
    """The files outside the builds that `setup_cache` wrote and the benchmark read."""
    failure: Unmeasurable | None = None
    """Why a side could not be watched to its end."""
    is_solitary: bool = False
    """Whether it keeps to one thread and to its own files, so that others may run beside it."""


class _Run:
    """One side's benchmark under the tracer, with its `setup_cache`."""

    def __init__(self, side: Side, plan: Path | None = None, libraries: Sequence[str] = ()) -> None:
        self.libraries = libraries
        self.side = side._replace(launch=Launch(is_watched=True, probes=plan))
        self.watcher: Watcher | None = None

    def start(self) -> Watcher:
        self.watcher = self.side.harness.watcher(
            self.side.benchmark, self.side.launch, self.libraries
        )
        return self.watcher

    @property
    def of_cache(self) -> Footprint:
        return self.side.harness.cache_footprint(self.side.benchmark)

    @property
    def footprint(self) -> Footprint:
        return self.of_cache | self.watcher.footprint() if self.watcher else self.of_cache

    @property
    def shared_reads(self) -> frozenset[str]:
        if not (self.watcher and (written := self.of_cache.written)):
            return frozenset()
        own = self.watcher.footprint()
        return written & own.read - own.written

    def is_solitary(self, footprint: Footprint) -> bool:
        report = self.watcher.report if self.watcher else None
        if not report or footprint.blind or footprint.outside or report["has_children"]:
            return False
        private = (f"{self.side.harness.build.scratch}/", "/dev/null")
        room = psutil.virtual_memory().available / (4 * MAX_LANES)
        has_one_thread = report["other_threads"] <= MAX_OTHER_THREADS * report["cpu_seconds"]
        is_small = has_one_thread and report["peak_bytes"] <= room
        return is_small and all(each.startswith(private) for each in footprint.written)


class Inspector:
    def __init__(self, project: Project, staging: StagingRepository, matrix: Matrix) -> None:
        self._project = project
        self._staging = staging
        self._matrix = matrix
        self._started_at = time.time()
        self._made: dict[tuple[Path, float], float] = {}
        self._times: dict[Build, Times] = {}
        self._findings: dict[tuple[Revision, Revision, str], Finding] = {}
        self._rules: Rules | None = None
        self._late_imports = LateImports()

    def note_ready(self, build: Build) -> None:
        """Note when a build was made. Call it before anything has run there."""
        if build not in self._times:
            start, now = (build.directory / "project/.git/config").stat().st_mtime, time.time()
            # Nothing is known of how long an earlier command's build took.
            end = now if start >= self._started_at - 1 else start
            self._times[build] = Times(
                start, self._made.setdefault((build.directory, start), end), now
            )

    def rules_for(self, builds: Sequence[Build]) -> Rules:
        if self._rules is None or self._rules.builds != list(builds):
            is_built = all(self._matrix.find(each.revision.environment).built for each in builds)
            times = [self._times[each] for each in builds]
            self._rules = Rules(self._project, self._staging, list(builds), times, is_built)
            self._late_imports = LateImports()
        return self._rules

    def finding(self, before: Revision, after: Revision, benchmark: str) -> Finding | None:
        return self._findings.get((before, after, benchmark))

    def expose(self, sides: Sequence[Side], seconds: float) -> Exposure:
        """Tell whether the benchmark can have changed. If a doubt is all there is, raise that.

        One that seems not to is called for up to `seconds` more, since a later call may differ.
        """
        rules, benchmark = self._rules_of(sides), sides[0].benchmark
        if (change := rules.change) is None:
            return "loads"
        # pytest may have to run a conftest.py first, and a changed import must be seen to load.
        may_be_early = self._project.settings.harness == "asv" and not change.has_changed_imports
        early = self._late_imports.libraries if may_be_early else ()
        runs = [_Run(side, plan, early) for side, plan in zip(sides, change.plans, strict=True)]
        first = runs if self.needs_both_sides(change, benchmark) else runs[1:]

        def exposure() -> Exposure:
            found = [each.footprint for each in first]
            return change.exposure(found, counts_imports=benchmark.needs_own_import)

        def goes_on() -> bool:
            return change.has_edited_code and exposure() == "none"

        failure = self._watch(first, seconds, goes_on)
        if not failure and first is not runs and change.may_have_missed(runs[1].footprint):
            first = runs
            failure = self._watch(runs[:1], seconds, goes_on)
        if early and any("early" in each.footprint.probes for each in first):
            self._late_imports.give_up()
            return self.expose(sides, seconds)
        if watcher := first[-1].watcher:
            self._late_imports.add(watcher.report.get("imported", []))
        found = "loads" if failure else exposure()
        values = [at.watcher.value for at in first if at.watcher and at.watcher.value is not None]
        # An exact value that moved shows a difference that was not seen, such as a commit's hash.
        has_moved = benchmark.declaration.exact and len(set(values)) > 1
        if found == "none" and (has_moved or not all(map(math.isfinite, values))):
            found = "loads"
        if first is not runs and found != "none":
            first, failure = runs, failure or self._watch(runs[:1])
        finding = self._conclude(rules, first, failure)
        if failure.stage == "skip" if failure else len(first) == len(sides):
            self._findings[_key(sides)] = finding
        if found == "none" and finding.doubt:
            raise Unmeasurable(sides[1].harness.build.revision, "unproven", finding.doubt)
        return found

    def needs_both_sides(self, change: Change, benchmark: Benchmark) -> bool:
        is_exact = benchmark.declaration.exact
        return change.needs_both_sides or is_exact or bool(self._project.settings.command)

    def admit(self, sides: Sequence[Side]) -> None:
        """Refuse a pair whose sides would not each run their own code, on their own data."""
        if (key := _key(sides)) not in self._findings:
            self._findings[key] = self._inspect(sides)
        if paths := self._findings[key].shared_reads:
            with prepared(sides):
                for harness, benchmark, _ in sides:
                    for path in paths.intersection(harness.overwritten(benchmark)):
                        reason = f"both sides' setup_cache write {path}; use a relative path"
                        raise Unmeasurable(harness.build.revision, "conflict", reason)

    def doubt(self, sides: Sequence[Side]) -> str:
        """Give the doubt about a pair that has just succeeded, so that it can be watched too."""
        key = _key(sides)
        for _ in range(_ATTEMPTS - 1):
            if (failure := self._findings[key].failure) and failure.may_be_chance:
                self._findings[key] = self._inspect(sides)
        if failure := self._findings[key].failure:
            doubt = (
                f"nothing shows that the right code ran, since it fails under a tracer "
                f"({failure.where_and_why}); leave out sudo, debuggers and leak checkers"
            )
            self._findings[key] = self._findings[key]._replace(doubt=doubt, failure=None)
        return self._findings[key].doubt

    def isolate(self, sides: Sequence[Side]) -> None:
        """A benchmark that has failed runs alone from now on, in case a neighbour was the cause."""
        if finding := self._findings.get(key := _key(sides)):
            self._findings[key] = finding._replace(is_solitary=False)

    def check_alone(self, side: Side) -> None:
        """Refuse a benchmark that would record the value of the wrong code."""
        run = _Run(side)
        try:
            # A `setup_cache` may take the recorded values, so only a command's is watched here.
            if self._project.settings.command:
                side.harness.prepare(side.benchmark, run.side.launch)
            else:
                run.start().finish()
        except Unmeasurable:
            return  # The recorded run will tell.
        self._conclude(self._rules_of([side]), [run], None)

    def _rules_of(self, sides: Sequence[Side]) -> Rules:
        return self.rules_for([side.harness.build for side in sides])

    def _inspect(self, sides: Sequence[Side]) -> Finding:
        runs = [_Run(side) for side in sides]
        return self._conclude(self._rules_of(sides), runs, self._watch(runs))

    def _watch(
        self, runs: Sequence[_Run], seconds: float = 0, goes_on: Callable[[], bool] = lambda: False
    ) -> Unmeasurable | None:
        """Run the sides briefly, and for `seconds` more if `goes_on`. Return any failure."""
        is_command = bool(self._project.settings.command)
        takes_turns = is_command or not runs[0].side.benchmark.can_run_beside
        try:
            with prepared([each.side for each in runs]):
                # A command's warm-up is a whole run of it.
                if is_command and not goes_on():
                    return None
                watchers = []
                for run in runs:
                    watchers.append(run.start())
                    if takes_turns:
                        watchers[-1].ready()
                all_ready([each.ready for each in watchers])
                for watcher in watchers if goes_on() else ():
                    watcher.go_on(seconds)
                    if takes_turns:
                        watcher.finish()
                for watcher in watchers:
                    watcher.finish()
        except Unmeasurable as error:
            return error
        return None

    def _conclude(
        self, rules: Rules, runs: Sequence[_Run], failure: Unmeasurable | None
    ) -> Finding:
        found = {each.side.harness.build: each.footprint for each in runs}
        rules.refuse(found)
        shared_reads = frozenset[str]().union(*(each.shared_reads for each in runs))
        if failure:
            return Finding(failure=failure, shared_reads=shared_reads)
        rules.check_ended(found)
        is_solitary = all(map(_Run.is_solitary, runs, found.values()))
        return Finding(rules.doubt(found), shared_reads, None, is_solitary)


def _key(sides: Sequence[Side]) -> tuple[Revision, Revision, str]:
    before, after = (side.harness.build.revision for side in sides)
    return before, after, sides[0].benchmark.name
