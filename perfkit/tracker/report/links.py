"""Keeps the link to an incident alive after the incident has merged, moved or gone."""

from collections.abc import Mapping
from typing import NamedTuple

from perfkit.tracker.alerts.alert import Incident
from perfkit.tracker.alerts.review import Review
from perfkit.tracker.storage.records import SeriesKey
from perfkit.tracker.storage.tables import Kind

_NEAR_COMMITS = 5


class IncidentLink(NamedTuple):
    """What an incident's page was about: one of its alerts, and where that lay."""

    alert: str
    series: SeriesKey
    bad: str
    kind: Kind


def pages(review: Review) -> dict[str, str]:
    """A commit has one page, so what it made better is shown with what it made worse."""

    def commit(incident: Incident) -> object:
        branch = review.history.series_by_key[incident.alerts[0].series].branch
        is_alone = review.history.timeline.line(branch).parent(incident.bad) == incident.good
        return incident.culprit or (incident.bad if is_alone else (incident.good, incident.bad))

    by_commit = [(each, commit(each)) for each in review.incidents if each.cause == "commit"]
    worse = {
        at: each.id
        for each, at in by_commit
        if each.kind == "regression" and each.status != "dismissed"
    }
    joined = {
        each.id: worse.pop(at)
        for each, at in by_commit
        if each.kind == "improvement" and at in worse
    }
    return {each.id: each.id for each in review.incidents} | joined


def incident_links(review: Review, earlier: Mapping[str, IncidentLink]) -> dict[str, IncidentLink]:
    """Every incident id that has been given out for the history's series."""
    # An id becomes a file name, and an earlier report may have been edited.
    links = {name: link for name, link in earlier.items() if name.isalnum()}
    # Of an incident's alerts, one that still shows comes last and so stays.
    for old in sorted(review.stored.values(), key=lambda each: each.id in review.incident_of):
        links |= dict.fromkeys(old.incidents, IncidentLink(old.id, old.series, old.bad, old.kind))
    for incident in review.incidents:
        worst = incident.alerts[0]
        links[incident.id] = IncidentLink(worst.id, worst.series, worst.bad, worst.kind)
    return {name: link for name, link in links.items() if review.history.find_series(link.series)}


def successor(review: Review, link: IncidentLink) -> str | None:
    """The id of the incident that now holds the link's alert, or a like change just beside it."""
    if link.alert in review.incident_of:
        return review.incident_of[link.alert].id
    series, at = review.history.find_series(link.series), review.history.locate(link.bad)
    near = [
        (abs(review.position(alert) - at), alert.id)
        for alert in review.alerts
        if series and at is not None and (alert.series, alert.kind) == (series.key, link.kind)
    ]
    return review.incident_of[min(near)[1]].id if near and min(near)[0] <= _NEAR_COMMITS else None
