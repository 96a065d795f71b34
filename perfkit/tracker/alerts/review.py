"""A history's alerts and incidents as they stand now."""

import time
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from perfkit.tracker.alerts.alert import Alert, Incident
from perfkit.tracker.alerts.books import Books
from perfkit.tracker.alerts.entries import Entry, SeriesRecords, entries
from perfkit.tracker.alerts.incidents import group
from perfkit.tracker.alerts.ranking import ranked, suite_wide
from perfkit.tracker.detection.detect import detect
from perfkit.tracker.detection.findings import Findings, Level
from perfkit.tracker.history.series import History, Series
from perfkit.tracker.history.timeline import Timeline
from perfkit.tracker.storage.records import SeriesKey
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import (
    ALERTS,
    DECISIONS,
    ENVIRONMENT_NAMES,
    EVIDENCE,
    LINKS,
    Decision,
    EnvironmentName,
    Evidence,
    EvidenceLink,
    StoredAlert,
)


@dataclass(frozen=True, eq=False)
class SeriesReview:
    """One series with what was found in it, and what people decided about it."""

    timeline: Timeline
    series: Series
    """The series without its excluded points."""
    detected: Findings
    records: SeriesRecords
    excluded: frozenset[str]
    """The commits whose points detection ignores."""

    @property
    def levels(self) -> list[Level]:
        return self.detected.levels

    @property
    def decisions(self) -> list[Decision]:
        return self.records.decisions.get(None, [])

    @property
    def muted(self) -> bool:
        return [each.action for each in self.decisions if not each.commit][-1:] == ["mute"]

    @cached_property
    def books(self) -> Books:
        changes, locate = self.detected.changes, self.timeline.locate
        foreign = [
            each
            for each in self.records.foreign
            if any(at.good < (locate(each.culprit or "") or 0) <= at.bad for at in changes)
        ]
        evidence = [*self.series.evidence, *foreign, *self.records.evidence]
        return Books(self.timeline, self.series, self.detected, evidence)

    @cached_property
    def entries(self) -> list[Entry]:
        records = self.records
        if not (
            self.detected.changes or self.series.evidence or records.evidence or records.alerts
        ):
            return []
        return list(entries(self.books, self.records, self.excluded, self.muted))


@dataclass(frozen=True, eq=False)
class Review:
    history: History
    series: dict[SeriesKey, SeriesReview]
    alerts: list[Alert]
    """Worst first."""
    incidents: list[Incident]
    masked: list[Alert]
    """The worsenings that coincide with an event, and so are blamed on no commit."""
    entries: dict[str, Entry]
    """All that bears on each alert, by its id."""
    stored: dict[str, StoredAlert]
    evidence: list[Evidence]
    """The whole log, oldest first."""
    git_range: str | None = None

    def entry(self, alert: Alert) -> Entry:
        return self.entries[alert.id]

    def position(self, alert: Alert) -> float:
        """Where among the commits an alert's change arrived, as exactly as is known."""
        return self.history.place(alert.culprit, alert.bad, alert.good)

    def within(self, git_range: str | None) -> "Review":
        """The review with only those alerts whose change may lie in a range of commits."""
        if git_range is None:
            return self
        span = self.history.timeline.span(git_range)

        def is_inside(alert: Alert) -> bool:
            high = self.position(alert)
            low = high if alert.culprit else self.history.place(alert.good, alert.bad)
            return bisect_right(span, high) > min(bisect_right(span, low), bisect_left(span, high))

        incidents = [
            replace(
                each, alerts=alerts, good=alerts[0].good, bad=alerts[0].bad, status=alerts[0].status
            )
            for each in self.incidents
            if (alerts := list(filter(is_inside, each.alerts)))
        ]
        alerts, masked = (list(filter(is_inside, each)) for each in (self.alerts, self.masked))
        return replace(self, alerts=alerts, incidents=incidents, masked=masked, git_range=git_range)

    @cached_property
    def incident_of(self) -> dict[str, Incident]:
        return {at.id: each for each in self.incidents for at in each.alerts}


def review(history: History, store: Store, *, previous: Review | None = None) -> Review:
    """Review a history without writing. What a `previous` review of it found is used again."""
    previous = previous if previous and previous.history.series is history.series else None
    with store.transaction("DEFERRED"):
        evidence = previous.evidence if previous else []
        evidence = evidence + store.all(EVIDENCE, len(evidence))
        stored = {each.id: each for each in store.all(ALERTS)}
        links, decisions = store.all(LINKS), store.all(DECISIONS)
    records = _by_series(history, stored, evidence, links, decisions)
    reviewed = _review_series(history, records, previous.series if previous else {})
    entered = {entry.alert.id: entry for each in reviewed.values() for entry in each.entries}
    needless = _restorations([each.alert for each in entered.values()], reviewed)
    seen = [(each.alert, each.finding.seen) for each in entered.values() if each.finding.seen]
    common = suite_wide(seen, history)
    found = [
        each.alert.model_copy(update={"suite_wide": True}) if name in common else each.alert
        for name, each in entered.items()
        if name not in needless or each.decisions or (name in stored and stored[name].raised)
    ]
    found = ranked(found, history)
    alerts = [each for each in found if not entered[each.id].is_masked]
    masked = [each for each in found if entered[each.id].is_masked and each.kind == "regression"]
    incidents = group(alerts, stored, history)
    return Review(history, reviewed, alerts, incidents, masked, entered, stored, evidence)


def record(store: Store, review: Review) -> list[Alert]:
    """Store the alerts at the end of a night. Returns the new confirmed regressions."""
    with store.transaction():
        remember(store, review, by_nightly=True)
        new = []
        for alert in review.alerts:
            is_due = alert.is_open and alert.status == "confirmed"
            stored = store.get(ALERTS, id=alert.id) if is_due else None
            if stored is None or stored.raised:
                continue
            # Somebody may have decided on it since the review.
            if store.all(DECISIONS, alert=alert.id) == review.entry(alert).decisions:
                store.put(ALERTS, stored.model_copy(update={"raised": True}))
                new.append(alert)
        return new


def remember(store: Store, review: Review, *, by_nightly: bool = False) -> None:
    """Store where the alerts lie and what evidence bears on them, so that both outlive a rebase."""
    with store.transaction():
        known, now = {each.id: each for each in store.all(ALERTS)}, time.time()
        links = {(each.alert, each.evidence) for each in store.all(LINKS)}
        names = {(at.key[1:], name) for at in review.history.series for name in at.environments}
        for (machine, first), name in names:
            if name != first:
                kept = EnvironmentName(machine=machine, environment=name, first=first)
                store.put(ENVIRONMENT_NAMES, kept)
        for alert in (*review.alerts, *review.masked):
            entry, old = review.entry(alert), known.get(alert.id)
            shared = StoredAlert.model_fields.keys() & Alert.model_fields.keys()
            fields = dict(old or ()) | {name: getattr(alert, name) for name in shared}
            fields["packages"] = entry.finding.packages
            if incident := review.incident_of.get(alert.id):
                if old and old.incident not in (None, incident.id, *old.former_incidents):
                    fields["former_incidents"] = [*old.former_incidents, old.incident]
                fields["incident"] = incident.id
            if by_nightly:
                fields["dropped"] = bool(alert.fixed_by) and not (
                    entry.finding.debt or alert.after is None
                )
            if by_nightly and alert.is_open and not fields.get("suspected_at"):
                fields["suspected_at"] = now
            if (new := StoredAlert(**fields)) != old:
                store.put(ALERTS, new)
            for each in entry.evidence:
                # A link to a bisection says that its culprit is this alert's.
                is_own = each.culprit in (None, alert.culprit)
                if each.id and each.id > 0 and is_own and (alert.id, each.id) not in links:
                    store.put(LINKS, EvidenceLink(alert=alert.id, evidence=each.id))


def _by_series(
    history: History,
    stored: dict[str, StoredAlert],
    evidence: list[Evidence],
    links: list[EvidenceLink],
    decisions: list[Decision],
) -> dict[SeriesKey, SeriesRecords]:
    records: dict[SeriesKey, SeriesRecords] = defaultdict(SeriesRecords)
    home: dict[str, SeriesRecords] = {}
    for alert in stored.values():
        if series := history.series_at(alert.series, alert.bad):
            home[alert.id] = records[series.key]
            home[alert.id].alerts[alert.id] = alert
    by_id, asked_for = {each.id: each for each in evidence}, {}
    for link in sorted(links, key=lambda link: link.evidence):
        if link.alert in home and not link.shows_recovery:
            home[link.alert].linked[link.alert].append(by_id[link.evidence])
            asked_for[link.evidence] = home[link.alert]
    for each in evidence:
        if series := history.series_at(each.series, each.bad):
            records[series.key].evidence.append(each)
        elif each.id in asked_for:
            asked_for[each.id].evidence.append(each)
        elif each.culprit:
            # A machine that has no series of the benchmark may name a culprit, and clear nothing.
            for series in history.series_of(each.benchmark):
                records[series.key].foreign.append(each)
    for decision in decisions:
        if decision.alert in home:
            home[decision.alert].decisions[decision.alert].append(decision)
        elif not decision.alert and (series := history.find_series(decision.series)):
            records[series.key].decisions[None].append(decision)
    return records


def _review_series(
    history: History, records: dict[SeriesKey, SeriesRecords], known: dict[SeriesKey, SeriesReview]
) -> dict[SeriesKey, SeriesReview]:
    reviewed, due = {}, []
    for series in history.series:
        own, old = records[series.key], known.get(series.key)
        latest = {each.commit: each.action for each in own.decisions.get(None, ())}
        excluded = frozenset(at for at, action in latest.items() if at and action == "exclude")
        if old is None or old.excluded != excluded:
            kept = _without(history, series, excluded)
            old = SeriesReview(history.timeline, kept, Findings(), own, excluded)
            due.append(kept)
        reviewed[series.key] = old if old.records == own else replace(old, records=own)
    for series, found in zip(due, detect(due), strict=True):
        reviewed[series.key] = replace(reviewed[series.key], detected=found)
    return reviewed


def _without(history: History, series: Series, commits: frozenset[str]) -> Series:
    if not commits:
        return series
    excluded = [history.position_of[commit] for commit in commits & history.position_of.keys()]
    kept = ~np.isin(series.positions, excluded)
    return replace(
        series,
        positions=series.positions[kept],
        values=series.values[kept],
        failed=series.failed[~np.isin(series.failed, excluded)],
    )


def _restorations(alerts: list[Alert], series: dict[SeriesKey, SeriesReview]) -> set[str]:
    """The worsenings by which a fix only returns an exact series to its value before the fault."""
    faults_fixed_by = defaultdict(set)
    for alert in alerts:
        if alert.fixed_by:
            faults_fixed_by[alert.machine, alert.environment, alert.fixed_by].add(alert.bad)
    gains = {(each.series, each.bad): each for each in alerts if each.kind == "improvement"}
    return {
        alert.id
        for alert in alerts
        if alert.kind == "regression" and alert.after is not None
        if (declaration := series[alert.series].series.declaration).exact
        for fault in faults_fixed_by.get((alert.machine, alert.environment, alert.bad), ())
        if (gain := gains.get((alert.series, fault)))
        if not declaration.moved(gain.before, alert.after)
    }
