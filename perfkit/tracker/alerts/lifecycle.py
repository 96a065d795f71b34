"""An alert's status: from its history, then its investigation, then a person's word."""

from typing import Any

from perfkit.tracker.alerts.alert import Alert, Status
from perfkit.tracker.alerts.records import Log
from perfkit.tracker.storage.records import Investigation


def is_cleared(investigation: Investigation | None) -> bool:
    """Whether a paired run found no regression."""
    comparison = investigation.comparison if investigation else None
    return comparison is not None and comparison.verdict in ("same", "improvement")


def investigated(alert: Alert, investigation: Investigation | None) -> Alert:
    if investigation is None or alert.kind != "regression":
        return alert
    news: dict[str, Any] = {}
    comparison, bisection = investigation.comparison, investigation.bisection
    if is_cleared(investigation):
        news["status"] = "dismissed"
    elif comparison and comparison.verdict == "regression":
        news["status"] = "confirmed"
        if comparison.ratio is not None and alert.shape != "failure":
            news |= {"ratio": comparison.ratio, "interval": comparison.interval}
    if bisection and bisection.culprit:
        news["culprit"] = bisection.culprit
    return alert.model_copy(update=news)


def triaged(alert: Alert, log: Log | None) -> Alert:
    if log is None:
        return alert
    last = log.decisions[-1]
    reopened: Status = "confirmed" if alert.status == "confirmed" else "suspected"
    status = {"accept": "accepted", "dismiss": "dismissed"}.get(last.action, reopened)
    return alert.model_copy(update={"status": status, "note": last.note})


def recovered(alert: Alert, fixed_by: str) -> Alert:
    """What was never a regression cannot be fixed, so a dismissed alert stays so."""
    if alert.status == "dismissed":
        return alert
    return alert.model_copy(update={"status": "fixed", "fixed_by": fixed_by})
