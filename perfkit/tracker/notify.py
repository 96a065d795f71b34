"""Tells each destination of each confirmed incident, once."""

import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

from perfkit.tracker.alerts.alert import Incident
from perfkit.tracker.alerts.review import Review
from perfkit.tracker.formatting import format_blame, format_change, format_count, format_value
from perfkit.tracker.project import Project
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import DELIVERIES, Notification

VARIABLE = "PERFKIT_NOTIFY"
_MOST_LISTED = 10


def notify(project: Project, store: Store, review: Review) -> list[str]:
    """Returns warnings. What could not be delivered is tried again at the next call."""
    urls = list(dict.fromkeys([*project.settings.notify, *os.environ.get(VARIABLE, "").split()]))
    if not urls:
        return []
    try:
        import apprise
    except ImportError:
        return ["notifications need apprise; install it with `pip install apprise`"]

    warnings = []
    with _silenced_logs():
        for number, url in enumerate(urls, start=1):
            service = apprise.Apprise()
            if not service.add(url):
                warnings.append(f"notification URL {number} is unknown to apprise; correct it")
                continue
            destination = _digest(url)
            for incident in _untold(store, review, destination):
                title, body = _message(project, review, incident)
                if not service.notify(body, title, apprise.NotifyType.WARNING, body_format="text"):
                    warnings.append(
                        f"notification URL {number} did not take incident {incident.id}; "
                        "it is tried again at the next run"
                    )
                    break
                told = [alert.id for alert in incident.alerts if alert.status == "confirmed"]
                delivery = Notification(destination=destination, incident=incident.id, alerts=told)
                store.put(DELIVERIES, delivery)
    return warnings


def _untold(store: Store, review: Review, destination: str) -> list[Incident]:
    """Incidents regroup as culprits are found, so one counts as told if any of its alerts was."""
    made = store.all(DELIVERIES, destination=destination)
    told = {name for each in made for name in (each.incident, *each.alerts)}
    return [
        incident
        for incident in review.incidents
        if incident.is_open
        and incident.status == "confirmed"
        and told.isdisjoint([incident.id, *(alert.id for alert in incident.alerts)])
    ]


def _message(project: Project, review: Review, incident: Incident) -> tuple[str, str]:
    alerts = [alert for alert in incident.alerts if alert.is_open]
    blame = format_blame(incident.good, incident.bad, incident.culprit)
    title = f"{project.config.project}: {format_count(len(alerts), 'regression')} at {blame}"
    lines = [
        f"{alert.benchmark} on {alert.machine}: {format_change(alert)}, "
        f"{format_value(alert.before, alert.unit)} → {format_value(alert.after, alert.unit)}"
        for alert in alerts[:_MOST_LISTED]
    ]
    if len(alerts) > _MOST_LISTED:
        lines.append(f"and {len(alerts) - _MOST_LISTED} more")
    position = review.history.position_of.get(incident.culprit or "")
    if position is not None and (commit := review.history.commits[position]).subject:
        lines.append(f"Commit: {commit.subject} ({commit.author})")
    if project.settings.report_url:
        lines.append(f"Report: {project.settings.report_url}")
    lines.append(f"Triage: perfkit triage accept {incident.id}")
    return title, "\n".join(lines)


def _digest(url: str) -> str:
    """Slow on purpose: the URL may hold a short password, and the store may be published."""
    return hashlib.pbkdf2_hmac("sha256", url.encode(), b"perfkit", 100_000, 16).hex()


@contextmanager
def _silenced_logs() -> Iterator[None]:
    """apprise and its HTTP library log URLs, secrets included."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(before)
