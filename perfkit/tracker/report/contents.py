"""All that a report tells, gathered from the history, its review and the store."""

from collections import Counter
from functools import cached_property

from perfkit.tracker.alerts.alert import Incident
from perfkit.tracker.alerts.review import Review
from perfkit.tracker.extension import ExtraPage, extension
from perfkit.tracker.formatting import format_count
from perfkit.tracker.history.source import Source
from perfkit.tracker.report.catalog import Catalog
from perfkit.tracker.report.commits import CommitLookup
from perfkit.tracker.report.health import assess
from perfkit.tracker.report.incident_view import IncidentView
from perfkit.tracker.report.marks import Marks
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import NIGHTS, RUNS, CommitRun, Decision


class ReportData:
    """Reads the store at once, and needs it no longer. A `previous` one saves work."""

    def __init__(
        self, source: Source, review: Review, store: Store, previous: "ReportData | None" = None
    ) -> None:
        self.project = source.project
        self.review = review
        self.history = history = review.history
        same = previous if previous and previous.history is history else None
        self.catalog: Catalog = same.catalog if same else Catalog(history)
        self.commits: CommitLookup = same.commits if same else CommitLookup(history, self.project)
        self._runs: list[CommitRun] = same._runs if same else store.all(RUNS)
        self.health = assess(history, self._runs, store.all(NIGHTS))
        self.incidents = {
            incident.id: IncidentView(incident, self.commits, review)
            for incident in review.incidents
        }
        self.open = [view for view in self.incidents.values() if view.incident.is_open]
        """Worst first."""

    @property
    def title(self) -> str:
        has_name = self.project and "project" in self.project.raw_config
        return self.project.config.project if self.project and has_name else "perfkit"

    @property
    def headline(self) -> str:
        if not self.history.series:
            return "Nothing has been measured yet"
        if not self.open:
            return "No open regression"
        counts = Counter(view.incident.status for view in self.open)
        (status, count), *others = sorted(counts.items())
        rest = "".join(f", {count} {status}" for status, count in others)
        return format_count(count, f"{status} regression") + rest

    @cached_property
    def settled(self) -> list[IncidentView]:
        """The incidents that are not open, newest first."""
        incidents = [view for view in self.incidents.values() if not view.incident.is_open]
        positions = self.history.position_of
        return sorted(incidents, key=lambda view: -positions.get(view.incident.bad, -1))

    def decisions(self, incident: Incident) -> list[Decision]:
        """Oldest first. One decision on the incident is stored with each of its alerts."""
        made = {
            (each.at, each.action): each
            for alert in incident.alerts
            for each in self.review.log(alert).decisions
        }
        return sorted(made.values(), key=lambda decision: decision.at)

    @cached_property
    def marks(self) -> Marks:
        return Marks(self.review, self.health.failures)

    @cached_property
    def extra_pages(self) -> list[ExtraPage]:
        return extension().pages(self.review, self._runs)
