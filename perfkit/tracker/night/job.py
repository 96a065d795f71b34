"""The Bisect button: the night's loop, for the alerts of one incident."""

import time

from perfkit.tracker.alerts.review import Review, remember, review
from perfkit.tracker.alerts.triage import find_alerts
from perfkit.tracker.budget import Deadline
from perfkit.tracker.history.source import Source, load_history
from perfkit.tracker.measuring.session import Session
from perfkit.tracker.night.investigation import Investigator, work_through
from perfkit.tracker.night.needs import Need, Scope, needs
from perfkit.tracker.publish import refresh_report
from perfkit.tracker.storage.records import Bisection
from perfkit.tracker.storage.store import Store


def investigate(session: Session, store: Store, target: str, seconds: float) -> Bisection:
    """Settle the alerts that an id names. Returns what was found out about the worst."""
    source, scope = Source.of(session.project), Scope(asked_at=time.time())
    history = load_history(source)
    first = now = review(history, store)
    asked = find_alerts(first, target)
    keys = dict.fromkeys(alert.series for alert in asked)
    start = min(history.place(alert.good) for alert in asked)
    end = max(history.place(alert.bad) for alert in asked)

    def review_now() -> Review:
        nonlocal now
        now = review(history, store, previous=now)
        return now

    def due() -> list[Need]:
        # A step that noise misplaced is looked for beside its range, and then followed there.
        found = needs(review_now(), keys, scope)
        ids = {alert.id for alert in asked}
        return [
            need
            for need in found
            if need.alert in ids
            or (history.place(need.good) < end and start < history.place(need.bad))
        ]

    investigator = Investigator(session, store, review_now, "job")
    left = work_through(due, investigator.meet, Deadline.after(seconds))
    remember(store, review_now())
    refresh_report(session.project, store, now)
    entries = [now.entries.get(alert.id) for alert in asked]
    for entry in entries:
        if entry and entry.explanation and entry.explanation.bisection:
            return entry.explanation.bisection
    standing = [each for each in entries if each and not each.finding.is_cleared]
    worst = standing[0].alert if standing else asked[0]
    runs = [
        each
        for each in now.series[worst.series].records.evidence
        if (each.at or 0) >= scope.asked_at
    ]
    if searched := [each.bisection for each in runs if each.bisection]:
        return searched[-1]
    ends = next(
        (each.ends for each in runs if (each.good, each.bad) == (worst.good, worst.bad)), None
    )
    reason = (
        "the budget ran out; press Bisect again to go on" if left else "pairs did not settle it"
    )
    return Bisection(
        verdict="inconclusive" if standing else "no-change",
        culprit=None,
        candidates=[],
        confidence=0,
        ratio=ends.ratio if ends else None,
        interval=ends.interval if ends else None,
        why=None,
        benchmark=worst.benchmark,
        good=worst.good,
        bad=worst.bad,
        ends=ends,
        note=investigator.unpaired.get(worst.benchmark, reason) if standing else None,
    )
