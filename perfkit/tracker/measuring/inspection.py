"""Takes footprints, apart from any timed sample, and applies the rules that they allow."""

import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from perfkit.tracker.builds.environments import Matrix
from perfkit.tracker.builds.revision import Build, Revision, Unmeasurable
from perfkit.tracker.builds.staging import StagingRepository
from perfkit.tracker.footprints.differences import Differences, Exposure, exposure
from perfkit.tracker.footprints.footprint import Footprint
from perfkit.tracker.footprints.rules import Rules
from perfkit.tracker.measuring.harness import Launch, Watcher
from perfkit.tracker.measuring.pairs import Side, prepared
from perfkit.tracker.project import Project

_ATTEMPTS = 3


class Finding(NamedTuple):
    """What the footprints of one benchmark showed about two revisions."""

    doubt: str = ""
    """Why equal values would not show that the change is harmless."""
    exposure: Exposure = "loads"
    shared_reads: frozenset[str] = frozenset()
    """The files outside the builds that `setup_cache` wrote and the benchmark read."""
    failure: Unmeasurable | None = None
    """Why a side could not be watched to its end."""


class Inspector:
    def __init__(self, project: Project, staging: StagingRepository, matrix: Matrix) -> None:
        self._project = project
        self._staging = staging
        self._matrix = matrix
        self._started_at = time.time()
        self._ready_at: dict[tuple[Path, float], float] = {}
        self._findings: dict[tuple[Revision, Revision, str], Finding] = {}
        self._rules: Rules | None = None

    def expose(self, sides: Sequence[Side]) -> Exposure:
        """Tell whether the benchmark can have changed. If a doubt is all there is, raise that."""
        finding = self._findings[_key(sides)] = self._inspect(sides, is_exposing=True)
        if finding.exposure == "none" and finding.doubt:
            raise Unmeasurable(sides[1].harness.build.revision, "unproven", finding.doubt)
        return finding.exposure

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

    def check_alone(self, side: Side) -> None:
        """Refuse a benchmark that would record the value of the wrong code."""
        harness, benchmark, _ = side
        watcher = None
        try:
            if self._project.settings.command:
                harness.prepare(benchmark, Launch(is_watched=True))
            else:
                (watcher := harness.watcher(benchmark, [])).finish()
        except Unmeasurable:
            return  # The recorded run will tell.
        footprint = watcher.footprint() if watcher else harness.cache_footprint(benchmark)
        rules = self._rules_for([harness.build])
        rules.refuse([footprint])
        rules.check_ended([footprint])

    def window(self, build: Build) -> tuple[float, float]:
        """When a build was being made. Ask as soon as it is ready; an older one has no end."""
        start = (build.directory / "project/.git/config").stat().st_mtime
        end = time.time() if start >= self._started_at - 1 else start
        return start, self._ready_at.setdefault((build.directory, start), end)

    def _rules_for(self, builds: list[Build]) -> Rules:
        if self._rules is None or self._rules.builds != builds:
            is_built = all(self._matrix.find(each.revision.environment).built for each in builds)
            windows = list(map(self.window, builds))
            self._rules = Rules(self._project, self._staging, builds, windows, is_built)
        return self._rules

    def _inspect(self, sides: Sequence[Side], *, is_exposing: bool = False) -> Finding:
        builds = [side.harness.build for side in sides]
        rules, watchers, failure = self._rules_for(builds), list[Watcher](), None
        differences = rules.differences if is_exposing and rules.are_alike else None

        def footprints() -> list[Footprint]:
            found = [side.harness.cache_footprint(side.benchmark) for side in sides]
            for index, watcher in enumerate(watchers):
                found[index] |= watcher.footprint()
            return found

        def may_yet_load() -> bool:
            """A module may first be loaded on a later call."""
            if not (differences and rules.has_edited_code):
                return False
            return exposure(footprints(), builds, differences) == "none"

        try:
            with prepared([side._replace(launch=Launch(is_watched=True)) for side in sides]):
                # A command's warm-up is a whole run of it.
                if not self._project.settings.command or may_yet_load():
                    self._watch(sides, differences, watchers, may_yet_load)
        except Unmeasurable as error:
            failure = error
        found = footprints()
        rules.refuse(found)
        if failure:
            return Finding(failure=failure, shared_reads=_shared_reads(sides, watchers))
        rules.check_ended(found)
        values = [each.value for each in watchers if each.value is not None]
        # An exact value that moved shows a difference that was not seen, such as a commit's hash.
        has_moved = sides[0].benchmark.declaration.exact and len(set(values)) > 1
        is_steady = not has_moved and all(map(math.isfinite, values))
        exposed = exposure(found, builds, differences) if differences else "loads"
        exposed = "loads" if exposed == "none" and not is_steady else exposed
        return Finding(rules.doubt(found), exposed, _shared_reads(sides, watchers))

    def _watch(
        self,
        sides: Sequence[Side],
        differences: Differences | None,
        watchers: list[Watcher],
        goes_on: Callable[[], bool],
    ) -> None:
        edited = (
            [each for each in differences.contents if each.endswith(".py")] if differences else []
        )
        takes_turns = self._project.settings.command or not sides[0].benchmark.can_run_beside
        for harness, benchmark, _ in sides:
            files = [str(harness.build.directory / each) for each in edited]
            watchers.append(harness.watcher(benchmark, files))
            if takes_turns:
                watchers[-1].ready()
        for watcher in watchers:
            watcher.ready()
        for watcher in watchers if goes_on() else ():
            watcher.go_on()
            if takes_turns:
                watcher.finish()
        for watcher in watchers:
            watcher.finish()


def _key(sides: Sequence[Side]) -> tuple[Revision, Revision, str]:
    before, after = (side.harness.build.revision for side in sides)
    return before, after, sides[0].benchmark.name


def _shared_reads(sides: Sequence[Side], watchers: Sequence[Watcher]) -> frozenset[str]:
    found: set[str] = set()
    for side, watcher in zip(sides, watchers, strict=False):
        if written := side.harness.cache_footprint(side.benchmark).written:
            footprint = watcher.footprint()
            found |= written & footprint.read - footprint.written
    return frozenset(found)
