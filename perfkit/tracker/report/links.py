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


def successor(review: Review, link: IncidentLink) -> Incident | None:
    """The incident that now holds the link's alert, or a like change just beside it."""
    if link.alert in review.incident_of:
        return review.incident_of[link.alert]
    series, at = review.history.find_series(link.series), review.history.locate(link.bad)
    near = [
        (abs(review.position(alert) - at), alert.id)
        for alert in review.alerts
        if series and at is not None and (alert.series, alert.kind) == (series.key, link.kind)
    ]
    return review.incident_of[min(near)[1]] if near and min(near)[0] <= _NEAR_COMMITS else None
