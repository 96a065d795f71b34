"""A short summary in Markdown, for mail and pull requests."""

import html
import re
import time
from urllib.parse import quote

from perfkit.tracker.formatting import format_blame, format_change, format_moment, format_range
from perfkit.tracker.report.contents import ReportData
from perfkit.tracker.report.incident_view import IncidentView

_MOST_INCIDENTS = 10
# An underscore within a word is inert, and benchmarks' names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_MENTION = re.compile(r"[@#](?=\w)")


def summary(contents: ReportData) -> str:
    health = contents.health
    site = _published_at(contents)
    blocks = [f"## {_text(contents.title)}: {contents.headline}"]
    if not contents.history.series:
        blocks.append("Run `perfkit nightly` to measure the newest commits.")
    if health.last_run:
        blocks.append(f"Last run {format_moment(health.last_run)}.")
    due = (notice for notice in health.notices if notice.shown_after <= time.time())
    blocks += [f"> **{notice.headline}** {notice.advice}".rstrip() for notice in due]
    if contents.open:
        header = "| Change | Status | Commit | Benchmark | Why |\n|---:|---|---|---|---|"
        rows = (_row(view, site) for view in contents.open[:_MOST_INCIDENTS])
        blocks.append("\n".join([header, *rows]))
    if len(contents.open) > _MOST_INCIDENTS:
        blocks.append(f"And {len(contents.open) - _MOST_INCIDENTS} more.")
    blocks.append(f"[The whole report]({site}index.html)")
    return "\n\n".join(blocks) + "\n"


def _published_at(contents: ReportData) -> str:
    url = (contents.project and contents.project.settings.report_url) or ""
    if not url.lower().startswith(("http://", "https://")):
        return ""
    return quote(url.removesuffix("index.html").rstrip("/"), safe=":/%") + "/"


def _row(view: IncidentView, site: str) -> str:
    incident, worst = view.incident, view.worst
    interval = f" ({format_range(worst.interval)})" if worst.interval else ""
    blamed = view.blamed
    commit = format_blame(incident.good, incident.bad, blamed.hash if blamed else None)
    others = f" and {len(incident.alerts) - 1} more" if len(incident.alerts) > 1 else ""
    cells = [
        f"[{format_change(worst)}]({site}{view.path}){interval}",
        incident.status,
        _text(f"{commit} {blamed.subject if blamed else ''}"),
        _text(worst.benchmark) + others,
        _text(view.why_line),
    ]
    return f"| {' | '.join(cells)} |"


def _text(text: str) -> str:
    """Users' text on one line, where it can neither format, link nor mention anyone."""
    escaped = _MARKUP.sub(r"\\\g<0>", html.escape(" ".join(text.split()), quote=False))
    return _MENTION.sub(r"\g<0>&#8203;", escaped)
