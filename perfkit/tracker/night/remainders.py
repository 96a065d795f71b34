"""Pairs the rest of a bisected range, where its culprit explains only a part of the change.

A search names one step and the anchor moves past the whole range, so another step would be lost.
"""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass

from perfkit.tracker.alerts.alert import Alert, log_size
from perfkit.tracker.alerts.evidence import add_evidence
from perfkit.tracker.alerts.review import Review
from perfkit.tracker.alerts.status import exceeds, explanation, is_answered
from perfkit.tracker.bisection.lineage import CommitLineage, merged_lines
from perfkit.tracker.budget import Deadline
from perfkit.tracker.builds.revision import Revision, Unmeasurable
from perfkit.tracker.measuring.session import Session
from perfkit.tracker.night.investigation import environment_here, run_night_trials
from perfkit.tracker.selection import Selection
from perfkit.tracker.storage.records import Comparison
from perfkit.tracker.storage.store import Store
from perfkit.tracker.verdicts.scheduling import PATIENCE
from perfkit.tracker.verdicts.trial import start_trials

log = logging.getLogger(__name__)

_Range = tuple[Revision, Revision]

# A remainder under this share of the step is taken for noise, unless the intervals rule that out.
_NOTABLE_SHARE = 0.25


@dataclass(frozen=True)
class RemainderCheck:
    session: Session
    store: Store
    review: Review

    def check(self, selection: Selection, deadline: Deadline) -> bool:
        """Log a paired run on each side of such culprits. Return whether any is a regression."""
        found = False
        for alert in self.review.alerts:
            environment = environment_here(self.session, self.review, alert, selection)
            if alert.is_open and environment is not None:
                for before, after in self._sides(alert, environment):
                    if not (deadline.passed or self._is_known(alert, before, after)):
                        found |= self._pair(alert, before, after, deadline)
        return found

    def _sides(self, alert: Alert, environment: str) -> Iterator[_Range]:
        repository, own = self.session.repository, self.review.log(alert)
        found = explanation(alert, own)
        if not (found and found.culprit and found.step and found.source == "nightly"):
            return
        ends = found.good, found.bad
        runs = [each.ends for each in own.evidence if (each.good, each.bad) == ends and each.ends]
        if not any(_leaves_more(whole, found.step, own.threshold) for whole in runs):
            return
        if not all(map(repository.find, (*ends, found.culprit))):
            return
        good, bad = (Revision(commit, environment) for commit in ends)
        lineage = CommitLineage(repository)
        sides = _around(lineage, found.culprit, [good, *lineage.first_parents(bad, good)])
        yield from (side for side in sides if side[0] != side[1])

    def _is_known(self, alert: Alert, before: Revision, after: Revision) -> bool:
        return any(
            (each.good, each.bad) == (before.commit, after.commit)
            and self.review.history.find_series(each.series)
            is self.review.history.find_series(alert.series)
            and each.ends
            and is_answered(each.ends)
            for each in self.review.evidence
        )

    def _pair(self, alert: Alert, before: Revision, after: Revision, deadline: Deadline) -> bool:
        try:
            benchmark = self.session.suite(before).benchmarks.get(alert.benchmark)
        except Unmeasurable:
            return False
        if benchmark is None:
            return False
        log.info("looking for a further step of %s in %s..%s", alert.benchmark, before, after)
        [trial] = start_trials(before, after, [benchmark], patience=PATIENCE, exposure=None)
        run_night_trials(self.session.executor, [trial], deadline)
        ends = before.commit, after.commit
        add_evidence(self.store, alert.series, *ends, trial.comparison(), "nightly")
        return trial.verdict == "regression"


def _around(lineage: CommitLineage, culprit: str, line: list[Revision]) -> Iterator[_Range]:
    """Split a line at the commit that brought the culprit, and so too a branch that it merged."""
    at = lineage.arrival(culprit, line)
    if not 0 < at < len(line):
        yield line[0], line[-1]
        return
    yield line[0], line[at - 1]
    yield line[at], line[-1]
    if line[at].commit != culprit:
        for branch in merged_lines(lineage, line[at]):
            yield from _around(lineage, culprit, branch)


def _leaves_more(whole: Comparison, step: Comparison, threshold: float) -> bool:
    """Both estimates are noisy, so half of the threshold is enough to look."""
    size = log_size(step.ratio)
    left = log_size(whole.ratio) - size
    if whole.verdict != "regression" or not (whole.interval and step.interval):
        return False
    is_notable = exceeds(whole, step) or left > _NOTABLE_SHARE * size
    return left > math.log1p(threshold) / 2 and is_notable
