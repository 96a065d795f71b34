"""What the suite and the configuration say about each benchmark."""

import re
from dataclasses import dataclass
from operator import contains
from typing import Any

from perfkit.tracker.history.result_file import Case
from perfkit.tracker.history.timeline import Timeline
from perfkit.tracker.project import Project
from perfkit.tracker.settings import Declaration, Settings

# Peak memory repeats almost exactly, and then moves by a few pages for no reason in the code.
PEAK_MEMORY_THRESHOLD = 0.05
_UNITS = {"time": "seconds", "timeraw": "seconds", "mem": "bytes", "peakmem": "bytes"}
_PREFIX = re.compile(r"(?:^|\.)(timeraw|time|peakmem|mem|track)_[^.]*$")


def benchmark_type(name: str) -> str:
    """asv tells a benchmark's type by the prefix of its function."""
    match = _PREFIX.search(name)
    return match[1] if match else ""


@dataclass(frozen=True)
class Suite:
    entries: dict[str, dict[str, Any]]
    """benchmarks.json, by name."""
    settings: Settings
    thresholds: dict[re.Pattern[str], float]
    first_positions: dict[re.Pattern[str], int]

    @staticmethod
    def of(
        entries: dict[str, Any], project: Project | None, timeline: Timeline, warnings: list[str]
    ) -> "Suite":
        entries = {name: entry for name, entry in entries.items() if isinstance(entry, dict)}
        if project is None:
            return Suite(entries, Settings(), {}, {})
        first_positions = {}
        for pattern, ref in project.config.regressions_first_commits.items():
            position = len(timeline.commits) if ref is None else timeline.position_at(ref)
            if position is None:
                warnings.append(f"regressions_first_commits names {ref}, which is unknown here")
            else:
                first_positions[pattern] = position
        thresholds = project.config.regressions_thresholds
        return Suite(entries, project.settings, thresholds, first_positions)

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

    def declaration(self, name: str, benchmark: str) -> Declaration:
        declaration = self.settings.declaration(benchmark, self.entries.get(name, {}))
        if declaration.threshold is not None:
            return declaration
        usual = PEAK_MEMORY_THRESHOLD if benchmark_type(name) == "peakmem" else None
        matching = (size for pattern, size in self.thresholds.items() if pattern.match(benchmark))
        threshold = max(matching, default=usual)
        if threshold is None:
            return declaration
        return declaration.model_copy(update={"threshold": max(threshold, 0.0)})

    def watched_from(self, benchmark: str) -> int:
        starts = self.first_positions.items()
        return max((at for pattern, at in starts if pattern.match(benchmark)), default=0)
