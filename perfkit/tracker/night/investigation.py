"""Confirms or dismisses each suspicion with a paired run, and bisects what is confirmed."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from perfkit.tracker.alerts.alert import Alert
from perfkit.tracker.alerts.evidence import add_evidence
from perfkit.tracker.alerts.reconcile import LOCATION_SLACK
from perfkit.tracker.alerts.review import Review
from perfkit.tracker.alerts.status import MOST_PAIRS
from perfkit.tracker.bisection.locate import Search, shows_the_step
from perfkit.tracker.bisection.run import explain_change, open_journal
from perfkit.tracker.budget import Deadline
from perfkit.tracker.formatting import format_blame, format_count
from perfkit.tracker.measuring.rig import Rig
from perfkit.tracker.measuring.side import Unmeasurable
from perfkit.tracker.measuring.suite import matches
from perfkit.tracker.storage.records import Bisection, Comparison
from perfkit.tracker.storage.store import Store
from perfkit.tracker.verdicts.rounds import run_trials
from perfkit.tracker.verdicts.trial import Trial, start_trials


@dataclass(frozen=True)
class Investigator:
    rig: Rig
    store: Store
    review: Review
    machine: str
    bench: str | None

    def investigate(self, deadline: Deadline) -> None:
        """Look into this machine's open alerts, the worst first, as far as the time goes."""
        groups: dict[tuple[str, str, str], list[Alert]] = defaultdict(list)
        for due in self.review.pending():
            alert = due.alert
            series = self.review.history.series_by_key[alert.series]
            is_ours = (
                series.latest_machine == self.machine
                and series.latest_environment in self.rig.environments
                and matches(self.bench, alert.benchmark)
            )
            if is_ours and due.need != "environment" and due.good != due.bad:
                groups[series.latest_environment, due.good, due.bad].append(alert)
        for done, ((environment, good, bad), alerts) in enumerate(groups.items()):
            if not deadline.passed and self._is_range(good, bad):
                self.rig.use_environment(environment)
                is_last = done == len(groups) - 1
                self._look_into(good, bad, alerts, deadline if is_last else deadline.share(0.6))

    def _is_range(self, good: str, bad: str) -> bool:
        repository = self.rig.repository
        are_here = repository.find(good) and repository.find(bad)
        return bool(are_here) and repository.is_ancestor(good, bad)

    def _look_into(self, good: str, bad: str, alerts: list[Alert], deadline: Deadline) -> None:
        rig = self.rig
        blame = format_blame(good, bad, None)
        rig.progress(f"checking {format_count(len(alerts), 'alert')} at {blame}, paired")
        journal = open_journal(rig, good, bad)
        trials = self._start(good, bad, alerts)
        _run(Search(journal, deadline.share(0.5), rig.progress), list(trials.values()))
        for alert, trial in trials.items():
            if trial.verdict == "same" and alert.is_open and (wider := self._widened(alert, trial)):
                _run(Search(journal, deadline.share(0.3), rig.progress), [wider])
                trials[alert] = wider
            self._save(alert, trials[alert].before, trials[alert].after, trials[alert].comparison())

        steps: list[tuple[str, str]] = []
        for alert, trial in trials.items():
            if trial.verdict != "regression" or deadline.passed:
                continue
            search = Search(journal, deadline, rig.progress)
            bisection = explain_change(rig, search, _at_known_step(search, trial, steps))
            if bisection.culprit:
                steps.append((rig.repository.parents(bisection.culprit)[0], bisection.culprit))
            if bisection.culprit or not deadline.passed:
                self._save(alert, trial.before, trial.after, bisection)
        if not deadline.passed and all(trial.is_settled for trial in trials.values()):
            journal.discard()

    def _start(self, good: str, bad: str, alerts: list[Alert]) -> dict[Alert, Trial]:
        try:
            known, reason = self.rig.benchmarks(good), "does not exist"
        except Unmeasurable as error:
            known, reason = {}, error.reason
        present = [alert for alert in alerts if alert.benchmark in known]
        for alert in set(alerts) - set(present):
            note = f"at {good[:8]}: {reason}"
            unjudged = Comparison(
                benchmark=alert.benchmark,
                verdict="inconclusive",
                ratio=None,
                interval=None,
                pairs=0,
                note=note,
            )
            self._save(alert, good, bad, unjudged)
        trials = start_trials(good, bad, [known[alert.benchmark] for alert in present])
        return dict(zip(present, trials, strict=True))

    def _widened(self, alert: Alert, trial: Trial) -> Trial | None:
        """The same trial between commits further into the levels on either side of the step."""
        history = self.review.history
        reviewed = self.review.series[alert.series]
        if not {trial.before, trial.after} <= history.position_of.keys():
            return None
        good, bad = history.position_of[trial.before], history.position_of[trial.after]
        floor = max((level.start for level in reviewed.levels if level.start <= good), default=good)
        ceiling = min((level.end for level in reviewed.levels if level.end >= bad), default=bad)
        positions = reviewed.series.positions
        earlier = np.append(positions[(floor <= positions) & (positions < good)], good)
        later = np.insert(positions[(bad < positions) & (positions <= ceiling)], 0, bad)
        ends = earlier[-LOCATION_SLACK - 1 :][0], later[: LOCATION_SLACK + 1][-1]
        before, after = (history.commits[position].hash for position in ends)
        if (
            trial.benchmark.declaration.exact
            or ends == (good, bad)
            or not self._is_range(before, after)
        ):
            return None
        return Trial(before, after, trial.benchmark, trial.threshold, trial.alpha)

    def _save(self, alert: Alert, good: str, bad: str, found: Comparison | Bisection) -> None:
        add_evidence(self.store, alert.series, good, bad, found, "nightly", alert=alert.id)


def _run(search: Search, trials: list[Trial]) -> None:
    def has_had_enough() -> bool:
        return all(trial.is_settled or len(trial.pairs) >= MOST_PAIRS for trial in trials)

    run_trials(search.source, trials, search.deadline, search.progress, has_had_enough)


def _at_known_step(search: Search, ends: Trial, steps: list[tuple[str, str]]) -> Trial:
    """Benchmarks that moved together mostly share a culprit, which saves a search for each."""
    for step in dict.fromkeys(steps):
        if step != (ends.before, ends.after):
            trial = search.settle(Trial(*step, ends.benchmark, ends.threshold))
            if shows_the_step(trial, ends) and (ends.broke or trial.change / ends.change > 0.5):
                return trial
    return ends
