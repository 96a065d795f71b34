"""Alerts as a table."""

from collections.abc import Sequence

from perfkit.cli.output import print_table
from perfkit.tracker.alerts.alert import Alert
from perfkit.tracker.formatting import format_blame, format_change, format_commit, format_value


def print_alerts(alerts: Sequence[Alert]) -> None:
    """Prints nothing if there are none. A column that would tell nothing is left out."""
    if not alerts:
        return
    rows = [_cells(alert) for alert in alerts]
    header = [title for title in rows[0] if any(row[title] for row in rows)]
    for title in ("machine", "environment"):
        if title in header and len({row[title] for row in rows}) == 1:
            header.remove(title)
    print_table(header, ([row[title] for title in header] for row in rows), numeric=["change"])


def _cells(alert: Alert) -> dict[str, str]:
    return {
        "id": alert.id,
        "status": _status(alert),
        "change": format_change(alert),
        "benchmark": alert.benchmark,
        "recorded": _recorded(alert),
        "commits": format_blame(alert.good, alert.bad, alert.culprit),
        "machine": alert.machine,
        "environment": alert.environment,
        "event": alert.event or "",
        "note": alert.note or "",
    }


def _recorded(alert: Alert) -> str:
    before, after = (format_value(value, alert.unit) for value in (alert.before, alert.after))
    number, _, unit = before.partition(" ")
    return f"{number if after.endswith(f' {unit}') else before} → {after}"


def _status(alert: Alert) -> str:
    words = [f"fixed by {format_commit(alert.fixed_by)}" if alert.fixed_by else alert.status]
    if alert.kind == "improvement":
        words = ["improvement"]
    if alert.muted:
        words.append("muted")
    if alert.retired:
        words.append("retired")
    return ", ".join(words)
