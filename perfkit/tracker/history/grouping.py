"""Sorts result files into groups whose values may be compared with each other.

Another CPU splits a machine name in two. Host names on one kind of CPU are joined, and so are
environments, where one took over from another and they did not run side by side.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, pairwise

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
    suffix: str = ""
    """What the environment's name gets, to tell the group from another in that environment."""
    unmeasured: dict[int, str] = field(default_factory=dict)
    """Why nothing was measured, by position. A run that failed may have left no file."""

    @property
    def failing(self) -> dict[int, str]:
        """Those of the unmeasured commits that follow the last measured one."""
        last = max((each.position for each in self.results if not each.problem), default=-1)
        return {at: why for at, why in sorted(self.unmeasured.items()) if at > last}


@dataclass
class _Sequence:
    """The results under one host or environment name, and then those of its successors."""

    members: list[CommitResult] = field(default_factory=list)
    positions: set[int] = field(default_factory=set)
    began: float = float("inf")
    ended: float = 0.0
    is_backfill: bool = False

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


def find_groups(
    results: list[CommitResult], failed: list[tuple[int, CommitRun]]
) -> list[ResultGroup]:
    """`failed` are the runs that measured nothing, each with its commit's position."""
    ordered = sorted(results, key=lambda each: each.position)
    groups = []
    for machine, members in _machines(ordered).items():
        for sequence in _environments(members):
            first = sequence.members[0]
            suffix = (
                f" on {first.branch}" * bool(first.branch) + " (backfilled)" * sequence.is_backfill
            )
            # Of two files for one commit, the earlier stays, so that history does not shift.
            kept = {each.position: each for each in reversed(sequence.members)}
            own = [kept[at] for at in sorted(kept)]
            retired = sequence.is_backfill or _is_retired(own[-1], ordered)
            problems = {each.position: each.problem for each in own if each.problem}
            environment = first.file.environment + suffix
            groups.append(ResultGroup(machine, environment, own, retired, suffix, problems))
    _add_failed_runs(groups, failed)
    return groups


def _add_failed_runs(groups: list[ResultGroup], failed: list[tuple[int, CommitRun]]) -> None:
    """A run in an environment that has no results yet counts for all of its machine's groups."""
    owners: dict[tuple[str, ...], dict[int, ResultGroup]] = defaultdict(dict)
    for group in groups:
        for file in (each.file for each in group.results if not group.retired):
            owners[file.machine,][id(group)] = owners[file.machine, file.environment][id(group)] = (
                group
            )
    for position, run in failed:
        for group in (owners[run.machine, run.environment] or owners[run.machine,]).values():
            if all(each.position != position for each in group.results):
                group.unmeasured[position] = run.problem or ""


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
    # Plain asv words a CPU otherwise than perfkit does, so a change of tool is no change of CPU.
    by_time = sorted(results, key=lambda each: (each.file.machine, each.file.started_at))
    handovers = [
        (plain, probed[ours])
        for pair in pairwise(by_time)
        for plain, ours in (pair, pair[::-1])
        if ours in probed and plain not in probed and plain.file.machine == ours.file.machine
    ]
    for each, cpu in [*probed.items(), *handovers, *stated.items()]:
        if cpu:
            usual.setdefault((each.file.machine, stated[each]), cpu)
            usual.setdefault((each.file.machine, ""), cpu)
    return {
        each: probed.get(each) or usual.get((each.file.machine, stated[each]), "")
        for each in results
    }


def _environments(results: list[CommitResult]) -> list[_Sequence]:
    waiting = _sequences(results, lambda each: (each.file.environment, each.branch))
    backfills = [_split_backfill(old, new) for old, new in combinations(waiting, 2)]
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
    return [*joined, *filter(None, backfills)]


def _split_backfill(old: _Sequence, new: _Sequence) -> _Sequence | None:
    """Take out of an environment the old commits that it measured after it had taken over.

    The series that the two environments form together then stays as it was.
    """
    last = max(old.positions)
    first = min(new.members, key=lambda each: each.file.started_at)
    took_over = (
        0 < old.ended < new.began
        and first.position > last
        and first.branch == old.members[0].branch
    )
    if not took_over or len(old.positions & new.positions) <= _HANDOVER_COMMITS:
        return None
    backfill = _Sequence(is_backfill=True)
    backfill.add(each for each in new.members if each.position <= last)
    new.members = [each for each in new.members if each.position > last]
    new.positions -= backfill.positions
    return backfill


def _succeeds(old: _Sequence, new: _Sequence) -> bool:
    if old.members[0].branch != new.members[0].branch:
        return False
    first, last = min(new.positions), max(new.positions)
    paused_for_it = not any(first <= position <= last for position in old.positions)
    return paused_for_it or (last > max(old.positions) and old.handed_over_to(new))


def _differences(old: _Sequence, new: _Sequence) -> int:
    return len(old.members[-1].requirements.items() ^ new.members[0].requirements.items())


def _is_retired(last: CommitResult, results: list[CommitResult]) -> bool:
    """Whether the machine has gone on without the group that ends with this result."""
    later = {
        each.position
        for each in results
        if each.position > last.position
        and (each.file.machine, each.branch) == (last.file.machine, last.branch)
    }
    return len(later) >= _RETIRED_AFTER_COMMITS
