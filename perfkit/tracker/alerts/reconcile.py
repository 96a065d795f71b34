"""Joins one series' detected changes, stored alerts and evidence into alerts with their logs."""

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from statistics import median

import numpy as np

from perfkit.tracker.alerts.alert import Alert, log_size
from perfkit.tracker.alerts.candidate import Candidate, SeriesReview
from perfkit.tracker.alerts.fixes import Fixes
from perfkit.tracker.alerts.identity import fresh_id, recognise, releases
from perfkit.tracker.alerts.status import AlertLog, is_cleared, proof
from perfkit.tracker.detection.findings import Change
from perfkit.tracker.history.series import History
from perfkit.tracker.settings import PAIRED_THRESHOLD
from perfkit.tracker.storage.tables import Evidence, StoredAlert

# In a noisy history a step may seem to lie this many points from where it does.
LOCATION_SLACK = 3
_BASELINE_POINTS = 9


@dataclass
class SeriesRecords:
    """What the store holds about one series."""

    alerts: dict[str, StoredAlert] = field(default_factory=dict)
    evidence: list[Evidence] = field(default_factory=list)
    foreign: list[Evidence] = field(default_factory=list)
    """The benchmark's evidence from machines that have no series of it."""


class Reconciler:
    """Builds the alerts of one series."""

    def __init__(
        self,
        history: History,
        reviewed: SeriesReview,
        records: SeriesRecords,
        logs: Mapping[str, AlertLog],
    ) -> None:
        self._history = history
        self._reviewed = reviewed
        self._series = reviewed.series
        # Ids come from the benchmark's first name, so that they survive a rename.
        names = (*self._series.former_benchmarks, self._series.key.benchmark)
        self._first_key = self._series.key._replace(benchmark=names[0])
        self._records = records
        self._logs = logs
        self._candidates: list[Candidate] = []

    def candidates(self, links: Container[int | None]) -> list[Candidate]:
        self._add_detected()
        for stored in self._records.alerts.values():
            if all(each.alert.id != stored.id for each in self._candidates):
                self._add_undetected(stored)
        loose = [each for each in self._records.evidence if each.id not in links]
        # A run at an alert's own commits may dismiss it, and then it explains no wider run.
        own_ends = {(each.alert.good, each.alert.bad) for each in self._candidates}
        for evidence in sorted(loose, key=lambda each: (each.good, each.bad) not in own_ends):
            self._attach(evidence)
        for evidence in self._records.foreign:
            if evidence.culprit and evidence.id not in links:
                for candidate in self._holding(evidence):
                    self._link(candidate, evidence)
        fixes = self._fixes()
        for candidate in self._candidates:
            self._finish(candidate, fixes)
        return self._candidates

    def _fixes(self) -> Fixes:
        return Fixes(self._history, self._reviewed, self._records.evidence, self._candidates)

    def _add_detected(self) -> None:
        commits, changes = self._history.commits, self._reviewed.changes
        found = [
            self._alert("", each, commits[each.good].hash, commits[each.bad].hash)
            for each in changes
        ]
        stored = self._records.alerts
        cleared = {
            each.id
            for each in stored.values()
            if each.id in self._logs and is_cleared(self._restored(each), self._log(each.id))
        }
        known = recognise(self._history, self._series, found, stored, cleared) if stored else {}
        for index, (alert, change) in enumerate(zip(found, changes, strict=True)):
            alert_id = known.get(index) or fresh_id(stored, self._first_key, alert.bad, alert.kind)
            alert = alert.model_copy(update={"id": alert_id})
            candidate = Candidate(alert, self._log(alert_id), change.good, change.bad, change)
            self._candidates.append(candidate)

    def _add_undetected(self, stored: StoredAlert) -> None:
        """A change that detection no longer finds stays if it was measured, decided or shown."""
        log = self._log(stored.id)
        is_excluded = not self._reviewed.excluded.isdisjoint((stored.good, stored.bad))
        is_measured = any(
            each.step and each.step.verdict != "inconclusive" for each in log.evidence
        )
        was_seen = stored.suspected_at or stored.raised or log.evidence or stored.shape == "failure"
        if is_measured or log.decisions or (was_seen and not is_excluded):
            low, high = self._span(stored)
            alert = self._restored(stored, certain=stored.raised and not is_excluded)
            self._candidates.append(Candidate(alert, log, low, high, in_history=stored.in_history))

    def _span(self, stored: StoredAlert) -> tuple[float, float]:
        """Where a rebase took the bad commit away, the change lies just after the good one."""
        good, bad = self._history.locate(stored.good), self._history.locate(stored.bad)
        if bad is None:
            levels = self._reviewed.levels
            good = (levels[-1].start if levels else 0) - 1 if good is None else good
            return good, math.nextafter(good, math.inf)
        return bad - 1 if good is None else good, bad

    def _restored(self, stored: StoredAlert, *, certain: bool = False) -> Alert:
        low, high = self._span(stored)
        change = Change(
            good=math.floor(low),
            bad=math.floor(high),
            shape=stored.shape,
            before=stored.before,
            after=stored.after,
            kind=stored.kind,
            certain=certain and self._series.declaration.exact,
        )
        alert = self._alert(stored.id, change, stored.good, stored.bad)
        if stored.good == stored.bad:
            return alert.model_copy(update={"cause": "environment", "packages": stored.packages})
        return alert

    def _alert(self, alert_id: str, change: Change, good: str, bad: str) -> Alert:
        series = self._series
        events = [each for each in series.events if change.good < each.position <= change.bad]
        if change.shape == "creep" and not change.certain:
            events = []  # Creep is made of the moves between events, so they do not explain it.
        is_upgrade = change.kind == "regression" and all(each.packages for each in events)
        packages = [package for each in events for package in each.packages] if is_upgrade else []
        return Alert(
            id=alert_id,
            **series.key._asdict(),
            good=good,
            bad=bad,
            kind=change.kind,
            ratio=change.ratio,
            status="confirmed" if change.certain and not events else "suspected",
            shape=change.shape,
            before=change.before,
            after=change.after,
            unit=series.unit,
            interval=change.interval,
            muted=self._reviewed.muted,
            retired=series.retired,
            latest_environment=series.environment,
            event="; ".join(each.text for each in events) or None,
            cause="environment" if packages else "commit",
            packages=packages,
        )

    def _log(self, alert_id: str) -> AlertLog:
        stored, declaration = self._logs.get(alert_id) or AlertLog(), self._series.declaration
        commits = {each.culprit or each.bad for each in stored.evidence}
        return AlertLog(
            list(stored.evidence),
            stored.decisions,
            stored.recovery,
            rewritten=set(filter(self._history.is_rewritten, commits)),
            threshold=max(declaration.threshold or PAIRED_THRESHOLD, declaration.tolerance),
            worse_is_higher=declaration.better != "higher",
        )

    def _attach(self, evidence: Evidence) -> None:
        """Link evidence to the alerts that it bears on. A regression that none explains is new."""
        low, high = self._history.locate(evidence.good), self._history.locate(evidence.bad)
        step, culprit = evidence.step, evidence.culprit
        if culprit and (at := self._history.locate(culprit)) is not None:
            low, high = min(at, at if low is None else low), max(at, at if high is None else high)
        may_raise = step is not None and step.verdict == "regression"
        ends = (evidence.good, evidence.bad)
        targets = [
            each
            for each in self._candidates
            if each.alert.kind == "regression"
            and ends
            in [(each.alert.good, each.alert.bad), *((e.good, e.bad) for e in each.log.evidence)]
        ]
        if evidence.is_environment:
            changed, fixes = releases(evidence.packages), self._fixes()
            targets = [
                each
                for each in self._candidates
                if changed & releases(each.alert.packages) and not fixes.had_ended(each, evidence)
            ]
            may_raise |= evidence.is_unpaired_worsening
            if evidence.source == "command":
                # `bisect --package` may try releases that the project does not use.
                tried, may_raise = set(evidence.packages), False
                targets = [each for each in targets if tried.intersection(each.alert.packages)]
        elif culprit:
            targets = self._holding(evidence) or targets or self._holding(evidence, LOCATION_SLACK)
        elif not targets and low is not None and high is not None:
            targets, is_explained = self._within(evidence, low, high)
            may_raise = may_raise and not is_explained
        for candidate in targets:
            self._link(candidate, evidence)
        if may_raise and not targets and low is not None and high is not None:
            self._raise(evidence, low, high)

    def _link(self, candidate: Candidate, evidence: Evidence) -> None:
        candidate.log.evidence.append(evidence)
        candidate.log.evidence.sort(key=lambda each: each.id or 0)
        if self._history.is_rewritten(commit := evidence.culprit or evidence.bad):
            candidate.log.rewritten.add(commit)

    def _holding(self, evidence: Evidence, slack: int = 0) -> list[Candidate]:
        """The nearest alert whose range holds a bisection's culprit, and which names no other."""
        at, step = self._history.locate(evidence.culprit or ""), evidence.step
        kind = "improvement" if step and step.verdict == "improvement" else "regression"
        if at is None or (slack and self._series.declaration.exact):
            return []

        def points_away(each: Candidate) -> float:
            if each.low < at <= each.high:
                return 0
            nearest = each.high if at > each.high else math.nextafter(each.low, math.inf)
            return max(1, int(np.ptp(np.searchsorted(self._series.positions, (nearest, at)))))

        near = [
            each
            for each in self._candidates
            if each.alert.kind == kind
            and points_away(each) <= slack
            and (alert := each.resolved).culprit in (None, evidence.culprit)
            and not (slack and alert.status == "dismissed")
        ]
        return sorted(near, key=points_away)[:1]

    def _within(self, evidence: Evidence, low: float, high: float) -> tuple[list[Candidate], bool]:
        """The one alert that a run over a wider range speaks of, and whether alerts explain it."""
        run = evidence.step
        if run is None or run.verdict == "inconclusive":
            return [], True
        spans = {each: each.span(self._history) for each in self._candidates}
        inside = [
            each
            for each, (start, end) in spans.items()
            if low < end and start < high and not each.is_beside(evidence, self._history)
        ]
        fixes = self._fixes()
        standing = [
            each
            for each in inside
            if each.alert.kind == "regression"
            and (each.resolved.status != "dismissed" or proof(each.alert, each.log))
            and (each.change or not each.in_history or proof(each.alert, each.log))
            and not fixes.had_ended(each, evidence)
            and (fixes.in_history(each) or math.inf) > high
        ]
        covered = [each for each in standing if low <= each.low and each.high <= high]
        is_unproven = len(standing) == len(covered) == 1 and not proof(
            covered[0].alert, covered[0].log
        )
        if run.verdict != "regression":
            is_offset = any(each.alert.kind == "improvement" for each in inside)
            return (covered if is_unproven and not is_offset else []), True
        if is_unproven and covered[0].resolved.is_undecided:
            return covered, True
        is_explained = sum(each.resolved.size for each in standing) >= log_size(run.ratio) / 2
        return (standing if is_explained and len(standing) == 1 else []), is_explained

    def _raise(self, evidence: Evidence, low: float, high: float) -> None:
        """Make an alert of a regression that only paired runs have shown."""
        run, series = evidence.step, self._series
        assert run
        at = self._history.locate(evidence.culprit or "")
        earlier = series.values[series.positions <= (low if at is None else at - 1e-9)]
        # The levels are on the history's scale, so that a step in it is recognised later.
        before = median(earlier[-_BASELINE_POINTS:].tolist() or run.before or [0.0])
        after = median(run.after) if run.after and not run.note else None
        stored = StoredAlert(
            **series.key._asdict(),
            id="",
            good=evidence.good,
            bad=evidence.bad,
            kind="regression",
            shape="failure" if run.ratio is None and after is None else "step",
            before=before,
            after=after if run.ratio is None else before * run.ratio,
            packages=evidence.packages,
        )
        candidate = Candidate(self._restored(stored), self._log(""), low, high, in_history=False)
        self._link(candidate, evidence)
        self._narrow(candidate)
        taken = {*self._records.alerts, *(each.alert.id for each in self._candidates)}
        packages = sorted(releases(evidence.packages)) if evidence.is_environment else []
        alert_id = fresh_id(taken, self._first_key, candidate.alert.bad, "regression", *packages)
        candidate.alert = candidate.alert.model_copy(update={"id": alert_id})
        self._candidates.append(candidate)

    def _narrow(self, candidate: Candidate) -> None:
        """Move the ends of an undetected alert to the measured commits around its culprit."""
        culprit = candidate.resolved.culprit
        at = self._history.locate(culprit or "")
        if at is None:
            return
        positions, commits = self._series.positions.tolist(), self._history.commits
        index = int(np.searchsorted(positions, at))
        ends = {}
        if index and (candidate.low < positions[index - 1] or at <= candidate.low):
            ends["good"], candidate.low = commits[positions[index - 1]].hash, positions[index - 1]
        if index < len(positions) and (positions[index] < candidate.high or at > candidate.high):
            ends["bad"], candidate.high = commits[positions[index]].hash, positions[index]
        elif at > candidate.high:
            ends["bad"], candidate.high = culprit or "", at
        candidate.alert = candidate.alert.model_copy(update=ends)

    def _finish(self, candidate: Candidate, fixes: Fixes) -> None:
        alert, log = candidate.alert, candidate.log
        is_proven = bool(log.evidence and proof(alert, log))
        if alert.kind == "regression":
            undone_at = fixes.in_history(candidate)
            log.recovered_at = None if undone_at is None else self._history.commits[undone_at].hash
            log.recovery = fixes.by_pairs(candidate) if is_proven else None
        if candidate.change is None:
            self._narrow(candidate)
            is_settled = log.recovered_at or log.decisions or alert.status == "confirmed"
            if candidate.in_history and not is_settled:
                # Later points did not bear it out. A paired run may still confirm it.
                candidate.alert = candidate.alert.model_copy(update={"status": "dismissed"})
        candidate.is_masked = bool(alert.event) and not (
            alert.packages or is_proven or log.decisions
        )
