"""What each machine has been doing: when it runs, what fails on it, and whether it is gone."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import timedelta

import numpy as np

from perfkit.tracker.formatting import utc
from perfkit.tracker.history.grouping import ResultGroup
from perfkit.tracker.storage.tables import Night

DAY = timedelta(days=1).total_seconds()
_RECENT_RUNS = 30
_GONE_AFTER_DAYS = 30
_GONE_AFTER_RUNS = 5


@dataclass
class Machine:
    name: str
    hosts: frozenset[str] = frozenset()
    """The names under which it has stored results."""
    nights: list[Night] = field(default_factory=list)
    """Oldest first."""
    times: list[float] = field(default_factory=list)
    """When each of its result files was measured."""
    last_measured: float | None = None
    """When it last got a value."""
    failing: list[tuple[str, str]] = field(default_factory=list)
    """Its newest commits that gave nothing, oldest first, each with the reason."""
    failing_environments: dict[str, str] = field(default_factory=dict)
    """Why each environment's newest commit gave nothing, where another's did."""
    retired: bool = False

    @property
    def last_run(self) -> float | None:
        return max([*self.times, *(night.started_at for night in self.nights)], default=None)

    @property
    def interval(self) -> float:
        """How long after its last run the next one is expected, judged by its recent runs."""
        starts: list[float] = []
        for start in sorted(
            [night.started_at for night in self.nights] or self.times, reverse=True
        ):
            # Reruns, and the files of one long run, count as one.
            if len(starts) <= _RECENT_RUNS and (not starts or starts[-1] - start > 0.75 * DAY):
                starts.append(start)
        if len(starts) < 4:
            return DAY if self.nights else 2 * DAY
        gaps = -np.diff(starts)
        # Plain asv runs only when there are new commits, so its gaps vary more.
        usual = np.quantile(gaps, 0.7 if self.nights else 0.9)
        # A machine that rests at weekends has a longer gap after each Friday.
        alike = gaps[[utc(start).weekday() == utc(starts[0]).weekday() for start in starts[1:]]]
        return float(max(DAY, usual, np.median(alike) if len(alike) else 0))


def find_machines(groups: list[ResultGroup], commits: list[str]) -> dict[str, Machine]:
    """Each machine by the name that its series have."""
    own_groups = defaultdict(list)
    for group in groups:
        own_groups[group.machine].append(group)
    machines = {}
    for name, own in own_groups.items():
        results = [each for group in own for each in group.results]
        values = [each.file.started_at for each in results if not each.problem]
        live = [each for each in own if not each.retired and not each.results[0].branch]
        stopped = {each.results[-1].file.environment: each.failing for each in live if each.failing}
        is_whole = all(each.failing for each in live)
        failing = max(stopped.values(), key=len, default={}) if is_whole else {}
        machines[name] = Machine(
            name,
            hosts=frozenset(each.file.machine for each in results),
            times=[each.file.started_at for each in results if each.file.started_at],
            last_measured=max(values, default=0) or None,
            failing=[(commits[position], reason) for position, reason in failing.items()],
            failing_environments={}
            if is_whole
            else {at: [*why.values()][-1] for at, why in stopped.items()},
        )
    return machines


def add_nights(known: dict[str, Machine], nights: Iterable[Night]) -> dict[str, Machine]:
    """Give each machine its nights, and retire those that are long gone.

    A machine that has only ever failed is known by its nights alone.
    """
    machines = {name: replace(each, nights=[]) for name, each in known.items()}
    by_age = sorted(machines.values(), key=lambda each: each.last_run or 0)
    name_of = {host: each.name for each in by_age for host in each.hosts}
    for night in sorted(nights, key=lambda night: night.started_at):
        name = name_of.get(night.machine, night.machine)
        machines.setdefault(name, Machine(name)).nights.append(night)
    # The clock plays no part, so that the last machine to stop is reported and not retired.
    newest = max((each.last_run or 0 for each in machines.values()), default=0)
    for each in machines.values():
        patience = max(_GONE_AFTER_DAYS * DAY, _GONE_AFTER_RUNS * each.interval)
        each.retired = each.last_run is not None and newest - each.last_run > patience
    return machines
