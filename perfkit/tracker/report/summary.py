"""A short summary in Markdown, for mail and pull requests."""

import html
import re
import time
from urllib.parse import quote

from perfkit.tracker.alerts.text import format_change
from perfkit.tracker.formatting import format_blame, format_moment, format_range, printable
from perfkit.tracker.report.contents import ReportData
from perfkit.tracker.report.incident_view import IncidentView

_MOST_INCIDENTS = 10
# An underscore within a word is inert, and benchmarks' names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_MENTION = re.compile(r"[@#](?=\w)")


def summary(contents: ReportData) -> str:
    site = _published_at(contents)
    blocks = [f"## {_text(contents.title)}: {_text(contents.headline)}"]
    due = (notice for notice in contents.notices if notice.shown_after <= time.time())
    blocks += [f"> **{_text(each.headline)}** {_text(each.advice)}".rstrip() for each in due]
    facts = [_text(contents.finding)] * (contents.finding != contents.headline)
    facts += filter(None, [contents.certainty])
    if contents.last_measured:
        facts.append(f"Last measured {format_moment(contents.last_measured)}")
    if not contents.history.series:
        facts.append("Run `perfkit nightly` to measure the newest commits")
    blocks += [". ".join(facts) + "."] * bool(facts)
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
    commit = format_blame(
        incident.good,
        incident.bad,
        blamed.hash if blamed else None,
        view.review.history.timeline.tags,
    )
    others = f" and {len(view.standing) - 1} more" if len(view.standing) > 1 else ""
    cells = [
        f"[{format_change(worst)}]({site}{view.path}){interval}",
        incident.status,
        _text(f"{commit} {view.title if blamed or incident.cause == 'environment' else ''}"),
        _text(worst.benchmark) + others,
        _text(view.why_line),
    ]
    return f"| {' | '.join(cells)} |"


def _text(text: str) -> str:
    """Users' text on one line, where it can neither format, link nor mention anyone."""
    escaped = _MARKUP.sub(r"\\\g<0>", html.escape(printable(" ".join(text.split())), quote=False))
    return _MENTION.sub(r"\g<0>&#8203;", escaped)
