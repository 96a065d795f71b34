"""A short summary in Markdown, for mail and pull requests."""

import time
from urllib.parse import quote

from perfkit.tracker.alerts.text import format_change, format_remaining
from perfkit.tracker.formatting import format_blame, format_moment, format_range
from perfkit.tracker.report.contents import ReportData
from perfkit.tracker.report.incident_view import IncidentView
from perfkit.tracker.report.markdown_text import markdown_text

_MOST_INCIDENTS = 10


def summary(contents: ReportData) -> str:
    site = _published_at(contents)
    blocks = [f"## {markdown_text(contents.title)}: {markdown_text(contents.headline)}"]
    due = (notice for notice in contents.notices if notice.shown_after <= time.time())
    blocks += [
        f"> **{markdown_text(each.headline)}** {markdown_text(each.advice)}".rstrip()
        for each in due
    ]
    blocks += [f"> {markdown_text(line)}" for line in contents.silence]
    facts = [markdown_text(contents.finding)] * (contents.finding != contents.headline)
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
        f"[{format_change(worst)}]({site}{view.path}){interval} {format_remaining(worst)}".rstrip(),
        incident.status,
        markdown_text(
            f"{commit} {view.title if blamed or incident.cause == 'environment' else ''}"
        ),
        markdown_text(worst.benchmark) + others,
        markdown_text(view.why_line),
    ]
    return f"| {' | '.join(cells)} |"
