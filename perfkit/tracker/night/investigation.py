"""Confirms or dismisses each suspicion with a paired run, and bisects what is confirmed."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from perfkit.tracker.alerts.alert import Alert
from perfkit.tracker.alerts.evidence import add_evidence
from perfkit.tracker.alerts.reconcile import LOCATION_SLACK
from perfkit.tracker.alerts.review import Review
from perfkit.tracker.alerts.status import PendingMeasurement, is_answered
from perfkit.tracker.bisection.journal import open_journal
from perfkit.tracker.bisection.lineage import CommitLineage
from perfkit.tracker.bisection.locate import Search, shows_the_step
from perfkit.tracker.bisection.run import explain_change
from perfkit.tracker.budget import Deadline
from perfkit.tracker.builds.revision import Revision, Unmeasurable
from perfkit.tracker.formatting import format_blame, format_count
from perfkit.tracker.measuring.executor import Executor
from perfkit.tracker.measuring.session import Session
from perfkit.tracker.selection import Selection
from perfkit.tracker.storage.records import Bisection, Comparison
from perfkit.tracker.storage.store import Store
from perfkit.tracker.verdicts.scheduling import PATIENCE, run_trials
from perfkit.tracker.verdicts.scheduling import is_answered as has_had_its_due
from perfkit.tracker.verdicts.trial import Trial, start_trials

log = logging.getLogger(__name__)

_Item = TypeVar("_Item")


def run_night_trials(executor: Executor, trials: list[Trial], deadline: Deadline) -> None:
    run_trials(executor, trials, deadline, is_done=has_had_its_due)


def pending_here(
    session: Session, review: Review, selection: Selection
) -> list[tuple[str, PendingMeasurement]]:
    """List the measurements that this machine's alerts need, each with its environment."""
    return [
        (environment, due)
        for due in review.pending()
        if (environment := environment_here(session, review, due.alert, selection)) is not None
    ]


def environment_here(
    session: Session, review: Review, alert: Alert, selection: Selection
) -> str | None:
    """Name the environment in which tonight's run can measure an alert, if it can."""
    series = review.history.series_by_key[alert.series]
    is_here = series.latest_machine == session.machine and selection.matches(alert.benchmark)
    is_made = any(each.name == series.latest_environment for each in session.matrix.available)
    return series.latest_environment if is_here and is_made else None


@dataclass(frozen=True)
class Investigator:
    session: Session
    store: Store
    review: Review

    def investigate(self, selection: Selection, deadline: Deadline) -> None:
        """Look into the alerts that point to commits, the worst first, as far as the time goes."""
        groups: dict[tuple[Revision, Revision], list[Alert]] = defaultdict(list)
        for name, due in pending_here(self.session, self.review, selection):
            if due.need != "environment" and self._is_range(due.good, due.bad):
                groups[Revision(due.good, name), Revision(due.bad, name)].append(due.alert)
        for (good, bad), share in _in_turn(list(groups), deadline):
            self._look_into(good, bad, groups[good, bad], share)

    def _is_range(self, good: str, bad: str) -> bool:
        repository = self.session.repository
        are_here = good != bad and repository.find(good) and repository.find(bad)
        return bool(are_here) and repository.is_ancestor(good, bad)

    def _look_into(
        self, good: Revision, bad: Revision, alerts: list[Alert], deadline: Deadline
    ) -> None:
        session, blame = self.session, format_blame(good.commit, bad.commit, None)
        log.info("checking %s at %s, paired", format_count(len(alerts), "alert"), blame)
        if not (trials := self._start(good, bad, alerts)):
            return
        journal = open_journal(session, good, bad)
        run_night_trials(journal, list(trials.values()), deadline.share(0.5))
        for alert, trial in trials.items():
            if trial.verdict == "same" and alert.is_open and (wider := self._widened(alert, trial)):
                run_night_trials(journal, [wider], deadline.share(0.3))
                trials[alert] = trial = wider
            self._save(alert, trial.before, trial.after, trial.comparison())

        lineage = CommitLineage(session.repository)
        steps = [(lineage.parents(at)[0], at) for at in self._sole_culprit(good, bad)]
        due = [
            alert
            for alert, trial in trials.items()
            if trial.verdict == "regression" or (trial.differs and trial.looks_worse)
        ]
        for alert, share in _in_turn(due.copy(), deadline):
            trial, search = trials[alert], Search(journal, lineage, share)
            bisection = explain_change(session, search, _at_known_step(search, trial, steps))
            if bisection.culprit:
                culprit = bad._replace(commit=bisection.culprit)
                steps.append((lineage.parents(culprit)[0], culprit))
            if bisection.culprit or not share.passed:
                self._save(alert, trial.before, trial.after, bisection)
                due.remove(alert)
        # Replaying a run that had all its pairs would only repeat its lack of a verdict.
        if not due and all(is_answered(at.comparison()) for at in trials.values()):
            journal.discard()

    def _sole_culprit(self, good: Revision, bad: Revision) -> list[Revision]:
        """Give the commit that other alerts blame in this range, if they blame only one."""
        position = self.review.history.position_of
        first, last = position.get(good.commit, math.inf), position.get(bad.commit, -1)
        blamed = {each.culprit for each in self.review.alerts if each.kind == "regression"}
        inside = [at for at in blamed if at and first < position.get(at, -1) <= last]
        return [bad._replace(commit=at) for at in inside if len(inside) == 1]

    def _start(self, good: Revision, bad: Revision, alerts: list[Alert]) -> dict[Alert, Trial]:
        try:
            known, reason = self.session.suite(good).benchmarks, "does not exist"
        except Unmeasurable as error:
            known, reason = {}, error.reason
        present = [alert for alert in alerts if alert.benchmark in known]
        for alert in set(alerts) - set(present):
            unjudged = Comparison.without_pairs(alert.benchmark, f"at {good}: {reason}")
            self._save(alert, good, bad, unjudged)
        benchmarks = [known[alert.benchmark] for alert in present]
        trials = start_trials(good, bad, benchmarks, patience=PATIENCE)
        return dict(zip(present, trials, strict=True))

    def _widened(self, alert: Alert, trial: Trial) -> Trial | None:
        """Start the same trial further into the levels on either side of the step."""
        history, reviewed = self.review.history, self.review.series[alert.series]
        good, bad = (history.position_of.get(at.commit) for at in (trial.before, trial.after))
        if good is None or bad is None or trial.benchmark.declaration.exact:
            return None
        floor = max((level.start for level in reviewed.levels if level.start <= good), default=good)
        ceiling = min((level.end for level in reviewed.levels if level.end >= bad), default=bad)
        positions = reviewed.series.positions
        earlier = np.append(positions[(floor <= positions) & (positions < good)], good)
        later = np.insert(positions[(bad < positions) & (positions <= ceiling)], 0, bad)
        ends = earlier[-LOCATION_SLACK - 1 :][0], later[: LOCATION_SLACK + 1][-1]
        before, after = (trial.before._replace(commit=history.commits[at].hash) for at in ends)
        if ends == (good, bad) or not self._is_range(before.commit, after.commit):
            return None
        return trial.between(before, after)

    def _save(
        self, alert: Alert, good: Revision, bad: Revision, found: Comparison | Bisection
    ) -> None:
        ends = good.commit, bad.commit
        add_evidence(self.store, alert.series, *ends, found, "nightly", alert=alert.id)


def _in_turn(items: list[_Item], deadline: Deadline) -> Iterator[tuple[_Item, Deadline]]:
    """Give each item most of the time left, so that one which never ends starves no other."""
    for number, item in enumerate(items, 1):
        if not deadline.passed:
            yield item, deadline if number == len(items) else deadline.share(0.6)


def _at_known_step(search: Search, ends: Trial, steps: list[tuple[Revision, Revision]]) -> Trial:
    """Benchmarks that moved together mostly share a culprit, which saves a search for each."""
    for step in dict.fromkeys(steps):
        if step != (ends.before, ends.after):
            trial = ends.between(*step)
            run_night_trials(search.executor, [trial], search.deadline)
            if shows_the_step(trial, ends) and (ends.broke or trial.change / ends.change > 0.5):
                return trial
    return ends
