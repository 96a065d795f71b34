"""A history's alerts and incidents as they stand now."""

import time
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from perfkit.tracker.alerts.alert import Alert, Incident
from perfkit.tracker.alerts.candidate import Candidate, SeriesReview
from perfkit.tracker.alerts.incidents import group
from perfkit.tracker.alerts.ranking import ranked, suite_wide
from perfkit.tracker.alerts.reconcile import Reconciler, SeriesRecords
from perfkit.tracker.alerts.status import AlertLog, PendingMeasurement, is_cleared, pending, proof
from perfkit.tracker.detection.detect import detect
from perfkit.tracker.history.series import History, Series
from perfkit.tracker.storage.records import SeriesKey
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import (
    ALERTS,
    DECISIONS,
    EVIDENCE,
    LINKS,
    Decision,
    Evidence,
    EvidenceLink,
    StoredAlert,
)

# A regression that came and went within this many points is still worth a paired run.
_RECENT_POINTS = 20


@dataclass(frozen=True, eq=False)
class Review:
    history: History
    series: dict[SeriesKey, SeriesReview]
    alerts: list[Alert]
    """Worst first."""
    incidents: list[Incident]
    masked: list[Alert]
    """The worsenings that coincide with an event, and so are blamed on no commit."""
    candidates: dict[str, Candidate]
    """Each alert's log and what the history alone says of it, by the alert's id."""
    stored: dict[str, StoredAlert]
    evidence: list[Evidence]
    """The whole log, oldest first."""
    git_range: str | None = None

    def log(self, alert: Alert) -> AlertLog:
        return self.candidates[alert.id].log

    def position(self, alert: Alert) -> float:
        """Where among the commits an alert's change arrived, as exactly as is known."""
        at = self.history.locate(alert.culprit or "")
        return self.candidates[alert.id].high if at is None else at

    def within(self, git_range: str | None) -> "Review":
        """The review with only those alerts whose change may lie in a range of commits."""
        if git_range is None:
            return self
        span = self.history.timeline.span(git_range)

        def is_inside(alert: Alert) -> bool:
            high = self.position(alert)
            low = high if alert.culprit else self.candidates[alert.id].low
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

    def pending(self) -> list[PendingMeasurement]:
        """The measurements that regressions still need: the open ones first, worst first."""
        due = [each for each in (*self.alerts, *self.masked) if self._is_worth_measuring(each)]
        return [
            replace(need, alert=alert)
            for alert in sorted(due, key=lambda alert: not alert.is_open)
            for need in pending(self.candidates[alert.id].alert, self.log(alert))
        ]

    def anchor_runs(self, key: SeriesKey) -> list[Evidence]:
        """A series' paired runs against its anchor, oldest first."""
        series = self.history.find_series(key)
        return self._anchor_runs.get(series.key if series else key, [])

    def settled_since(self, key: SeriesKey, commit: str) -> list[Alert]:
        """A series' changes after a commit that were confirmed or accepted, oldest first."""
        series, start = self.history.find_series(key), self.history.locate(commit)
        ends = {
            each: each.span(self.history)[1]
            for each in self._by_series.get(series.key if series else key, [])
            if each.resolved.status in ("confirmed", "accepted") or proof(each.alert, each.log)
        }
        later = [each for each, end in ends.items() if start is None or end > start]
        return [each.resolved for each in sorted(later, key=ends.__getitem__)]

    @cached_property
    def incident_of(self) -> dict[str, Incident]:
        return {alert.id: each for each in self.incidents for alert in each.alerts}

    @cached_property
    def _by_series(self) -> dict[SeriesKey, list[Candidate]]:
        found = defaultdict(list)
        for candidate in self.candidates.values():
            found[candidate.alert.series].append(candidate)
        return found

    @cached_property
    def _anchor_runs(self) -> dict[SeriesKey, list[Evidence]]:
        found = defaultdict(list)
        for each in self.evidence:
            if each.source == "anchor" and each.comparison:
                series = self.history.find_series(each.series)
                found[series.key if series else each.series].append(each)
        return found

    def _is_worth_measuring(self, alert: Alert) -> bool:
        candidate = self.candidates[alert.id]
        if alert.kind != "regression" or alert.muted or alert.retired or alert.is_open:
            return alert.is_open
        if candidate.log.decisions or is_cleared(candidate.alert, candidate.log):
            return False
        stored, positions = self.stored.get(alert.id), self.series[alert.series].series.positions
        is_recent = np.count_nonzero(positions > candidate.high) <= _RECENT_POINTS
        return bool(is_recent or (stored and stored.suspected_at))


def review(history: History, store: Store, *, previous: Review | None = None) -> Review:
    """Review a history without writing. A `previous` review of it saves detecting again."""
    previous = previous if previous and previous.history.series is history.series else None
    with store.transaction("DEFERRED"):
        evidence = previous.evidence if previous else []
        evidence = evidence + store.all(EVIDENCE, len(evidence))
        stored = {each.id: each for each in store.all(ALERTS)}
        links, decisions = store.all(LINKS), store.all(DECISIONS)
    reviewed = _review_series(history, decisions, previous.series if previous else {})
    records, logs = (
        _by_series(history, stored.values(), evidence),
        _logs(evidence, links, decisions),
    )
    linked = {link.evidence for link in links if not link.shows_recovery}
    candidates = {
        candidate.alert.id: candidate
        for key, each in reviewed.items()
        if each.changes or key in records
        for candidate in Reconciler(history, each, records[key], logs).candidates(linked)
    }
    found = [each.resolved for each in candidates.values()]
    known = {each.id for each in stored.values() if each.raised}
    known |= {alert_id for alert_id, log in logs.items() if log.decisions}
    needless = (_restorations(found, reviewed) | _repeats(found, candidates, known)) - known
    found = [each for each in found if each.id not in needless]
    common = suite_wide(found, reviewed)
    found = [
        each.model_copy(update={"suite_wide": True}) if each.id in common else each
        for each in found
    ]
    found = ranked(found, history, candidates)
    alerts = [each for each in found if not candidates[each.id].is_masked]
    masked = [each for each in found if candidates[each.id].is_masked and each.kind == "regression"]
    incidents = group(alerts, stored, history)
    return Review(history, reviewed, alerts, incidents, masked, candidates, stored, evidence)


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
            if store.all(DECISIONS, alert=alert.id) == review.log(alert).decisions:
                store.put(ALERTS, stored.model_copy(update={"raised": True}))
                new.append(alert)
        return new


def remember(store: Store, review: Review, *, by_nightly: bool = False) -> None:
    """Store where the alerts lie and what evidence bears on them, so that both outlive a rebase."""
    with store.transaction():
        known, now = {each.id: each for each in store.all(ALERTS)}, time.time()
        links = {(each.alert, each.evidence) for each in store.all(LINKS)}
        for alert in (*review.alerts, *review.masked):
            candidate, old = review.candidates[alert.id], known.get(alert.id)
            fields = dict(old or ()) | {
                name: getattr(candidate.alert, name)
                for name in StoredAlert.model_fields.keys() & Alert.model_fields.keys()
            }
            fields["in_history"] = candidate.in_history
            if incident := review.incident_of.get(alert.id):
                if old and old.incident not in (None, incident.id, *old.former_incidents):
                    fields["former_incidents"] = [*old.former_incidents, old.incident]
                fields["incident"] = incident.id
            if by_nightly and alert.is_open and not fields.get("suspected_at"):
                fields["suspected_at"] = now
            if (new := StoredAlert(**fields)) != old:
                store.put(ALERTS, new)
            log = candidate.log
            for each in (*log.evidence, log.recovery):
                if each and each.id and (alert.id, each.id) not in links:
                    ends_it = each is log.recovery
                    store.put(
                        LINKS,
                        EvidenceLink(alert=alert.id, evidence=each.id, shows_recovery=ends_it),
                    )


def _by_series(
    history: History, alerts: Iterable[StoredAlert], evidence: list[Evidence]
) -> dict[SeriesKey, SeriesRecords]:
    records: dict[SeriesKey, SeriesRecords] = defaultdict(SeriesRecords)
    for alert in alerts:
        if series := history.find_series(alert.series):
            records[series.key].alerts[alert.id] = alert
    for each in evidence:
        if series := history.find_series(each.series):
            records[series.key].evidence.append(each)
        elif each.bisection:
            for series in history.series_of(each.benchmark):
                records[series.key].foreign.append(each)
    return records


def _logs(
    evidence: list[Evidence], links: list[EvidenceLink], decisions: list[Decision]
) -> dict[str, AlertLog]:
    logs: dict[str, AlertLog] = defaultdict(AlertLog)
    by_id = {each.id: each for each in evidence}
    for link in sorted(links, key=lambda link: link.evidence):
        if link.shows_recovery:
            logs[link.alert].recovery = by_id[link.evidence]
        else:
            logs[link.alert].evidence.append(by_id[link.evidence])
    for decision in decisions:
        if decision.alert:
            logs[decision.alert].decisions.append(decision)
    return logs


def _review_series(
    history: History, decisions: list[Decision], reusable: dict[SeriesKey, SeriesReview]
) -> dict[SeriesKey, SeriesReview]:
    made = defaultdict(list)
    for decision in decisions:
        if not decision.alert and (series := history.find_series(decision.series)):
            made[series.key].append(decision)
    reviewed, due = {}, []
    for series in history.series:
        latest = {each.commit: each.action for each in made[series.key]}
        excluded = frozenset(at for at, action in latest.items() if at and action == "exclude")
        old = reusable.get(series.key)
        if old is None or old.excluded != excluded:
            old = SeriesReview(_without(history, series, excluded), [], [], excluded, False, [])
            due.append(old.series)
        muted = latest.get(None) == "mute"
        reviewed[series.key] = replace(old, muted=muted, decisions=made[series.key])
    for series, found in zip(due, detect(due), strict=True):
        reviewed[series.key] = replace(reviewed[series.key], **vars(found))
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


def _repeats(alerts: list[Alert], candidates: dict[str, Candidate], known: set[str]) -> set[str]:
    """The history may find a step again, some way off, that paired runs have already placed."""

    def seniority(alert: Alert) -> tuple[bool, int]:
        return alert.id not in known, candidates[alert.id].log.evidence[0].id or 0

    blaming = sorted((each for each in alerts if each.culprit), key=seniority)
    first = {(each.series, each.kind, each.culprit): each.id for each in reversed(blaming)}
    return {each.id for each in blaming} - set(first.values())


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
