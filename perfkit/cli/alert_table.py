"""Alerts as a table."""

from collections.abc import Mapping, Sequence

from perfkit.cli.output import print_table
from perfkit.tracker.alerts.alert import Alert
from perfkit.tracker.alerts.text import (
    format_caveat,
    format_change,
    format_remaining,
    format_values,
)
from perfkit.tracker.formatting import format_blame, format_commit, format_packages


def print_alerts(alerts: Sequence[Alert], tags: Mapping[str, str] | None = None) -> None:
    """Print nothing if there are none. A column that would tell nothing is left out."""
    if not alerts:
        return
    rows = [_cells(alert, tags or {}) for alert in alerts]
    header = [title for title in rows[0] if any(row[title] for row in rows)]
    for title in ("machine", "environment"):
        if title in header and len({row[title] for row in rows}) == 1:
            header.remove(title)
    print_table(header, ([row[title] for title in header] for row in rows), numeric=["change"])


def _cells(alert: Alert, tags: Mapping[str, str]) -> dict[str, str]:
    return {
        "id": alert.id,
        "status": _status(alert, tags),
        "change": format_change(alert),
        "benchmark": alert.benchmark,
        "values": format_values(alert) + (" paired" if alert.paired else ""),
        "commits": format_blame(alert.good, alert.bad, alert.culprit, tags),
        "machine": alert.machine,
        "environment": alert.latest_environment,
        "event": format_packages(alert.packages, 3) or alert.event or "",
        "note": alert.note or alert.unpaired or "",
    }


def _status(alert: Alert, tags: Mapping[str, str]) -> str:
    status: str = alert.status if alert.kind == "regression" else alert.kind
    if alert.kind == "improvement" and not alert.is_undecided:
        status = f"{alert.status} improvement"
    if alert.fixed_by:
        status = f"fixed by {tags.get(alert.fixed_by) or format_commit(alert.fixed_by)}"
    unpaired = "unpaired" * alert.is_unpaired_gain
    words = [
        status,
        unpaired,
        format_remaining(alert),
        format_caveat(alert),
        "muted" * alert.muted,
        "retired" * alert.retired,
    ]
    return ", ".join(filter(None, words))
