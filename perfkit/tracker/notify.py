"""Tells each destination of each sure incident and each run of failed nights, once."""

import hashlib
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from perfkit.tracker.alerts.alert import Incident
from perfkit.tracker.alerts.review import Review
from perfkit.tracker.alerts.text import format_change
from perfkit.tracker.formatting import (
    format_blame,
    format_count,
    format_packages,
    format_value,
    printable,
)
from perfkit.tracker.health import failed_nights, notices
from perfkit.tracker.project import Project
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import DELIVERIES, Notification
from perfkit.tracker.why.text import profile_lines

VARIABLE = "PERFKIT_NOTIFY"
_MOST_LISTED = 10


@dataclass(frozen=True)
class Message:
    id: str
    title: str
    lines: list[str]
    """The findings, worst first."""
    ending: list[str]
    alerts: list[str] = field(default_factory=list)
    confirmed: list[str] = field(default_factory=list)

    def fitted(self, title_limit: int, body_limit: int) -> tuple[str, str]:
        """The title and the body, with as many findings as a service's limits allow."""
        title = printable(self.title)[: title_limit or body_limit // 3]
        # A service without titles gets the title as the body's first line.
        room = body_limit - (0 if title_limit else len(title) + 2)
        for count in range(min(len(self.lines), _MOST_LISTED), 0, -1):
            more = [f"and {len(self.lines) - count} more"] * (count < len(self.lines))
            body = printable("\n".join([*self.lines[:count], *more, *self.ending]))
            if len(body) <= room:
                return title, body
        last = printable("".join(f"\n{line}" for line in self.ending[-1:]))
        return title, (body[: max(room - len(last) - 1, 0)] + "…" + last)[:room]


def notify(project: Project, store: Store, review: Review) -> list[str]:
    """Returns warnings. What could not be delivered is tried again at the next call."""
    urls = list(dict.fromkeys([*project.settings.notify, *os.environ.get(VARIABLE, "").split()]))
    if not urls:
        return []
    try:
        import apprise
    except ImportError:
        return ["notifications need apprise; install it with `pip install apprise`"]

    warnings, messages = [], list(_messages(project, review))
    with _silenced_logs():
        for number, url in enumerate(urls, start=1):
            service = apprise.Apprise()
            if not service.add(url):
                warnings.append(f"notification URL {number} is unknown to apprise; correct it")
                continue
            destination = _digest(url)
            sent = store.all(DELIVERIES, destination=destination)
            told = {name for each in sent for name in (each.incident, *each.alerts)}
            for message in messages:
                # Incidents regroup as culprits are found, so one alert that was told is enough.
                if not told.isdisjoint([message.id, *message.alerts]):
                    continue
                title, body = message.fitted(service[0].title_maxlen, service[0].body_maxlen)
                if service.notify(body, title, apprise.NotifyType.WARNING, body_format="text"):
                    sent_one = Notification(
                        destination=destination, incident=message.id, alerts=message.confirmed
                    )
                    store.put(DELIVERIES, sent_one)
                else:
                    warnings.append(
                        f"notification URL {number} did not take {message.id}; "
                        "it is tried again at the next run"
                    )
    return warnings


def _messages(project: Project, review: Review) -> Iterator[Message]:
    name, url = project.config.project, project.settings.report_url
    link = [f"Report: {url}"] if url else []
    for incident in review.incidents:
        # Where the old packages are gone, no paired run will ever confirm an upgrade's regression.
        logs = (review.entry(alert) for alert in incident.alerts if alert.is_open)
        is_unprovable = any(each.is_unpaired_worsening for log in logs for each in log.evidence)
        if incident.is_open and (incident.status == "confirmed" or is_unprovable):
            yield _incident_message(name, review, incident, link)
    due = notices(review.history, time.time()) if project.settings.notify_failed_nights else []
    for machine in review.history.machines.values():
        notice = next((each for each in due if each.machine == machine.name), None)
        if notice and (streak := failed_nights(machine)):
            # A run of failed nights is told once, under the time of its first.
            night = f"the night of {machine.name} at {streak[0].started_at:.0f}"
            yield Message(
                night, f"{name}: the nightly failed on {machine.name}", [str(notice)], link
            )


def _incident_message(name: str, review: Review, incident: Incident, link: list[str]) -> Message:
    alerts = [alert for alert in incident.alerts if alert.is_open]
    blame = f"at {format_blame(incident.good, incident.bad, incident.culprit)}"
    if incident.cause == "environment":
        blame = f"with {format_packages(incident.packages, 3)}"
    lines = [
        f"{alert.benchmark} on {alert.machine}: {format_change(alert)}, "
        + " → ".join(format_value(value, alert.unit) for value in alert.values)
        for alert in alerts
    ]
    ending = [*link, f"Triage: perfkit triage accept {incident.id}"]
    found = (review.entry(alert).explanation for alert in alerts)
    why = next((each.bisection.why for each in found if each and each.bisection), None)
    if why and why.functions and why.profile:
        ending.insert(0, f"Why: {profile_lines(why)[0]}")
    if why and incident.culprit:
        subject = why.message.partition("\n")[0][:200]
        ending.insert(0, f"Commit: {subject} ({why.author})")
    noun = "regression" if incident.status == "confirmed" else "suspected regression"
    return Message(
        incident.id,
        f"{name}: {format_count(len(alerts), noun)} {blame}",
        lines,
        ending,
        [alert.id for alert in incident.alerts],
        [alert.id for alert in incident.alerts if alert.status == "confirmed"],
    )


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
