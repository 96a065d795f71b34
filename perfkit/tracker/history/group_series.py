"""Turns a group's files, one a commit, into series, one a benchmark."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from perfkit.tracker.history import events
from perfkit.tracker.history.grouping import CommitResult, ResultGroup
from perfkit.tracker.history.result_file import Case
from perfkit.tracker.history.series import Event, Series, Silent
from perfkit.tracker.history.suite import SuiteInfo, benchmark_type
from perfkit.tracker.selection import Selection
from perfkit.tracker.storage.records import Fingerprint, SeriesKey

# The events of every benchmark, those of single ones by name, and the positions not run.
_RunEvents = tuple[list[Event], dict[str, list[Event]], list[int]]


def series_of(
    group: ResultGroup, cases: Mapping[Case, int], suite: SuiteInfo, bench: Selection
) -> Iterator[Series | Silent]:
    """`cases` gives the numbers by which the group's files know each case."""
    files = [each.file for each in group.results]
    all_cases, former = _under_present_names(
        np.concatenate([file.cases for file in files]), cases, suite
    )
    selected = {index: case for case, index in cases.items() if bench.matches(str(case))}
    all_positions = np.repeat(
        np.array([each.position for each in group.results], np.int32),
        [len(file.cases) for file in files],
    )
    all_values = np.concatenate([file.values for file in files])
    all_missing = np.concatenate([file.missing for file in files])
    all_versions = np.concatenate([file.versions for file in files])
    all_numbers = np.concatenate([file.numbers for file in files])
    order = np.argsort(all_cases, kind="stable")
    # A parameter that is listed twice gives a case two values at one commit.
    order = order[np.diff([all_cases[order], all_positions[order]], prepend=-1).any(axis=0)]
    runs, branch = _Runs(group.results), group.results[0].branch
    # `perfkit bisect` knows its machine only by the kind of CPU.
    cpus = {run.fingerprint.cpu for each in group.results for run in each.runs if run.fingerprint}
    setups = frozenset(
        (machine, environment)
        for file in files
        for environment in (file.environment, group.environment)
        for machine in (
            file.machine,
            group.machine,
            *cpus,
            *(f"{file.machine} ({cpu})" for cpu in cpus),
        )
    )
    environments = [file.environment + group.suffix for file in files]
    renames = [at for at, name in enumerate(environments) if not at or name != environments[at - 1]]
    renamed_at = [group.results[at].position for at in renames]

    for rows in np.split(order, np.flatnonzero(np.diff(all_cases[order])) + 1):
        case = selected.get(int(all_cases[rows[0]])) if len(rows) else None
        if case is None:
            continue
        benchmark = str(case)
        declaration = suite.declaration(case.name, benchmark, branch)
        run_events, not_run = runs.about(benchmark, case.name)
        positions, values, missing = all_positions[rows], all_values[rows], all_missing[rows]
        finite = np.isfinite(values)
        key = SeriesKey(benchmark, group.machine, group.environment)
        if not finite[-1] and not group.retired and suite.lists(case):
            ran = np.flatnonzero(~np.isin(positions, [*not_run, *group.unmeasured]))
            is_skip = len(ran) and np.isnan(values[ran[-1]]) and not missing[ran[-1]]
            if len(ran) and not finite.any():
                yield Silent(key, "skipped" if is_skip else "failing")
            elif is_skip and benchmark_type(case.name) != "track" and not declaration.exact:
                yield Silent(key, "skipped")
        if not finite.any():
            continue
        # asv writes NaN for a skipped benchmark, but a computed value may really be NaN.
        is_computed = declaration.exact or benchmark_type(case.name) == "track"
        failed = ~finite if is_computed else missing | np.isinf(values)
        if not_run:
            failed &= ~np.isin(positions, not_run)
        # What happened before a benchmark joined the suite, or after it left, is not its history.
        first, last = int(positions[0]), int(positions[-1])
        lived = renames[bisect_right(renamed_at, first) - 1 : bisect_right(renamed_at, last)]
        found = [
            *(each for each in run_events if first < each.position <= last),
            *events.order_events(
                positions[finite], values[finite], suite.timeline.ties, declaration
            ),
            *events.edit_events(positions, all_versions[rows]),
            *events.number_events(
                positions[finite],
                values[finite],
                all_numbers[rows][finite],
                suite.attribute(case.name, "number"),
            ),
        ]
        is_current = positions[-1] == all_positions[-1] or suite.lists(case)
        yield Series(
            key,
            positions[finite],
            values[finite],
            failed=positions[failed],
            invalid=frozenset(positions[failed & ~missing].tolist()),
            unmeasured=group.unmeasured,
            name=case.name,
            params=suite.params(case.name, case.arguments),
            unit=suite.unit(case.name),
            declaration=declaration,
            events=_one_of_a_kind(found),
            retired=group.retired or not is_current,
            watched_from=suite.watched_from(benchmark, branch),
            latest_machine=files[-1].machine,
            latest_environment=files[-1].environment,
            setups=setups,
            branch=branch,
            environments=tuple(dict.fromkeys(environments[at] for at in lived[::-1]))[::-1],
            former_benchmarks=tuple(former.get(cases[case], ())),
            title=str(suite.attribute(case.name, "pretty_name") or ""),
        )


def _under_present_names(
    indices: NDArray[np.int32], cases: Mapping[Case, int], suite: SuiteInfo
) -> tuple[NDArray[np.int32], dict[int, list[str]]]:
    """Renumber the cases that have an alias. Also returns the former names of each present one."""
    former: dict[int, list[str]] = {}
    if not (suite.project and suite.project.settings.aliases):
        return indices, former
    measured = set(np.unique(indices).tolist())
    index_of = {str(case): index for case, index in cases.items() if index in measured}
    present = np.arange(len(cases), dtype=np.int32)
    for old, new in suite.present_names(index_of).items():
        present[index_of[old]] = index_of[new]
        former.setdefault(index_of[new], []).append(old)
    return present[indices], former


class _Runs:
    """What a group's run records say about a benchmark, given that some ran only a selection."""

    def __init__(self, results: list[CommitResult]) -> None:
        self._results = [each for each in results if each.runs]
        self._setup_events = events.setup_events(results)
        self._selections = {Selection(run.selection) for each in results for run in each.runs}
        self._known: dict[frozenset[str | None], _RunEvents] = {}

    def about(self, benchmark: str, name: str) -> tuple[list[Event], list[int]]:
        """Its events, and the positions at which it was not run."""
        covering = frozenset(each.pattern for each in self._selections if each.matches(benchmark))
        if covering not in self._known:
            self._known[covering] = self._find(covering)
        common, own, not_run = self._known[covering]
        return [*common, *own.get(name, ()), *self._setup_events], not_run

    def _find(self, covering: frozenset[str | None]) -> _RunEvents:
        fingerprints: list[tuple[int, Fingerprint]] = []
        not_run = []
        for each in self._results:
            runs = [run for run in each.runs if run.selection in covering]
            if not runs:
                not_run.append(each.position)
            elif known := [run.fingerprint for run in runs if run.fingerprint and not run.problem]:
                fingerprints.append((each.position, known[-1]))
        return *events.fingerprint_events(fingerprints), not_run


def _one_of_a_kind(found: list[Event]) -> tuple[Event, ...]:
    """A bump shows in the fingerprint and in asv's file alike; the first of the two stays."""
    kept = {(event.position, event.kind): event for event in reversed(found)}
    return tuple(kept[key] for key in sorted(kept))
