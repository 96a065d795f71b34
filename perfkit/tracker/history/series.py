"""A history in memory: commits in order, and one series a benchmark, machine and environment."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from perfkit.tracker.git import Commit
from perfkit.tracker.history.machines import Machine, add_nights
from perfkit.tracker.history.timeline import Timeline
from perfkit.tracker.settings import UNDECLARED, Declaration
from perfkit.tracker.storage.records import PackageChange, SeriesKey
from perfkit.tracker.storage.tables import Evidence, Night

EventKind = Literal["dependency", "threads", "benchmark", "machine", "order"]


@dataclass(frozen=True)
class Event:
    """Something other than the project's code changed. A step here is not blamed on a commit."""

    position: int
    """The first commit measured after it, as an index into `History.commits`."""
    kind: EventKind
    text: str
    packages: tuple[PackageChange, ...] = ()


@dataclass(frozen=True, eq=False)
class Series:
    key: SeriesKey
    positions: NDArray[np.int32]
    """Rising indices into `History.commits`, one a value."""
    values: NDArray[np.float64]
    """All finite."""
    failed: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))
    """The positions at which the benchmark ran and gave no usable value."""
    name: str = ""
    """The benchmark without its parameters."""
    title: str = ""
    """The suite's `pretty_name` for it."""
    params: dict[str, str] = field(default_factory=dict)
    """Each parameter's name, and its value as asv prints it."""
    unit: str = ""
    declaration: Declaration = UNDECLARED
    events: tuple[Event, ...] = ()
    retired: bool = False
    """No longer measured: its machine, environment or benchmark was dropped."""
    invalid: frozenset[int] = frozenset()
    """Those of the failed positions at which the value was NaN or infinite, not missing."""
    unmeasured: Mapping[int, str] = field(default_factory=dict)
    """Why its machine got no value at all, by position, as when a commit did not build."""
    watched_from: int = 0
    """Changes up to this position raise no alert, as `regressions_first_commits` asks."""
    latest_machine: str = ""
    """asv's name for the machine at the newest commit; the key keeps the first name."""
    latest_environment: str = ""
    setups: frozenset[tuple[str, str]] = frozenset()
    """Each machine and environment name under which some of it was measured."""
    former_benchmarks: tuple[str, ...] = ()
    """The names that its benchmark had before it was renamed or gained a parameter."""
    environments: tuple[str, ...] = ()
    """Its environment's names, oldest first."""
    branch: str = ""
    """Empty for the first configured branch."""
    evidence: tuple[Evidence, ...] = ()
    """The paired runs that came with its values, in a downloaded CSV file."""
    line: tuple[str, ...] = ()
    """With those runs, its commits and theirs in order."""

    @property
    def environment(self) -> str:
        """The name to show for its environment: the newest, where the key keeps the first."""
        return self.environments[-1] if self.environments else self.key.environment


@dataclass(frozen=True)
class Silent:
    """A benchmark of the suite that nothing watches, and no alert tells of."""

    key: SeriesKey
    state: Literal["failing", "skipped"]
    """`failing` if it has never given a value; `skipped` if its newest run skipped itself."""


@dataclass(frozen=True, eq=False)
class History:
    timeline: Timeline
    series: list[Series]
    warnings: list[str] = field(default_factory=list)
    machines: dict[str, Machine] = field(default_factory=dict)
    silent: list[Silent] = field(default_factory=list)

    @property
    def commits(self) -> list[Commit]:
        """The measured commits, oldest first."""
        return self.timeline.commits

    @property
    def position_of(self) -> dict[str, int]:
        return self.timeline.position_of

    def locate(self, commit: str) -> float | None:
        return self.timeline.locate(commit)

    def place(self, *commits: str | None) -> float:
        """The position of the first of these commits that has one; else that of the newest."""
        located = (self.locate(commit or "") for commit in commits)
        return next((max(at, 0) for at in located if at is not None), len(self.commits) - 1)

    def find_series(self, key: SeriesKey) -> Series | None:
        """The series that has, or once had, this key."""
        if key in self.series_by_key:
            return self.series_by_key[key]
        found = (each for each in self.series_of(key.benchmark) if key[1:] in each.setups)
        return min(found, key=lambda series: (series.retired, series.branch), default=None)

    def series_at(self, key: SeriesKey, commit: str) -> Series | None:
        """The same, unless only the series of another branch holds the commit."""
        series, line = self.find_series(key), self.timeline.line
        if series is None or commit in line(series.branch).rank:
            return series
        others = (each for each in self.series_of(key.benchmark) if each.setups & series.setups)
        holding = (at for at in others if not at.retired and commit in line(at.branch).rank)
        return next(holding, series)

    def environment_to_name(self, series: Series) -> str:
        """The `--environment` that a command needs to measure a series, or "" if it needs none."""
        peers = {
            each.latest_environment
            for each in self.series_of(series.key.benchmark)
            if each.key.machine == series.key.machine and not each.retired
        }
        return series.latest_environment if len(peers) > 1 and not series.retired else ""

    def series_of(self, benchmark: str) -> list[Series]:
        """A benchmark's series on every machine."""
        return self._by_benchmark.get(benchmark, [])

    @cached_property
    def _by_benchmark(self) -> dict[str, list[Series]]:
        found = defaultdict(list)
        for series in self.series:
            for name in (series.key.benchmark, *series.former_benchmarks):
                found[name].append(series)
        return found

    @cached_property
    def series_by_key(self) -> dict[SeriesKey, Series]:
        return {series.key: series for series in self.series}

    @property
    def points(self) -> int:
        return sum(len(series.values) for series in self.series)


def with_nights(history: History, nights: list[Night]) -> History:
    """The same series with other nights, which saves reading and detecting them again."""
    return replace(history, machines=add_nights(history.machines, nights))
