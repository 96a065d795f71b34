"""What is stored about alerts. A field may be added with a default, but never changed.

An alert's status is not stored: it follows from the history, the investigations and the triage.
Each of those has one writer, so that none can overwrite another.
"""

import json
from typing import Literal

from perfkit.tracker.detection.findings import Kind, Shape
from perfkit.tracker.storage.records import Record, SeriesKey
from perfkit.tracker.storage.store import Table

Action = Literal["accept", "dismiss", "reopen", "mute", "unmute", "exclude", "include"]


class Sighting(Record):
    """Where an alert was last seen, by which it is known again. Stored under the alert's id."""

    series: SeriesKey
    good: str
    bad: str
    kind: Kind
    shape: Shape
    before: float
    after: float | None
    incident: str | None = None
    raised: bool = False
    """Whether a nightly has already counted it as a new confirmed regression."""


class Decision(Record):
    action: Action
    by: str
    at: float
    """In seconds since the epoch."""
    note: str | None = None
    commit: str | None = None
    """The point that is excluded or included."""


class Log(Record):
    """People's decisions on one alert or one series, oldest first."""

    decisions: list[Decision] = []

    @property
    def muted(self) -> bool:
        actions = [each.action for each in self.decisions if each.action in ("mute", "unmute")]
        return actions[-1:] == ["mute"]

    @property
    def excluded(self) -> frozenset[str]:
        latest = {each.commit: each.action for each in self.decisions if each.commit}
        return frozenset(commit for commit, action in latest.items() if action == "exclude")


class Delivery(Record):
    """A notification that arrived."""

    destination: str
    """A digest of the URL, which may hold secrets."""
    incident: str
    alerts: list[str]


SIGHTINGS = Table("alert", Sighting)
ALERT_LOGS = Table("alert-triage", Log)
SERIES_LOGS = Table("series-triage", Log)
DELIVERIES = Table("delivery", Delivery)


def series_record_key(key: SeriesKey) -> str:
    return json.dumps(key)
