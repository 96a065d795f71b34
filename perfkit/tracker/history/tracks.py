"""Sorts result files into tracks: those whose values may be compared with each other.

Another CPU splits a machine name in two. Host names on one kind of CPU are joined, and so are
environments, where one took over from another and they did not run side by side.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from perfkit.tracker.history.result_file import ResultFile
from perfkit.tracker.storage.tables import CommitRun

# A successor often begins by measuring the newest few commits again.
_HANDOVER_COMMITS = 3
_RETIRED_AFTER_COMMITS = 3


@dataclass(frozen=True, eq=False)
class Measurement:
    position: int
    file: ResultFile
    runs: list[CommitRun]
    """The runs that wrote the file, oldest first; none if plain asv did."""
    branch: str = ""

    @property
    def problem(self) -> str | None:
        """Why nothing was measured. Plain asv tells no more than that every value is null."""
        if not self.file.missing.all():
            return None
        if self.runs:
            return self.runs[-1].problem
        return None if len(self.file.cases) == 1 else "no benchmark gave a value"

    @cached_property
    def requirements(self) -> dict[str, str]:
        header = self.file.header
        listed = {"python": header.python, **header.requirements, **header.env_vars}
        return {name: str(version or "unpinned") for name, version in listed.items()}


@dataclass(frozen=True)
class Track:
    machine: str
    environment: str
    measurements: list[Measurement]
    """By rising position, one a commit."""
    retired: bool = False


@dataclass
class _Lane:
    """Measurements under one name, and then those of its successors."""

    members: list[Measurement] = field(default_factory=list)
    positions: set[int] = field(default_factory=set)
    began: float = float("inf")
    ended: float = 0.0

    def add(self, measurements: Iterable[Measurement]) -> None:
        for each in measurements:
            self.members.append(each)
            self.positions.add(each.position)
            self.began = min(self.began, each.file.started_at)
            self.ended = max(self.ended, each.file.started_at)

    def handed_over_to(self, other: "_Lane") -> bool:
        shared = len(self.positions & other.positions)
        few_shared = shared <= _HANDOVER_COMMITS and shared < len(self.positions)
        return few_shared and 0 < self.ended < other.began


def find_tracks(measurements: list[Measurement]) -> list[Track]:
    ordered = sorted(measurements, key=lambda each: each.position)
    tracks = []
    for machine, members in _machines(ordered).items():
        for lane in _environments(members):
            first = lane.members[0]
            environment = first.file.environment + (f" on {first.branch}" if first.branch else "")
            # Of two files for one commit, the earlier stays, so that history does not shift.
            kept = {each.position: each for each in reversed(lane.members)}
            tracks.append(Track(machine, environment, [kept[at] for at in sorted(kept)]))
    return [replace(track, retired=_is_retired(track, ordered)) for track in tracks]


def _lanes(measurements: list[Measurement], name: Callable[[Measurement], Hashable]) -> list[_Lane]:
    lanes: dict[Hashable, _Lane] = defaultdict(_Lane)
    for each in measurements:
        lanes[name(each)].add([each])
    return sorted(lanes.values(), key=lambda lane: (lane.began, min(lane.positions)))


def _machines(measurements: list[Measurement]) -> dict[str, list[Measurement]]:
    cpus = _cpus(measurements)
    joined: dict[str, _Lane] = {}
    by_hardware: dict[Hashable, list[_Lane]] = defaultdict(list)
    for host in _lanes(measurements, lambda each: (each.file.machine, cpus[each])):
        first = host.members[0]
        name, cpu = first.file.machine, cpus[first]
        alike = by_hardware[cpu, str(first.file.header.params.get("num_cpu"))] if cpu else []
        for earlier in alike:
            if earlier.positions.isdisjoint(host.positions) or earlier.handed_over_to(host):
                earlier.add(host.members)
                break
        else:
            alike.append(host)
            joined[f"{name} ({cpu})" if name in joined else name] = host
    return {name: lane.members for name, lane in joined.items()}


def _cpus(measurements: list[Measurement]) -> dict[Measurement, str]:
    """Each file's CPU. One that says less than its neighbours is taken to agree with them."""
    stated = {each: str(each.file.header.params.get("cpu") or "") for each in measurements}
    probed = {
        each: run.fingerprint.cpu for each in measurements for run in each.runs if run.fingerprint
    }
    usual: dict[tuple[str, str], str] = {}
    for each, cpu in [*probed.items(), *stated.items()]:
        if cpu:
            usual.setdefault((each.file.machine, stated[each]), cpu)
            usual.setdefault((each.file.machine, ""), cpu)
    return {
        each: probed.get(each) or usual.get((each.file.machine, stated[each]), "")
        for each in measurements
    }


def _environments(measurements: list[Measurement]) -> list[_Lane]:
    waiting = _lanes(measurements, lambda each: (each.file.environment, each.branch))
    joined: list[_Lane] = []
    while waiting:
        # Of those that begin at one commit, the most alike choose their forerunners first.
        peers = [lane for lane in waiting if min(lane.positions) == min(waiting[0].positions)]
        pairs = [(old, new) for new in peers for old in joined if _succeeds(old, new)]
        if pairs:
            old, new = min(pairs, key=lambda pair: _differences(*pair))
            old.add(new.members)
        else:
            new = waiting[0]
            joined.append(new)
        waiting = [lane for lane in waiting if lane is not new]
    return joined


def _succeeds(old: _Lane, new: _Lane) -> bool:
    if old.members[0].branch != new.members[0].branch:
        return False
    first, last = min(new.positions), max(new.positions)
    paused_for_it = not any(first <= position <= last for position in old.positions)
    return paused_for_it or (last > max(old.positions) and old.handed_over_to(new))


def _differences(old: _Lane, new: _Lane) -> int:
    return len(old.members[-1].requirements.items() ^ new.members[0].requirements.items())


def _is_retired(track: Track, measurements: list[Measurement]) -> bool:
    """Whether its machine has gone on without it."""
    last = track.measurements[-1]
    later = {
        each.position
        for each in measurements
        if each.position > last.position
        and (each.file.machine, each.branch) == (last.file.machine, last.branch)
    }
    return len(later) >= _RETIRED_AFTER_COMMITS
