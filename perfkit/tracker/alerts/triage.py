"""People's decisions: on alerts and incidents, on series, and on single points.

Each is appended to the log in one transaction, so any number of processes may triage at once.
"""

import re
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from perfkit.errors import PerfkitError
from perfkit.tracker.alerts.alert import Alert
from perfkit.tracker.alerts.evidence import login_name
from perfkit.tracker.alerts.review import Review, remember
from perfkit.tracker.alerts.text import DECIDED
from perfkit.tracker.selection import Selection
from perfkit.tracker.settings import Settings
from perfkit.tracker.storage.records import SeriesKey
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import DECISIONS, Action, Decision

MAX_NOTE_CHARACTERS = 10_000
ALERT_ACTIONS = ("accept", "dismiss", "reopen")


class NotFoundError(PerfkitError):
    pass


def decide(
    store: Store,
    review: Review,
    action: Action,
    subjects: Iterable[Alert | SeriesKey],
    *,
    commit: str | None = None,
    note: str | None = None,
    by: str | None = None,
    seen: int | None = None,
) -> None:
    """Log a decision on alerts, on series, or on the series' points at a commit.

    `seen` is the id of the newest decision that the person knew of. A later one is a conflict.
    """
    if bool(commit) != (action in ("exclude", "include")):
        raise PerfkitError("exclude and include need a commit, and no other action takes one")
    if len(note or "") + len(by or "") > MAX_NOTE_CHARACTERS:
        raise PerfkitError(f"the note is over {MAX_NOTE_CHARACTERS:,} characters; shorten it")
    if commit:
        known = review.history.position_of
        commit = _complete(commit, known, "measured commit", "give the start of its hash")
    what = {
        "action": action,
        "commit": commit or None,
        "note": note.encode(errors="replace").decode() if note else None,
        "by": (by or login_name()).encode(errors="replace").decode(),
    }
    with store.transaction():
        if action in ALERT_ACTIONS:
            remember(store, review)
        now = time.time()
        latest = {each.alert or each.series: each for each in store.all(DECISIONS)}
        for subject in subjects:
            alert, key = (
                (subject.id, subject.series) if isinstance(subject, Alert) else (None, subject)
            )
            last = latest.get(alert or key)
            # A double click or a retried request is one decision.
            if last is None or last.model_dump(include=set(what)) != what:
                if last and alert and seen is not None and (last.id or 0) > seen:
                    raise PerfkitError(
                        f"{last.by} has {DECIDED[last.action].lower()} this since the page was "
                        "loaded; reload it, and then decide"
                    )
                fields = {**key._asdict(), **what, "alert": alert, "at": now}
                store.put(DECISIONS, Decision.model_validate(fields))


def alerts_to_decide(review: Review, action: Action, target: str) -> list[Alert]:
    """The alert with this id, or those of an incident's alerts that are not yet settled."""
    alerts = find_alerts(review, target)
    if action != "dismiss":
        alerts = [alert for alert in alerts if alert.status != "fixed"]
        if not alerts:
            raise PerfkitError(f"{target} is fixed, so there is nothing to {action}")
    decided = [each for each in alerts if review.entry(each).decisions and not each.is_undecided]
    if action == "reopen":
        return [each for each in decided if each.status == decided[0].status] or alerts
    undecided = [each for each in alerts if each.is_undecided]
    # With nothing left undecided, the decision revises the incident's status as a whole.
    return undecided or [each for each in alerts if each.status == alerts[0].status]


def alerts_before(review: Review, ref: str, target: str | None, machine: str | None) -> list[Alert]:
    """The undecided regressions that arrived before a commit, in all series or those named."""
    limit, keys = (
        review.history.timeline.find(ref),
        set(find_series(review, target or ".", machine)),
    )
    return [
        alert
        for alert in review.alerts
        if alert.kind == "regression" and alert.is_undecided and alert.series in keys
        if review.position(alert) < limit
    ]


def muted_benchmarks(store: Store, machine: str, settings: Settings) -> set[str]:
    """Name the benchmarks that are muted on this machine or, failing a decision, on another."""
    latest: dict[str, bool] = {}
    for decision in sorted(store.all(DECISIONS), key=lambda each: each.machine == machine):
        if decision.action in ("mute", "unmute"):
            names = [decision.benchmark, *settings.later_names(decision.benchmark).values()]
            latest |= dict.fromkeys(names, decision.action == "mute")
    return {name for name, is_muted in latest.items() if is_muted}


def find_alerts(review: Review, target: str) -> list[Alert]:
    """The alert, or the incident's alerts, whose id begins so."""
    by_id: dict[str, list[Alert]] = defaultdict(list)
    for alert in (*review.alerts, *review.masked):
        # An old notification may name an incident that has since merged with another.
        stored = review.stored.get(alert.id)
        for name in {alert.id, *(stored.incidents if stored else ())}:
            by_id[name].append(alert)
    by_id |= {incident.id: incident.alerts for incident in review.incidents}
    return by_id[_complete(target, by_id, "alert or incident", "`perfkit alerts` lists them")]


def find_series(review: Review, target: str, machine: str | None = None) -> list[SeriesKey]:
    """The series with this name, else those of the alert with this id, else all that match it."""
    every = review.history.series
    keys = [each.key for each in every if target in (each.key.benchmark, each.name)]
    if not keys and re.fullmatch("[0-9a-f]{4,}", target):
        with suppress(NotFoundError):
            keys = [alert.series for alert in find_alerts(review, target)]
    if not keys and target:
        try:
            selection = Selection(target)
        except PerfkitError:
            selection = Selection(re.escape(target))
        keys = [each.key for each in every if selection.matches(each.key.benchmark)]
    keys = [key for key in dict.fromkeys(keys) if machine in (None, key.machine)]
    if not keys:
        where = f" on {machine}" if machine else ""
        raise NotFoundError(
            f"no series{where} matches {target!r}; give a benchmark's name, a regular "
            "expression or an alert's id"
        )
    return keys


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
