"""Finds where a regression ended, by the history and by paired runs."""

import math

from perfkit.tracker.alerts.alert import log_size
from perfkit.tracker.alerts.candidate import Candidate, SeriesReview
from perfkit.tracker.alerts.status import proof, rules_out
from perfkit.tracker.detection.findings import Change
from perfkit.tracker.detection.recovery import Recoveries
from perfkit.tracker.history.series import History
from perfkit.tracker.storage.records import Comparison
from perfkit.tracker.storage.tables import Evidence

# An improvement undoes a regression if it is at least this share of its size.
_UNDOING_SHARE = 0.7


class Fixes:
    """The fixes of one series' regressions."""

    def __init__(self, history: History, reviewed: SeriesReview, evidence: list[Evidence]) -> None:
        self._history = history
        self._reviewed = reviewed
        self._evidence = evidence

    def had_ended(self, candidate: Candidate, evidence: Evidence) -> bool:
        recovery = self.by_pairs(candidate)
        return recovery is not None and (recovery.id or 0) <= (evidence.id or 0)

    def in_history(self, candidate: Candidate) -> int | None:
        """The position at which the history shows a regression gone, unless pairs deny it."""
        position = self._undone_at(candidate)
        return None if position is None or self._outlasts(candidate, position) else position

    def _undone_at(self, candidate: Candidate) -> int | None:
        alert, series, levels = candidate.resolved, self._reviewed.series, self._reviewed.levels
        seen, at = candidate.alert, self._history.locate(alert.culprit or "")
        is_elsewhere = (
            at is not None and not candidate.change and not candidate.low < at <= candidate.high
        )
        is_the_same = candidate.in_history and not is_elsewhere and alert.size >= seen.size / 2
        if candidate.change and is_the_same:
            return candidate.change.undone_at
        # Points that look like the old level say little of a change that is lost in their noise.
        is_plain = alert.size > math.log(1.5) or series.declaration.exact
        if is_the_same or is_plain:
            low, high = math.floor(candidate.low), math.floor(candidate.high)
            change = Change(low, high, seen.shape, seen.before, seen.after)
            return Recoveries(series, levels).of(change)
        undoing = (
            change.bad
            for change in self._reviewed.changes
            if change.kind == "improvement"
            and change.good >= candidate.span(self._history)[1]
            and log_size(change.ratio) >= _UNDOING_SHARE * alert.size
            and not (candidate.change and change.bad == candidate.change.undone_at)
        )
        return next(undoing, None)

    def _outlasts(self, candidate: Candidate, position: int) -> bool:
        """Whether pairs find a regression still there, as when only the host has become faster."""
        shown, locate = proof(candidate.alert, candidate.log), self._history.locate
        if shown is None or (ratio := shown[1].ratio) is None:
            return False
        end = candidate.span(self._history)[1]
        relapses = [
            change.good
            for change in self._reviewed.changes
            if change.kind == "regression" and change.bad > position
        ]
        for each in self._evidence:
            run, low, high = each.ends, locate(each.good), locate(each.bad)
            if run is None or low is None or high is None or each.is_environment:
                continue
            if not low < position <= high <= min(relapses, default=math.inf):
                continue
            is_worse = run.verdict == "regression"
            is_no_better = run.verdict == "same" and rules_out(run, ratio**-_UNDOING_SHARE)
            # The history may put a fix late, and only an anchor stays before it for sure.
            if each.source == "anchor" and low >= end and (is_worse or is_no_better):
                return True
            if is_worse and each in candidate.log.evidence:
                return True
        return False

    def by_pairs(self, candidate: Candidate) -> Evidence | None:
        """The first later run that finds the old level again, or an improvement as large."""
        log = candidate.log
        if log.recovery or not (shown := proof(candidate.alert, log)):
            return log.recovery
        (first, run), locate = shown, self._history.locate
        start, end = candidate.span(self._history)
        if not candidate.resolved.culprit:
            good, bad = locate(first.good), locate(first.bad)
            start, end = start if good is None else good, end if bad is None else bad
        for later in self._evidence:
            ends, low, high = later.ends, locate(later.good), locate(later.bad)
            if (later.id or 0) <= (first.id or 0) or later in log.evidence:
                continue
            if ends is None or low is None or high is None or high < end:
                continue
            is_undone = ends.verdict == "improvement" and log_size(ends.ratio) >= _to_undo(run)
            spans_it = low <= start and high > end and not first.is_environment
            if (is_undone and low >= end) or (spans_it and rules_out(ends, run.ratio)):
                return later
        return None


def _to_undo(regression: Comparison) -> float:
    """The size of the least improvement that undoes a regression.

    A run stops as soon as it is sure, so its ratio may be well above the truth. An improvement
    that reaches its interval is enough, if it is at least half as large.
    """
    size = log_size(regression.ratio)
    least = min(map(log_size, regression.interval or [regression.ratio]))
    return max(min(_UNDOING_SHARE * size, least), size / 2)
