"""Gives each change the id that it had before, though it may have moved or narrowed since."""

import hashlib
import json
import math
from collections.abc import Container
from dataclasses import dataclass

from perfkit.tracker.alerts.books import LOCATION_SLACK, Books, Finding, releases
from perfkit.tracker.history.line import Span
from perfkit.tracker.storage.tables import Evidence, StoredAlert

_ID_DIGITS = 10


@dataclass(eq=False)
class Remembered:
    """A stored alert, with the change that it was when it was stored."""

    stored: StoredAlert
    was: Finding
    culprit: str | None
    is_gone: bool
    """Whether a rebase has taken its commit off the branch."""


def fresh_id(taken: Container[str], *parts: object) -> str:
    """The id is the same on every machine, so that it can be used before it is stored."""
    digest = hashlib.sha256(json.dumps(parts).encode()).hexdigest()
    return fresh_id(taken, digest) if digest[:_ID_DIGITS] in taken else digest[:_ID_DIGITS]


def recall(books: Books, stored: StoredAlert, linked: list[Evidence]) -> Remembered:
    """Where a rebase took the bad commit away, the change lay just after the good one."""
    line, named = books.line, next((each for each in reversed(linked) if each.culprit), None)
    culprit = named.culprit if named else None
    low, high = line.rank.get(stored.good), line.rank.get(stored.bad)
    if culprit and culprit in line.rank:
        span = line.own(culprit)
    elif high is None:
        low = len(line.order) - 1 if low is None else low
        span = Span(low, min(low + 1, len(line.order) - 1))
    else:
        span = Span(high - 1 if low is None else min(low, high), high)
    is_valid = stored.after is not None and (books.scale.unit or stored.before > 0)
    size = books.scale.change(stored.before, stored.after or 0) if is_valid else 1.0
    if named and named.step and (paired := books.scale.measured(named.step)):
        size = paired[0]
    was = Finding(span, stored.shape, stored.before, size, 0, stored.kind, packages=stored.packages)
    is_gone = (culprit or stored.bad) not in line.rank
    was.is_cleared = not is_gone and books.rules_out(was)
    return Remembered(stored, was, culprit, is_gone)


def recognise(books: Books, known: list[Remembered]) -> dict[Finding, Remembered]:
    """Match findings with stored alerts, the nearest first."""
    unmoved = {(old.was.span, old.was.kind, old.was.shape): old for old in known if not old.is_gone}
    matched = {
        new: old
        for new in books.findings
        if (old := unmoved.pop((new.span, new.kind, new.shape), None))
    }
    left = set(known) - set(matched.values())
    pairs = [
        (distance, abs(new.size - old.was.size), old.stored.id, index, old)
        for index, new in enumerate(books.findings)
        if new not in matched
        for old in left
        if (distance := _distance(books, new, old)) is not None
    ]
    for *_, index, old in sorted(pairs, key=lambda pair: pair[:-1]):
        if books.findings[index] not in matched and old in left:
            left.remove(old)
            matched[books.findings[index]] = old
    return matched


def _distance(books: Books, new: Finding, old: Remembered) -> float | None:
    was = old.was
    if new.kind != was.kind or (new.shape == "failure") != (was.shape == "failure"):
        return None
    is_upgrade = old.stored.good == old.stored.bad
    if (
        is_upgrade
        or new.span.low == new.span.high
        or (new.is_proven and new.packages and was.packages)
    ):
        # An upgrade shows in the history wherever a commit was first measured after it.
        is_same = releases(was.packages) & releases(new.packages)
        return abs(new.span.low - was.span.low) if is_same else None
    is_alike = bool(was.size) and 0.5 < new.size / was.size < 2
    if old.is_gone:
        # A rebase gave the commit another hash, so only the values can tell.
        # Once it is known to be dropped, a like change is a new one, and inherits no decision.
        return math.inf if is_alike and not old.stored.dropped else None
    if old.culprit and new.culprit:
        return -2 if old.culprit == new.culprit else None
    if new.seen and was.span == (books.rank(new.seen.good), books.rank(new.seen.bad)):
        return -1
    if was.is_cleared:
        # A paired run spoke only of its own commits, so the alert that it dismissed cannot move.
        return 0 if was.span.low <= new.span.low and new.span.high <= was.span.high else None
    points = books.points_between(new.span, was.span)
    is_near = points <= 2 * LOCATION_SLACK and not books.series.declaration.exact
    return points if not points or (is_near and is_alike and new.shape != "failure") else None
