"""Adds what one store knows to another. Nothing is ever removed."""

import heapq
from collections import Counter
from typing import Any

from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import (
    DECISIONS,
    EVIDENCE,
    JOBS,
    LINKS,
    TABLES,
    Backlog,
    Decision,
    Evidence,
    GroupTiming,
    Night,
    Notification,
    StoredAlert,
    Table,
)


def merge_store(target: Store, source: Store, base: Store) -> None:
    """`base` is what both held when they last met, which tells whose record is the changed one.

    Jobs stay where they were queued, or every server would run them.
    """
    with target.transaction(), source.transaction("DEFERRED"):
        numbers = _merge_evidence(target, source)
        for link in source.all(LINKS):
            target.put(LINKS, link.model_copy(update={"evidence": numbers[link.evidence]}))
        _merge_decisions(target, source)
        for table in TABLES:
            if not table.append_only and table is not JOBS:
                _merge_records(table, target, source, base)


def _merge_evidence(target: Store, source: Store) -> dict[int | None, int | None]:
    """Returns the number that each of the source's entries has in the target."""
    known, numbers = _by_content(target.all(EVIDENCE)), {}
    for content, entry in _by_content(source.all(EVIDENCE)).items():
        if content in known:
            numbers[entry.id] = known[content].id
        else:
            numbers[entry.id] = target.put(EVIDENCE, entry.model_copy(update={"id": None}))
    return numbers


def _merge_decisions(target: Store, source: Store) -> None:
    """The last decision holds. Clocks order only those that were made unaware of each other."""
    ours, theirs = _by_content(target.all(DECISIONS)), _by_content(source.all(DECISIONS))
    log, every = list(theirs), ours | theirs
    shared = max((at for at, content in enumerate(log, 1) if content in ours), default=0)
    own = [content for content in ours if content not in theirs]
    log[shared:] = heapq.merge(log[shared:], own, key=lambda content: every[content].at)
    if log != list(ours):
        target.refill(DECISIONS, [every[each].model_copy(update={"id": None}) for each in log])


def _by_content(entries: list[Evidence] | list[Decision]) -> dict[tuple[str, int], Any]:
    """Each store numbers its logs itself, so an entry is known by all but its number."""
    seen: Counter[str] = Counter()
    found = {}
    for entry in entries:
        content = entry.model_dump_json(exclude={"id"})
        seen[content] += 1
        found[content, seen[content]] = entry
    return found


def _merge_records(table: Table[Any], target: Store, source: Store, base: Store) -> None:
    ours, theirs, before = (
        {tuple(getattr(each, name) for name in table.key): each for each in store.all(table)}
        for store in (target, source, base)
    )
    for key, record in theirs.items():
        if key not in ours:
            target.put(table, record)
        elif record not in (ours[key], before.get(key)):
            is_only_theirs = ours[key] == before.get(key)
            target.put(table, record if is_only_theirs else _combined(ours[key], record))


def _combined(ours: Any, theirs: Any) -> Any:
    """Settle a record that both sides have changed."""

    def either(field: str) -> list[str]:
        return list(dict.fromkeys([*getattr(ours, field), *getattr(theirs, field)]))

    match ours:
        case StoredAlert():
            former = [each for each in either("incidents") if each != ours.incident]
            seen = min(filter(None, (ours.suspected_at, theirs.suspected_at)), default=None)
            raised = ours.raised or theirs.raised
            return ours.model_copy(
                update={"former_incidents": former, "suspected_at": seen, "raised": raised}
            )
        case Backlog():
            return ours.model_copy(update={"commits": either("commits")})
        case Notification():
            return ours.model_copy(update={"alerts": either("alerts")})
        case Night():
            return ours if ours.ended_at else theirs
        case GroupTiming():
            return ours if ours.at > theirs.at else theirs
    return theirs
