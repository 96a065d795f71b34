"""What the suite and the configuration say about each benchmark."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from operator import contains
from typing import Any, TypeVar

from perfkit.tracker.history.result_file import Case
from perfkit.tracker.history.timeline import Timeline
from perfkit.tracker.project import Project
from perfkit.tracker.settings import Declaration, Settings

# Peak memory repeats almost exactly, and then moves by a few pages for no reason in the code.
PEAK_MEMORY_THRESHOLD = 0.05
_LEAST_THRESHOLD = 1e-9
_UNITS = {"time": "seconds", "timeraw": "seconds", "mem": "bytes", "peakmem": "bytes"}
_PREFIX = re.compile(r"(?:^|\.)(timeraw|time|peakmem|mem|track)_[^.]*$")

T = TypeVar("T")


def benchmark_type(name: str) -> str:
    """asv tells a benchmark's type by the prefix of its function."""
    match = _PREFIX.search(name)
    return match[1] if match else ""


def declaration_of(
    project: Project, benchmark: str, entry: Mapping[str, Any], branch: str = ""
) -> Declaration:
    """How a benchmark is to be judged, in a history and in paired runs alike.

    `entry` is its entry in benchmarks.json. Without a threshold of perfkit's own, the largest of
    asv's `regressions_thresholds` that matches holds; without either, the threshold is None.
    """
    declaration = project.settings.declaration(benchmark, entry)
    matching = _matching(project, project.config.regressions_thresholds, benchmark, branch)
    if declaration.threshold is not None or not matching:
        return declaration
    return declaration.model_copy(update={"threshold": max(*matching, _LEAST_THRESHOLD)})


def _matching(
    project: Project, patterns: Mapping[re.Pattern[str], T], benchmark: str, branch: str
) -> list[T]:
    """asv matches its patterns against `name@branch`, and names the default branch in its place."""
    named = branch or project.config.branches[0]
    branches = [named] if named else ["HEAD", "main", "master"]
    names = [benchmark, *(f"{benchmark}@{each}" for each in branches)]
    return [value for pattern, value in patterns.items() if any(map(pattern.match, names))]


@dataclass(frozen=True)
class SuiteInfo:
    entries: dict[str, dict[str, Any]]
    """benchmarks.json, by name."""
    project: Project | None
    timeline: Timeline
    first_positions: dict[re.Pattern[str], int]

    @staticmethod
    def of(
        entries: dict[str, Any], project: Project | None, timeline: Timeline, warnings: list[str]
    ) -> "SuiteInfo":
        entries = {name: entry for name, entry in entries.items() if isinstance(entry, dict)}
        if project is None:
            return SuiteInfo(entries, None, timeline, {})
        first_positions = {}
        for pattern, ref in project.config.regressions_first_commits.items():
            position = len(timeline.commits) if ref is None else timeline.position_at(ref)
            if position is None:
                warnings.append(f"regressions_first_commits names {ref}, which is unknown here")
            else:
                first_positions[pattern] = position
        return SuiteInfo(entries, project, timeline, first_positions)

    def present_names(self, measured: Collection[str]) -> dict[str, str]:
        """For each benchmark that has an alias, the last of its later names that was measured."""
        return {
            name: later[-1]
            for name in measured
            if (later := [*self._renames(name, measured).values()]) and later[-1] != name
        }

    def alias_warnings(self, benchmarks: Iterable[object]) -> list[str]:
        """A misspelt alias would otherwise split a series, and hide a step at the rename."""
        if not (self.project and (aliases := self.project.settings.aliases)):
            return []
        measured = set(map(str, benchmarks))
        used = {alias for name in measured for alias in self._renames(name, measured)}
        return [
            f"the alias of {old!r} to {new!r} joins no two measured benchmarks; check both names"
            for old, new in aliases.items()
            if measured and old not in used
        ]

    def _renames(self, benchmark: str, measured: Collection[str]) -> dict[str, str]:
        names = self.project.settings.later_names(benchmark) if self.project else {}
        while names and next(reversed(names.values())) not in measured:
            names.popitem()
        return names

    def attribute(self, name: str, attribute: str) -> Any:
        return self.entries.get(name, {}).get(attribute)

    def lists(self, case: Case) -> bool:
        """Whether the suite still holds a case. Without benchmarks.json, it may hold any."""
        if case.name not in self.entries:
            return not self.entries
        params = self.attribute(case.name, "params") or []
        if not (isinstance(params, list) and all(isinstance(axis, list) for axis in params)):
            return True
        return len(params) == len(case.arguments) and all(map(contains, params, case.arguments))

    def unit(self, name: str) -> str:
        return str(self.attribute(name, "unit") or _UNITS.get(benchmark_type(name), ""))

    def params(self, name: str, arguments: tuple[str, ...]) -> dict[str, str]:
        names = self.attribute(name, "param_names")
        if not isinstance(names, list) or len(names) != len(arguments):
            names = [f"param{index + 1}" for index in range(len(arguments))]
        return dict(zip(map(str, names), arguments, strict=True))

    def declaration(self, name: str, benchmark: str, branch: str = "") -> Declaration:
        entry = self.entries.get(name, {})
        if self.project:
            declaration = declaration_of(self.project, benchmark, entry, branch)
        else:
            declaration = Settings().declaration(benchmark, entry)
        if declaration.threshold is None and benchmark_type(name) == "peakmem":
            return declaration.model_copy(update={"threshold": PEAK_MEMORY_THRESHOLD})
        return declaration

    def watched_from(self, benchmark: str, branch: str = "") -> int:
        if not (self.project and self.first_positions):
            return 0
        return max(_matching(self.project, self.first_positions, benchmark, branch), default=0)
