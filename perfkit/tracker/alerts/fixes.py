"""Finds where a regression ended, by the history and by paired runs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from perfkit.tracker.alerts.alert import log_size
from perfkit.tracker.alerts.candidate import Candidate, SeriesReview
from perfkit.tracker.alerts.status import exceeds, explanation, proof, rules_out
from perfkit.tracker.detection.findings import Change
from perfkit.tracker.detection.recovery import Recoveries
from perfkit.tracker.history.series import History
from perfkit.tracker.storage.records import Comparison
from perfkit.tracker.storage.tables import Evidence

# An improvement undoes a regression if it is at least this share of its size.
_UNDOING_SHARE = 0.7


@dataclass(frozen=True, eq=False)
class _Run:
    """A paired run with its place among the commits."""

    evidence: Evidence
    result: Comparison
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class _Proven:
    """A regression with the run that shows it, and the positions around it."""

    candidate: Candidate
    evidence: Evidence
    result: Comparison
    start: float
    end: float

    @property
    def size(self) -> float:
        return log_size(self.result.ratio)

    def precedes(self, run: _Run, history: History) -> bool:
        later, candidate = run.evidence, self.candidate
        is_new = (later.id or 0) > (self.evidence.id or 0) and later not in candidate.log.evidence
        return is_new and not candidate.is_beside(later, history)


class Fixes:
    """The fixes of one series' regressions, as their logs stand now."""

    def __init__(
        self,
        history: History,
        reviewed: SeriesReview,
        evidence: list[Evidence],
        candidates: list[Candidate],
    ) -> None:
        self._history = history
        self._reviewed = reviewed
        self._evidence = evidence
        self._candidates = candidates

    def had_ended(self, candidate: Candidate, evidence: Evidence) -> bool:
        recovery = self.by_pairs(candidate)
        return recovery is not None and (recovery.id or 0) <= (evidence.id or 0)

    def by_pairs(self, candidate: Candidate) -> Evidence | None:
        """The first later run that finds the old level again, or an improvement that undoes it."""
        if candidate.log.recovery or not (proven := self._proven.get(candidate)):
            return candidate.log.recovery
        runs = [self._undoing.get(proven), self._at_old_level(proven)]
        return min((run.evidence for run in runs if run), key=lambda at: at.id or 0, default=None)

    def in_history(self, candidate: Candidate) -> int | None:
        """The position at which the history shows a regression gone, unless pairs deny it."""
        position = self._undone_at(candidate)
        if position is None or not (proven := self._proven.get(candidate)):
            return position
        is_denied = any(self._denies(run, proven) for run in self._across(position))
        return None if is_denied else position

    @cached_property
    def _runs(self) -> list[_Run]:
        locate = self._history.locate
        return [
            _Run(each, each.ends, low, high)
            for each in self._evidence
            if each.ends
            and (low := locate(each.good)) is not None
            and (high := locate(each.bad)) is not None
        ]

    @cached_property
    def _proven(self) -> dict[Candidate, _Proven]:
        """Alerts that blame one commit share an entry, since one fix ends them all."""
        found, locate = {}, self._history.locate
        by_cause: dict[str | Candidate, _Proven] = {}
        for each in self._candidates:
            if each.alert.kind == "regression" and (shown := proof(each.alert, each.log)):
                start, end = each.span(self._history)
                if not (culprit := each.resolved.culprit):
                    good, bad = locate(shown[0].good), locate(shown[0].bad)
                    start, end = start if good is None else good, end if bad is None else bad
                proven = _Proven(each, *shown, start, end)
                found[each] = by_cause.setdefault(culprit or each, proven)
        return found

    def _at_old_level(self, proven: _Proven) -> _Run | None:
        runs = (
            run
            for run in self._runs
            if run.low <= proven.start
            and run.high > proven.end
            and rules_out(run.result, proven.result.ratio)
            and proven.precedes(run, self._history)
        )
        return None if proven.evidence.is_environment else next(runs, None)

    @cached_property
    def _undoing(self) -> dict[_Proven, _Run]:
        """Share out each improvement, so that it ends no more regressions than it is worth."""
        undone: dict[_Proven, _Run] = {}
        regressions = sorted(dict.fromkeys(self._proven.values()), key=lambda each: -each.end)
        for run in (each for each in self._runs if each.result.verdict == "improvement"):
            waiting = [each for each in regressions if self._may_end(run, each)]
            while able := [
                each
                for each in waiting
                if each not in undone and _to_undo(each.result) <= _unspent(run, undone)
            ]:
                undone[self._best_match(run, able, _unspent(run, undone))] = run
        return undone

    def _may_end(self, run: _Run, proven: _Proven) -> bool:
        """Whether a regression stood at a run's start, and no other run is known to end it."""
        if min(run.low, run.high) < proven.end or not proven.precedes(run, self._history):
            return False
        if recovery := proven.candidate.log.recovery:
            return recovery.id == run.evidence.id
        if (back := self._at_old_level(proven)) and back.high <= run.low:
            return False
        position = self._undone_at(proven.candidate)
        return position is None or position > run.low or any(self._across(position))

    def _best_match(self, run: _Run, able: list[_Proven], gain: float) -> _Proven:
        """Go by size as far as the intervals tell, then by the files that both changes touch."""
        # A stored fix stands, since it may have been announced.
        able = [each for each in able if each.candidate.log.recovery] or able
        alike = [each for each in able if not exceeds(run.result, each.result)]
        if len(alike) > 1 and (repository := self._history.timeline.repository):
            changed = set(repository.changed_files(run.evidence.bad, run.evidence.good))
            able = [each for each in alike if changed.intersection(_files(each))] or able
        return min(able, key=lambda each: 0 if each.size == gain else abs(each.size - gain))

    def _across(self, position: int) -> Iterator[_Run]:
        """The runs from before a position to the level that the history shows from there on."""
        relapses = [
            change.good
            for change in self._reviewed.changes
            if change.kind == "regression" and change.bad > position
        ]
        last = min(relapses, default=math.inf)
        for run in self._runs:
            if run.low < position <= run.high <= last and not run.evidence.is_environment:
                yield run

    def _denies(self, run: _Run, proven: _Proven) -> bool:
        """The history's drop may come from a faster host, or from another regression's fix."""
        verdict, ratio = run.result.verdict, proven.result.ratio
        if ratio is None:
            return False
        if verdict == "regression" and run.evidence in proven.candidate.log.evidence:
            return True
        # The history may put a fix late, and only an anchor stays before it for sure.
        if run.evidence.source != "anchor" or run.low < proven.end:
            return False
        if verdict != "improvement":
            return verdict == "regression" or rules_out(run.result, ratio**-_UNDOING_SHARE)
        # A regression may be undone in parts, and each part moves the anchor.
        others = {each: by for each, by in self._undoing.items() if each is not proven}
        gains = (
            max(0, _unspent(each, others))
            for each in self._runs
            if (each.evidence.source, each.result.verdict) == ("anchor", "improvement")
            and proven.end <= each.low < each.high <= run.high
        )
        return sum(gains) < _to_undo(proven.result)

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


def _unspent(run: _Run, undone: dict[_Proven, _Run]) -> float:
    """What is left of an improvement after the fixes in its range, which other runs may show.

    The rest is counted from the interval's near end, so that its noise fixes nothing small.
    """
    spent = [
        each.size
        for each, by in undone.items()
        if each.end <= run.low and (by is run or (by.low < run.high and run.low < by.high))
    ]
    return _least(run.result) - sum(spent) if spent else log_size(run.result.ratio)


def _files(proven: _Proven) -> list[str]:
    found = explanation(proven.candidate.alert, proven.candidate.log)
    return found.bisection.why.files if found and found.bisection and found.bisection.why else []


def _least(run: Comparison) -> float:
    return min(map(log_size, run.interval or [run.ratio]))


def _to_undo(regression: Comparison) -> float:
    """The size of the least improvement that undoes a regression.

    A run stops as soon as it is sure, so its ratio may be well above the truth. An improvement
    that reaches its interval is enough, if it is at least half as large.
    """
    size = log_size(regression.ratio)
    return max(min(_UNDOING_SHARE * size, _least(regression)), size / 2)
