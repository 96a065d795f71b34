"""All that a report shows, gathered from the history, its review and the store."""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from perfkit.tracker.alerts.review import Review
from perfkit.tracker.alerts.text import format_open
from perfkit.tracker.extension import ExtraPage, extension
from perfkit.tracker.health import notices
from perfkit.tracker.history.source import Source
from perfkit.tracker.report.catalog import Catalog
from perfkit.tracker.report.commits import CommitLookup
from perfkit.tracker.report.incident_view import IncidentView
from perfkit.tracker.report.links import IncidentLink, incident_links
from perfkit.tracker.report.marks import ChartMarks
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import GROUP_TIMINGS, RUNS, CommitRun, Night


@dataclass(frozen=True)
class RunFailure:
    commit: str
    machine: str
    benchmark: str | None
    """None where nothing could be measured."""
    reason: str


class ReportData:
    """It reads the store at once, and needs it no longer. A `previous` one saves work."""

    def __init__(
        self,
        source: Source,
        review: Review,
        store: Store,
        earlier_links: Mapping[str, IncidentLink],
        previous: "ReportData | None" = None,
    ) -> None:
        self.project = source.project
        self.review = review
        self.history = history = review.history
        same = previous if previous and previous.history.series is history.series else None
        self.catalog: Catalog = same.catalog if same else Catalog(history)
        self.commits: CommitLookup = same.commits if same else CommitLookup(history, self.project)
        self._runs: list[CommitRun] = same._runs if same else store.all(RUNS)
        self._timings = store.all(GROUP_TIMINGS)
        self.notices = notices(history)
        self.links = incident_links(review, earlier_links)
        self.incidents = {
            incident.id: IncidentView(incident, review, self.commits, source)
            for incident in review.incidents
        }
        self.open = [view for view in self.incidents.values() if view.incident.is_open]
        """Worst first."""

    @property
    def title(self) -> str:
        has_name = self.project and "project" in self.project.raw_config
        return self.project.config.project if self.project and has_name else "perfkit"

    @property
    def finding(self) -> str:
        """What is open, counted as `perfkit alerts` counts it."""
        if not self.history.series:
            return "Nothing has been measured yet"
        finding = format_open(self.review.incidents) if self.open else "No open regression"
        return f"{finding} in {self.review.git_range}" if self.review.git_range else finding

    @property
    def certainty(self) -> str:
        """`2 confirmed, 5 suspected`."""
        counts = Counter(
            "suspected with the whole suite"
            if each.suite_wide and each.status == "suspected"
            else each.status
            for each in self.review.alerts
            if each.is_open
        )
        return ", ".join(f"{count:,} {status}" for status, count in counts.items())

    @property
    def headlines(self) -> list[tuple[float, str]]:
        """Each headline with the time from which it holds, since a stopped machine outranks all."""
        stopped = sorted(
            (each.shown_after, each.machine) for each in self.notices if each.is_stopped
        )
        headlines = {0.0: self.finding}
        names: dict[str, None] = {}
        for after, machine in stopped:
            names[machine] = None
            where = " and ".join(names) if len(names) < 3 else f"{len(names)} machines"
            headlines[after] = f"Measuring has stopped on {where}"
        return list(headlines.items())

    @property
    def headline(self) -> str:
        return [text for after, text in self.headlines if after <= time.time()][-1]

    @property
    def last_measured(self) -> float | None:
        times = (each.last_measured for each in self.history.machines.values())
        return max(filter(None, times), default=None)

    @cached_property
    def settled(self) -> list[IncidentView]:
        """The incidents that are not open, newest first."""
        views = [view for view in self.incidents.values() if not view.incident.is_open]
        return sorted(views, key=lambda view: -self.review.position(view.worst))

    @cached_property
    def nights(self) -> list[Night]:
        """Newest first."""
        every = (night for each in self.history.machines.values() for night in each.nights)
        return sorted(every, key=lambda night: -night.started_at)

    @cached_property
    def failures(self) -> list[RunFailure]:
        """Newest first. Only a commit's latest run counts, since a rerun may have mended it."""
        ordered = sorted(self._runs, key=lambda run: run.started_at)
        latest = {(run.commit, run.machine, run.environment): run for run in ordered}
        return [
            RunFailure(run.commit, run.machine, benchmark, reason)
            for run in sorted(latest.values(), key=lambda run: -run.started_at)
            for benchmark, reason in [(None, run.problem), *run.failures.items()]
            if reason
        ]

    @cached_property
    def marks(self) -> ChartMarks:
        reasons = {
            (each.commit, each.machine, each.benchmark): each.reason for each in self.failures
        }
        return ChartMarks(self.review, reasons)

    @cached_property
    def extra_pages(self) -> list[ExtraPage]:
        return extension().pages(self.review, self._runs, self._timings)
