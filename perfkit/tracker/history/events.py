"""Finds what changed between results, other than the project's code."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from perfkit.tracker.builds.packages import package_changes
from perfkit.tracker.formatting import format_packages
from perfkit.tracker.history.grouping import CommitResult
from perfkit.tracker.history.series import Event
from perfkit.tracker.settings import Declaration
from perfkit.tracker.storage.records import Fingerprint, PackageChange

_LASTING_RUNS = 3
# asv's own choice of `number` keeps the length of a sample within this factor.
_CALIBRATION_SLACK = 3.0


def setup_events(results: list[CommitResult]) -> list[Event]:
    """Changes of requirements and of host, as asv's files record them."""
    runs_on = Counter(each.file.machine for each in results)
    last_on = {each.file.machine: each for each in results}
    hosts_seen = set()
    events = []
    for old, new in pairwise(results):
        hosts_seen.add(old.file.machine)
        if old.file.environment != new.file.environment or old.requirements != new.requirements:
            renamed = f"environment {old.file.environment} → {new.file.environment}"
            text = _describe(old.requirements, new.requirements) or renamed
            variables = {*old.file.header.env_vars, *new.file.header.env_vars}
            changes = _changes(old.requirements, new.requirements)
            packages = tuple(each for each in changes if each.name not in variables)
            events.append(Event(new.position, "dependency", text, packages))
        # A host that is renamed every night is no news; one that is replaced after long is.
        is_replaced = new.file.machine not in hosts_seen and last_on[old.file.machine] is old
        if is_replaced and runs_on[old.file.machine] > 2 * _LASTING_RUNS:
            text = f"host {old.file.machine} → {new.file.machine}"
            events.append(Event(new.position, "machine", text))
    return events


def fingerprint_events(
    fingerprints: list[tuple[int, Fingerprint]],
) -> tuple[list[Event], dict[str, list[Event]]]:
    """The events that concern every benchmark, and by name those that concern one."""
    common = []
    own: dict[str, list[Event]] = {}
    timing = dict(fingerprints[0][1].timing) if fingerprints else {}
    for (_, old), (position, new) in pairwise(fingerprints):
        if packages := tuple(package_changes(_versions(old), _versions(new))):
            common.append(Event(position, "dependency", format_packages(packages), packages))
        if text := _describe(old.threads, new.threads):
            common.append(Event(position, "threads", text))
        for name, setting in new.timing.items():
            if timing.get(name, setting) != setting:
                text = f"timing settings {timing[name]} → {setting}"
                own.setdefault(name, []).append(Event(position, "benchmark", text))
        timing |= new.timing
    return common, own


def edit_events(positions: NDArray[np.int32], versions: NDArray[np.int64]) -> Iterator[Event]:
    if (versions == versions[0]).all():
        return
    known = versions != 0
    edited = positions[known][1:][np.diff(versions[known]) != 0]
    for position in edited.tolist():
        yield Event(position, "benchmark", "the benchmark's code changed")


def number_events(
    positions: NDArray[np.int32],
    values: NDArray[np.float64],
    numbers: NDArray[np.float32],
    fixed_number: object,
) -> Iterator[Event]:
    """Changes of `number` that the benchmark's author made.

    Most are asv's own: it picks fewer calls for code that has become slower. To take one of those
    for an event would hide the very regression that caused it.
    """
    moves = (numbers[1:] != numbers[:-1]).nonzero()[0] + 1
    if not len(moves):
        return
    edges = np.concatenate(([0], moves, [len(numbers)]))
    lasting = edges[1:] - edges[:-1] >= _LASTING_RUNS
    is_last = moves == edges[-2]
    was_set = is_last & (numbers[-1] == fixed_number)
    steady = lasting[:-1] & (lasting[1:] | is_last)
    for index, declared in zip(moves[steady | was_set], was_set[steady | was_set], strict=True):
        old, new = numbers[index - 1], numbers[index]
        old_sample, new_sample = old * values[index - 1], new * values[index]
        fewer, more = (new_sample, old_sample) if new < old else (old_sample, new_sample)
        if old > 0 and new > 0 and (declared or fewer * _CALIBRATION_SLACK < more):
            yield Event(int(positions[index]), "benchmark", f"number {old:.0f} → {new:.0f}")


def order_events(
    positions: NDArray[np.int32],
    values: NDArray[np.float64],
    ties: list[range],
    declaration: Declaration,
) -> Iterator[Event]:
    """Among commits whose order is unknown, a step cannot be blamed on any one of them."""
    for tie in ties:
        start, stop = np.searchsorted(positions, (tie.start, tie.stop)).tolist()
        if stop - start > 1 and np.ptp(values[start:stop]) > 0:
            # In an exact series, the steps into and out of the tie depend on its order too.
            edge = int(declaration.exact)
            for position in positions[start + 1 - edge : stop + edge].tolist():
                yield Event(position, "order", "commits of one date, whose order is unknown")


def _versions(fingerprint: Fingerprint) -> dict[str, str]:
    return {"python": fingerprint.python, **fingerprint.packages}


def _describe(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    return format_packages(_changes(old, new))


def _changes(old: Mapping[str, str], new: Mapping[str, str]) -> tuple[PackageChange, ...]:
    return tuple(
        PackageChange(name=name, before=old.get(name), after=new.get(name))
        for name in ({**old, **new} if old != new else ())
        if old.get(name) != new.get(name)
    )
