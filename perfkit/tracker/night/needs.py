"""What a series' books still lack, as a list of things to measure."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from statistics import median

from perfkit.tracker.alerts.books import LOCATION_SLACK, Finding
from perfkit.tracker.alerts.entries import Entry
from perfkit.tracker.alerts.fit import bits, holds, hull, spans, union
from perfkit.tracker.alerts.review import Review, SeriesReview
from perfkit.tracker.alerts.runs import Run
from perfkit.tracker.history.line import Span
from perfkit.tracker.storage.records import Comparison, SeriesKey
from perfkit.tracker.verdicts.scheduling import MOST_PAIRS

# A range that cannot be paired is tried on this many nights, since the cause may pass.
_MOST_ATTEMPTS = 3
# Of the commits that touch an open culprit's files, this many of the newest are paired.
_NEWEST_EDITS = 3
# Among this many of the newest values, a jump of so many median moves is paired.
_RECENT_POINTS, _JUMP = 20, 5


class Why(IntEnum):
    """The reasons to measure, the most urgent first."""

    COMMITS = 0
    """New commits have no values yet."""
    LOCK = 1
    """The packages may have changed since the last night."""
    SUSPICION = 2
    """The history shows a change that no pair has judged."""
    PACKAGES = 3
    """It came with new packages."""
    ANCHOR = 4
    """The newest commit is not yet paired with the last change."""
    PART = 5
    """A step may lie in this part of its range."""
    SEARCH = 6
    """A regression has no culprit."""
    GAP = 7
    """The commits between two changes have not been paired, and may hide a third."""
    GROUPS = 8
    """The extension's groups are not yet timed in alternation."""
    SIZE = 9
    """A debt and its payment are too rough to say what remains."""
    CREDIT = 10
    """An improvement has no culprit, and may hide a regression."""
    HUNCH = 11
    """A commit touches a culprit's files, or its value jumped. Another may have cancelled it."""


@dataclass(frozen=True)
class Need:
    why: Why
    good: str = ""
    bad: str = ""
    series: SeriesKey | None = None
    alert: str | None = field(default=None, compare=False)
    size: float = field(default=0.0, compare=False)
    """The change that is suspected, as a log ratio."""

    @property
    def is_search(self) -> bool:
        return self.why in (Why.SEARCH, Why.CREDIT)


@dataclass(frozen=True)
class Scope:
    """What a night or a job looks after."""

    newest: str | None = None
    """The commit up to which series are watched for changes that the history cannot see."""
    start: str | None = None
    """The anchor of a series that has none yet."""
    asked_at: float = 0.0
    """When a person asked, if one did. What has failed before then is tried again."""


def needs(review: Review, series: Iterable[SeriesKey], scope: Scope) -> list[Need]:
    """The most urgent first; then in the order of their alerts."""
    culprits = Counter(each.culprit for each in review.alerts if each.culprit)
    suspects = [commit for commit, _ in culprits.most_common()]
    found = (
        need
        for key in series
        if not review.series[key].muted or scope.asked_at
        for need in _SeriesNeeds(review.series[key], scope, suspects).all()
    )
    order = {alert.id: index for index, alert in enumerate((*review.alerts, *review.masked))}
    return sorted(dict.fromkeys(found), key=lambda at: (at.why, order.get(at.alert or "", 0)))


def is_precise(result: Comparison, threshold: float) -> bool:
    low, high = result.interval or (0, float("inf"))
    return high <= low * (1 + threshold) or result.pairs >= MOST_PAIRS or bool(result.note)


class _SeriesNeeds:
    def __init__(self, reviewed: SeriesReview, scope: Scope, suspects: list[str]) -> None:
        self._reviewed, self._scope, self._suspects = reviewed, scope, suspects
        self._books, self._line = reviewed.books, reviewed.books.line
        self._runs: dict[Span, list[Run]] = {}
        for run in self._books.runs:
            self._runs.setdefault(run.span, []).append(run)
        self._watched = self._watched_commits()

    def all(self) -> Iterator[Need]:
        for entry in self._reviewed.entries:
            is_decided = entry.decisions and not entry.alert.is_undecided
            if entry.finding.step:
                # A range that was accepted may hold more than the change that was meant.
                yield from self._of_step(entry)
            elif self._scope.asked_at or not is_decided:
                yield from self._of_suspicion(entry)
            yield from self._of_debt(entry.finding)
        if not self._books.series.declaration.exact:
            yield from self._gaps()
            yield from self._jumps()

    def _of_suspicion(self, entry: Entry) -> Iterator[Need]:
        alert, found = entry.alert, entry.finding
        stored = self._reviewed.records.alerts.get(alert.id)
        if alert.kind == "improvement":
            debts = (at.debt for at in self._books.findings if at.step and at.span < found.span)
            is_due = not found.is_certain and any(at and not at.is_paid for at in debts)
        else:
            is_recent = self._watched & bits(found.span) or (stored and stored.suspected_at)
            is_due = alert.is_undecided or bool(is_recent and (found.seen or stored))
        if not is_due or (found.debt and not (found.seen or found.packages)):
            return
        tried = [each.step for each in found.upgrades if each.step]
        is_blamed = found.is_proven and alert.kind == "regression" and not entry.explanation
        if found.packages and not found.is_cleared:
            is_searched = any(each.bisection for each in found.upgrades)
            if (is_blamed and not is_searched) or not any(map(_is_final, tried)):
                yield Need(Why.PACKAGES, alert.good, alert.bad, alert.series, alert.id)
        span = self._line.span(alert.good, alert.bad)
        if span and not found.is_cleared:
            yield from self._pair(Why.SUSPICION, span, entry)
        elif span and span in self._runs and not self._books.series.declaration.exact:
            # Noise may have put the step a few points away from its commit.
            points = self._books.points
            low = [span.low, *(at for at in points if at < span.low)][-LOCATION_SLACK:]
            high = [*(at for at in points if at > span.high), span.high][:LOCATION_SLACK]
            wider = Span(min(low), max(high))
            is_known = self._books.fit.rules_out(bits(wider), found.size)
            if found.shape == "step" and not (is_known or holds(self._watched, bits(wider))):
                yield from self._pair(Why.SUSPICION, wider, entry)

    def _of_step(self, entry: Entry) -> Iterator[Need]:
        """Pair each part of its range, then any commit under suspicion, and then search."""
        found, step = entry.finding, entry.finding.step
        if not step or found.culprit or found.is_cleared:
            return
        is_worse = found.kind == "regression"
        if not is_worse and (found.is_certain or step.is_located):
            return
        part = Why.PART if is_worse else Why.GAP
        likely = [*self._suspects]
        if found.seen and (bad := self._line.order[self._books.rank(found.seen.bad)]):
            likely += [bad] * (self._line.own(bad).low == self._books.rank(found.seen.good))
        inside = (self._line.own(at) for at in likely if at in self._line.rank)
        due = [need for span in spans(step.commits) for need in self._pair(part, span, entry)]
        hints = (at for at in inside if holds(step.commits, bits(at)))
        due = due or [need for at in hints for need in self._pair(part, at, entry)][:1]
        yield from due
        origin = hull(step.origin.commits)
        others = (at.commits for at in self._books.fit_of(found).steps if at is not step)
        is_searched = any(
            run.evidence.bisection and run.evidence.source != "command" and self._counts(run)
            for run in self._runs.get(origin, ())
        )
        is_slight = step.is_gradual and abs(step.size) < 2 * self._books.fit.threshold
        if not (due or is_searched or is_slight or union(others) & step.origin.commits):
            why = Why.SEARCH if is_worse else Why.CREDIT
            yield Need(why, *self._line.ends(origin), entry.alert.series, entry.alert.id)

    def _of_debt(self, found: Finding) -> Iterator[Need]:
        if not found.debt or self._books.series.declaration.exact:
            return
        rough = [each.step.commits for each in (found, *found.payments) if each.step]
        rough *= bool(found.payments)
        commit, is_paid = self._books.commit_of(found), found.debt.is_paid
        # A slowdown of the same night may hide a fix, so the likely ones are paired alone.
        edits = self._reviewed.timeline.later_edits(commit) if commit else {}
        # A night that was given a range keeps to it.
        newest = max(self._books.points[-1:], default=-1)
        for index, later in enumerate(
            at for at in edits if self._line.rank.get(at, newest + 1) <= newest
        ):
            own = self._line.own(later)
            if edits[later] and not is_paid:
                yield from self._pair(Why.PART, own)
                rough += [bits(found.span), bits(own)]
            elif edits[later] or (index < _NEWEST_EDITS and not is_paid):
                yield from self._pair(Why.HUNCH, own)
        for commits in rough:
            span, threshold = hull(commits), self._books.fit.threshold
            is_known = any(is_precise(at.result, threshold) for at in self._runs.get(span, ()))
            ends = self._line.ends(span)
            if not is_known and bits(span) == commits and self._line.span(*ends) == span:
                yield Need(Why.SIZE, *ends, self._books.series.key)

    def _watched_commits(self) -> int:
        """From the first anchor to the newest value, and wherever else a run saw a change."""
        books, rank = self._books, self._line.rank
        moved = union(run.commits for run in books.runs if run.result.has_moved)
        starts = [
            rank.get(at.good) for at in self._reviewed.records.evidence if at.source == "anchor"
        ]
        start = min(
            (at for at in starts if at is not None), default=rank.get(self._scope.start or "")
        )
        newest = max(
            (at for at in books.points if at <= rank.get(self._scope.newest or "", -1)), default=-1
        )
        return moved | (bits(Span(start, newest)) if start is not None and start < newest else 0)

    def _gaps(self) -> Iterator[Need]:
        """Cut the watched commits at the changes, and pair each stretch that is left.

        The last stretch begins at the series' anchor. Creep does not cut before it is proven, so
        that it adds up against the same anchor.
        """
        books = self._books
        steps = [*books.fit.steps, *books.failures.steps]
        cuts = {self._watched.bit_length() - 1}
        for run in (each for each in books.runs if each.result.note):
            # One commit that cannot be paired must not keep the others from it.
            inner = [at for at in books.points if run.span.low < at < run.span.high]
            cuts |= {*run.span, *inner[len(inner) // 2 :][:1]}
        taken = union(at.commits for at in steps if at.proof or at.origin.culprit)
        quiet = [
            run.commits
            for run in books.runs
            if not run.commits & taken and self._is_answered(run.span) and not run.result.note
        ]
        for low, high in spans(self._watched & ~taken):
            edges = sorted({low, high, *(at for at in cuts if low < at < high)})
            for span in map(Span, edges, edges[1:]):
                why = Why.ANCHOR if span.high == max(cuts) and self._scope.newest else Why.GAP
                for need in self._pair(why, span):
                    own = bits(self._line.span(need.good, need.bad) or span)
                    if not any(holds(each, own) for each in quiet):
                        yield need

    def _jumps(self) -> Iterator[Need]:
        """A brief dip is an outlier to the detector, and nothing to a run that spans it."""
        books = self._books
        values, points = (
            books.series.values[-_RECENT_POINTS:].tolist(),
            books.points[-_RECENT_POINTS:],
        )
        moves = list(map(books.scale.change, values, values[1:]))
        least = max(_JUMP * median(map(abs, moves or [0.0])), 2 * books.fit.threshold)
        free = self._watched & ~union(step.commits for step in books.fit.steps)
        # A night's runs end at its newest commit, and the next night may have another host.
        ends = {run.span.high for run in books.runs if run.evidence.source == "anchor"}
        for span, move in zip(map(Span, points, points[1:]), moves, strict=True):
            is_worse = books.series.declaration.kind(rose=move > 0) == "regression"
            if (
                ends
                and is_worse
                and abs(move) > least
                and span.low not in ends
                and holds(free, bits(span))
            ):
                yield from self._pair(Why.HUNCH, span)

    def _pair(self, why: Why, span: Span, entry: Entry | None = None) -> Iterator[Need]:
        alert, size = (entry.alert.id, entry.finding.size) if entry else (None, 0.0)
        for good, bad in self._line.pieces(span):
            if (own := self._line.span(good, bad)) and not self._is_answered(own):
                yield Need(why, good, bad, self._books.series.key, alert, size)

    def _is_answered(self, span: Span) -> bool:
        """`perfkit bisect` may have used any threshold, so its `same` answers nothing."""
        runs = [at for at in self._runs.get(span, ()) if self._counts(at)]
        results = [
            at.result for at in runs if at.evidence.source != "command" or at.result.has_moved
        ]
        failed = sum(bool(each.note) for each in results)
        return failed >= _MOST_ATTEMPTS or any(
            (each.pairs and _is_final(each)) or each.verdict != "inconclusive" for each in results
        )

    def _counts(self, run: Run) -> bool:
        """What settled nothing is done again for a person who asks."""
        is_settled = run.result.verdict != "inconclusive" and not run.evidence.bisection
        return is_settled or (run.evidence.at or 0) >= self._scope.asked_at


def _is_final(result: Comparison) -> bool:
    return result.verdict != "inconclusive" or bool(result.note) or result.pairs >= MOST_PAIRS
