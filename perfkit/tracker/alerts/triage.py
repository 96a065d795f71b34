"""People's decisions: on alerts and incidents, on series, and on single points.

Each is appended to a log within one transaction, so that any number of threads and processes,
each with its own `Store`, may triage at once.
"""

import getpass
import re
import time
from collections.abc import Iterable
from typing import Literal

from perfkit.errors import PerfkitError
from perfkit.tracker.alerts.alert import Alert
from perfkit.tracker.alerts.records import (
    ALERT_LOGS,
    SERIES_LOGS,
    Action,
    Decision,
    Log,
    series_record_key,
)
from perfkit.tracker.alerts.review import Review, remember
from perfkit.tracker.history.series import History
from perfkit.tracker.storage.records import SeriesKey
from perfkit.tracker.storage.store import Store, Table

MAX_NOTE_CHARACTERS = 10_000


class NotFoundError(PerfkitError):
    pass


def decide(
    store: Store,
    review: Review,
    action: Literal["accept", "dismiss", "reopen"],
    target: str,
    *,
    note: str | None = None,
    by: str | None = None,
) -> list[Alert]:
    """Decide on an alert or a whole incident. Returns the alerts, as they were before."""
    alerts = find_alerts(review, target)
    if action != "dismiss":
        alerts = [alert for alert in alerts if alert.status != "fixed"]
        if not alerts:
            raise PerfkitError(f"{target} is fixed, so there is nothing to {action}")
    with store.transaction():
        remember(store, review, alerts)
        _append(store, ALERT_LOGS, [alert.id for alert in alerts], _decision(action, note, by))
    return alerts


def mark_series(
    store: Store,
    action: Literal["mute", "unmute", "exclude", "include"],
    keys: Iterable[SeriesKey],
    *,
    commit: str | None = None,
    note: str | None = None,
    by: str | None = None,
) -> None:
    """Mute or unmute series, or exclude or include their points at a commit (its full hash)."""
    if (commit is None) != (action in ("mute", "unmute")):
        raise PerfkitError("exclude and include need a commit; mute and unmute take none")
    with store.transaction():
        _append(
            store, SERIES_LOGS, map(series_record_key, keys), _decision(action, note, by, commit)
        )


def find_alerts(review: Review, target: str) -> list[Alert]:
    """The alert, or the incident's alerts, whose id begins so."""
    by_id = {alert.id: [alert] for alert in (*review.alerts, *review.masked)}
    by_id |= {incident.id: incident.alerts for incident in review.incidents}
    return by_id[_complete(target, by_id, "alert or incident", "`perfkit alerts` lists them")]


def find_commit(history: History, prefix: str) -> str:
    return _complete(prefix, history.position_of, "measured commit", "give the start of its hash")


def find_series(review: Review, target: str, machine: str | None = None) -> list[SeriesKey]:
    """The series with this name, else those of the alert with this id, else all that match it."""
    every = review.history.series
    keys = [each.key for each in every if target in (each.key.benchmark, each.name)]
    if not keys and re.fullmatch("[0-9a-f]{4,}", target):
        try:
            keys = [alert.series for alert in find_alerts(review, target)]
        except NotFoundError:
            keys = []
    if not keys and target:
        keys = [each.key for each in every if _matches(target, each.key.benchmark)]
    keys = [key for key in dict.fromkeys(keys) if machine in (None, key.machine)]
    if not keys:
        where = f" on {machine}" if machine else ""
        raise NotFoundError(
            f"no series{where} matches {target!r}; give a benchmark's name, a regular "
            "expression or an alert's id"
        )
    return keys


def _matches(pattern: str, benchmark: str) -> bool:
    try:
        return re.search(pattern, benchmark) is not None
    except re.error:
        return pattern in benchmark


def _complete(prefix: str, names: Iterable[str], what: str, remedy: str) -> str:
    prefix = prefix.strip()
    matches = [name for name in names if prefix and name.lower().startswith(prefix.lower())]
    if prefix in matches:
        return prefix
    if not matches:
        raise NotFoundError(f"no {what} begins with {prefix!r}; {remedy}")
    if len(matches) > 1:
        raise PerfkitError(f"{prefix!r} may be {' or '.join(matches[:3])}; give more of it")
    return matches[0]


def _decision(
    action: Action, note: str | None, by: str | None, commit: str | None = None
) -> Decision:
    if len(note or "") + len(by or "") > MAX_NOTE_CHARACTERS:
        raise PerfkitError(f"the note is over {MAX_NOTE_CHARACTERS:,} characters; shorten it")
    return Decision(
        action=action,
        by=_storable(by or _user()),
        at=time.time(),
        note=_storable(note) if note else None,
        commit=commit,
    )


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # A container's user often has no name.
        return "unknown"


def _append(store: Store, table: Table[Log], keys: Iterable[str], decision: Decision) -> None:
    for key in keys:
        log = store.get(table, key) or Log()
        store.put(table, key, Log(decisions=[*log.decisions, decision]))
