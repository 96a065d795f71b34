"""All that a report shows, gathered from the history, its review and the store."""

import time
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from perfkit.tracker.alerts.alert import Alert
from perfkit.tracker.alerts.review import Review
from perfkit.tracker.alerts.text import format_open, format_silent
from perfkit.tracker.extension import ExtraPage, extension
from perfkit.tracker.formatting import last_line
from perfkit.tracker.health import notices
from perfkit.tracker.history.series import Series
from perfkit.tracker.history.source import Source
from perfkit.tracker.report.catalog import Catalog
from perfkit.tracker.report.commits import CommitLookup
from perfkit.tracker.report.directory import Manifest
from perfkit.tracker.report.incident_view import IncidentView
from perfkit.tracker.report.links import incident_links, pages
from perfkit.tracker.report.marks import ChartMarks
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import GROUP_TIMINGS, RUNS, CommitRun, Night


@dataclass(frozen=True)
class RunFailure:
    commit: str
    machine: str
    environment: str
    at: float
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
        earlier: Manifest,
        previous: "ReportData | None" = None,
    ) -> None:
        self.project = source.project
        self.review = review
        self.history = history = review.history
        same = previous if previous and previous.history.series is history.series else None
        self.catalog: Catalog = same.catalog if same else Catalog(history, earlier.environments)
        self.commits: CommitLookup = same.commits if same else CommitLookup(history, self.project)
        self._runs: list[CommitRun] = same._runs if same else store.all(RUNS)
        self._timings = store.all(GROUP_TIMINGS)
        self.notices = notices(history)
        self.links = incident_links(review, earlier.incidents)
        self.pages = pages(review)
        """The incident on whose page each is shown, by their ids."""
        gains = {
            self.pages[at.id]: at.alerts for at in review.incidents if self.pages[at.id] != at.id
        }
        self.incidents = {
            each.id: IncidentView(each, review, self.commits, source, gains.get(each.id, []))
            for each in review.incidents
            if self.pages[each.id] == each.id
        }
        self.open = [view for view in self.incidents.values() if view.incident.is_open]
        """Worst first."""

    @property
    def manifest(self) -> Manifest:
        """What a later report needs to keep this one's links alive."""
        return Manifest(incidents=self.links, environments=self.catalog.environments)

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
    def silence(self) -> list[str]:
        return format_silent(self.history.silent)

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
            RunFailure(run.commit, run.machine, run.environment, run.started_at, benchmark, reason)
            for run in sorted(latest.values(), key=lambda run: -run.started_at)
            for benchmark, reason in [(None, run.problem), *run.failures.items()]
            if reason
        ]

    def reason(self, series: Series, commit: str) -> str | None:
        """Why a series has no value at a commit: its own error, or that of its module."""
        failures = [
            at
            for at in self._failures_at.get(commit, ())
            if (at.machine, at.environment) in series.setups
        ]
        names = [series.key.benchmark, *series.former_benchmarks, series.name]
        own = (at for name in names for at in failures if at.benchmark == name)
        around = (at for at in failures if series.name.startswith(f"{at.benchmark}."))
        return next((each.reason for each in (*own, *around)), None)

    def error_of(self, alert: Alert) -> str:
        series = self.history.series_by_key[alert.series]
        reason = self.reason(series, alert.bad) if alert.shape == "failure" else None
        return last_line(reason) if reason else ""

    @cached_property
    def _failures_at(self) -> dict[str, list[RunFailure]]:
        found: dict[str, list[RunFailure]] = {}
        for failure in self.failures:
            found.setdefault(failure.commit, []).append(failure)
        return found

    @cached_property
    def marks(self) -> ChartMarks:
        return ChartMarks(self.review, self.reason, self.pages)

    @cached_property
    def extra_pages(self) -> list[ExtraPage]:
        return extension().pages(self.review, self._runs, self._timings)
