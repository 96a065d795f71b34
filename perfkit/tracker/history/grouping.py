"""Sorts result files into groups: those whose values may be compared with each other.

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
class CommitResult:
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
class ResultGroup:
    machine: str
    environment: str
    results: list[CommitResult]
    """By rising position, one a commit."""
    retired: bool = False


@dataclass
class _Sequence:
    """The results under one host or environment name, and then those of its successors."""

    members: list[CommitResult] = field(default_factory=list)
    positions: set[int] = field(default_factory=set)
    began: float = float("inf")
    ended: float = 0.0

    def add(self, results: Iterable[CommitResult]) -> None:
        for each in results:
            self.members.append(each)
            self.positions.add(each.position)
            self.began = min(self.began, each.file.started_at)
            self.ended = max(self.ended, each.file.started_at)

    def handed_over_to(self, other: "_Sequence") -> bool:
        shared = len(self.positions & other.positions)
        few_shared = shared <= _HANDOVER_COMMITS and shared < len(self.positions)
        return few_shared and 0 < self.ended < other.began


def find_groups(results: list[CommitResult]) -> list[ResultGroup]:
    ordered = sorted(results, key=lambda each: each.position)
    groups = []
    for machine, members in _machines(ordered).items():
        for sequence in _environments(members):
            first = sequence.members[0]
            environment = first.file.environment + (f" on {first.branch}" if first.branch else "")
            # Of two files for one commit, the earlier stays, so that history does not shift.
            kept = {each.position: each for each in reversed(sequence.members)}
            groups.append(ResultGroup(machine, environment, [kept[at] for at in sorted(kept)]))
    return [replace(group, retired=_is_retired(group, ordered)) for group in groups]


def _sequences(
    results: list[CommitResult], name: Callable[[CommitResult], Hashable]
) -> list[_Sequence]:
    sequences: dict[Hashable, _Sequence] = defaultdict(_Sequence)
    for each in results:
        sequences[name(each)].add([each])
    return sorted(
        sequences.values(), key=lambda sequence: (sequence.began, min(sequence.positions))
    )


def _machines(results: list[CommitResult]) -> dict[str, list[CommitResult]]:
    cpus = _cpus(results)
    joined: dict[str, _Sequence] = {}
    by_hardware: dict[Hashable, list[_Sequence]] = defaultdict(list)
    for host in _sequences(results, lambda each: (each.file.machine, cpus[each])):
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
    return {name: sequence.members for name, sequence in joined.items()}


def _cpus(results: list[CommitResult]) -> dict[CommitResult, str]:
    """Each file's CPU. One that says less than its neighbours is taken to agree with them."""
    stated = {each: str(each.file.header.params.get("cpu") or "") for each in results}
    probed = {each: run.fingerprint.cpu for each in results for run in each.runs if run.fingerprint}
    usual: dict[tuple[str, str], str] = {}
    for each, cpu in [*probed.items(), *stated.items()]:
        if cpu:
            usual.setdefault((each.file.machine, stated[each]), cpu)
            usual.setdefault((each.file.machine, ""), cpu)
    return {
        each: probed.get(each) or usual.get((each.file.machine, stated[each]), "")
        for each in results
    }


def _environments(results: list[CommitResult]) -> list[_Sequence]:
    waiting = _sequences(results, lambda each: (each.file.environment, each.branch))
    joined: list[_Sequence] = []
    while waiting:
        # Of those that begin at one commit, the most alike choose their predecessors first.
        peers = [
            sequence for sequence in waiting if min(sequence.positions) == min(waiting[0].positions)
        ]
        pairs = [(old, new) for new in peers for old in joined if _succeeds(old, new)]
        if pairs:
            old, new = min(pairs, key=lambda pair: _differences(*pair))
            old.add(new.members)
        else:
            new = waiting[0]
            joined.append(new)
        waiting = [sequence for sequence in waiting if sequence is not new]
    return joined


def _succeeds(old: _Sequence, new: _Sequence) -> bool:
    if old.members[0].branch != new.members[0].branch:
        return False
    first, last = min(new.positions), max(new.positions)
    paused_for_it = not any(first <= position <= last for position in old.positions)
    return paused_for_it or (last > max(old.positions) and old.handed_over_to(new))


def _differences(old: _Sequence, new: _Sequence) -> int:
    return len(old.members[-1].requirements.items() ^ new.members[0].requirements.items())


def _is_retired(group: ResultGroup, results: list[CommitResult]) -> bool:
    """Whether its machine has gone on without it."""
    last = group.results[-1]
    later = {
        each.position
        for each in results
        if each.position > last.position
        and (each.file.machine, each.branch) == (last.file.machine, last.branch)
    }
    return len(later) >= _RETIRED_AFTER_COMMITS
