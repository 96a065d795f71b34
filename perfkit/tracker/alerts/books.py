"""The books of one series: its changes, as pairs and recorded values show them, and their cost.

Pairs outrank recorded values, which may have come from hosts of any speed. A change in the
history is therefore only a suspicion: a paired step nearby takes its place, or the pairs rule it
out, or it stays on the books as it is.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np
from packaging.utils import canonicalize_name

from perfkit.tracker.alerts.accounts import Affinity, Debt, Move, account, account_departures
from perfkit.tracker.alerts.fit import Fit, Observation, Step, bits, fit, holds, hull, union
from perfkit.tracker.alerts.runs import ROUNDING, Run, Scale, observed, observed_failures, placed
from perfkit.tracker.detection.findings import Change, Findings
from perfkit.tracker.history.line import Line, Span
from perfkit.tracker.history.series import Event, Series
from perfkit.tracker.history.timeline import Timeline
from perfkit.tracker.storage.records import Comparison, PackageChange
from perfkit.tracker.storage.tables import Evidence, Kind, Shape

# In a noisy history a step may seem to lie this many points from where it does.
LOCATION_SLACK = 3


@dataclass(eq=False)
class Finding:
    """One change of a series."""

    span: Span
    shape: Shape
    before: float
    size: float
    error: float
    kind: Kind = "regression"
    step: Step | None = None
    """The fit's step, if paired runs show it."""
    seen: Change | None = None
    """The detector's change, if recorded values show it."""
    events: list[Event] = field(default_factory=list)
    packages: list[PackageChange] = field(default_factory=list)
    upgrades: list[Evidence] = field(default_factory=list)
    """The runs of the old packages against the new."""
    is_cleared: bool = False
    """Whether paired runs rule it out, or find it under the threshold."""
    debt: Debt | None = None
    payments: "list[Finding]" = field(default_factory=list)

    @property
    def culprit(self) -> str | None:
        return self.step.origin.culprit if self.step else None

    @property
    def upgrade(self) -> tuple[Evidence, Comparison] | None:
        """The newest of `upgrades` that has a verdict."""
        runs = ((each, each.step) for each in reversed(self.upgrades) if each.step)
        return next((run for run in runs if run[1].verdict != "inconclusive"), None)

    @property
    def is_proven(self) -> bool:
        if self.step:
            return self.step.proof is not None
        return bool(self.upgrade and self.upgrade[1].verdict == self.kind)

    @property
    def is_certain(self) -> bool:
        return bool(self.seen and self.seen.certain and not self.events)

    @property
    def is_masked(self) -> bool:
        """Whether something other than the code or its packages may have caused it."""
        return bool(self.events) and not (self.packages or self.step)


class Books:
    def __init__(
        self, timeline: Timeline, series: Series, detected: Findings, evidence: list[Evidence]
    ) -> None:
        self.series, self._timeline, self._detected = series, timeline, detected
        self.line = _line(timeline, series, evidence)
        self.runs = list(placed(evidence, self.line))
        self.scale = Scale.of(series, self.runs)
        self.is_anchored = any(each.source == "anchor" for each in evidence)
        changes = [each for each in detected.changes if each.shape != "failure"]
        failures = [each for each in detected.changes if each.shape == "failure"]
        self._run_of: dict[tuple[bool, int], Run] = {}
        self.changes: dict[Move, Finding] = {}
        """The findings that are on the books."""
        self.fit = self._fit_changes(changes)
        failing = {self.rank(each.bad) for each in failures}
        self.failures = self._fit(observed_failures(self.runs, failing), ROUNDING, is_failure=True)
        changes += () if self.is_anchored else self._returns()
        self.suspected = {Span(self.rank(each.good), self.rank(each.bad)) for each in changes}
        self.findings = self._join(self.fit, changes)
        self._add_upgrades(evidence)
        self._clear_suspicions()
        self._settle()
        for each in self._join(self.failures, failures):
            each.is_cleared = not each.size if each.step else self.rules_out(each)
            self.findings.append(each)

    def rank(self, position: int) -> int:
        """A commit at which nothing could be measured may lie on another line."""
        return self.line.rank.get(self._timeline.commits[position].hash, len(self.line.order) - 1)

    @cached_property
    def points(self) -> list[int]:
        """The rank of each of the series' values."""
        return [self.rank(position) for position in self.series.positions.tolist()]

    def run_of(self, finding: Finding, observation: Observation) -> Run | None:
        return self._run_of.get((finding.shape == "failure", observation.commits))

    def fit_of(self, finding: Finding) -> Fit:
        return self.failures if finding.shape == "failure" else self.fit

    def points_between(self, first: Span, second: Span) -> int:
        """How many values lie from the end of one span to the start of the other; 0 on overlap."""
        early, late = sorted((first, second))
        if late.low < early.high:
            return 0
        return max(1, bisect_right(self.points, late.low) - bisect_left(self.points, early.high))

    def rules_out(self, suspicion: Finding, offsets: int = 0) -> bool:
        """Whether paired runs clear all that changed with it: the commits and any packages."""
        if not (self.runs or suspicion.upgrades) or suspicion.is_proven:
            return False
        commits = bits(suspicion.span)
        own = [run for run in self.runs if run.commits == commits]
        # Version 1 ran both commits in one environment, and its dismissals stand.
        has_packages = any(at.result.packages or at.evidence.source == "migration" for at in own)
        if suspicion.packages and not (suspicion.upgrade or has_packages):
            return False
        # What a run between its own commits found is in the fit already.
        is_judged = any(at.result.has_moved or at.result.near_threshold for at in own[-1:])
        return is_judged or self.fit_of(suspicion).rules_out(commits, suspicion.size, offsets)

    def _fit(self, seen: dict[Observation, Run], threshold: float, *, is_failure: bool) -> Fit:
        self._run_of |= {(is_failure, each.commits): run for each, run in seen.items()}
        return fit(seen, threshold)

    def _fit_changes(self, changes: list[Change]) -> Fit:
        """An exact value is as good as a pair. It joins the fit where runs may speak of it too."""
        if not self.runs:
            return Fit([], [], ROUNDING)
        series = self.series
        typical = float(np.median(np.abs(series.values))) if len(series.values) else 1.0
        threshold = ROUNDING if series.declaration.exact else self.scale.threshold(typical)
        seen = observed(self.runs, self.scale, threshold)
        self._run_of |= {(False, each.commits): run for each, run in seen.items()}
        paired = union(each.commits for each in seen)
        exact = [
            Observation(commits, each.size, ROUNDING, has_moved=True)
            for each in map(self._suspicion, changes if series.declaration.exact else ())
            if each.is_certain and (commits := bits(each.span)) & paired
            if (False, commits) not in self._run_of
        ]
        return fit([*seen, *exact], threshold)

    def _suspicion(self, change: Change) -> Finding:
        events = [each for each in self.series.events if change.good < each.position <= change.bad]
        if change.shape == "creep" and not change.certain:
            events = []  # Creep is made of the moves between events, so they do not explain it.
        is_upgrade = all(each.packages for each in events)
        packages = [package for each in events for package in each.packages] if is_upgrade else []
        size = 1.0 if change.after is None else self.scale.change(change.before, change.after)
        error = ROUNDING if self.series.declaration.exact else self.scale.threshold(change.before)
        if change.interval:
            error = self.scale.change(*change.interval) / 2
        span = Span(self.rank(change.good), self.rank(change.bad))
        found = Finding(
            span, change.shape, change.before, size, error, self._kind(size, change.shape)
        )
        found.seen, found.events, found.packages = change, events, packages
        return found

    def _paired(self, step: Step, *, is_failure: bool) -> Finding:
        span = hull(step.commits)
        shape: Shape = "failure" if is_failure else "creep" if step.is_gradual else "step"
        kind, before = self._kind(step.size, shape), self._level_between_points(span.low)
        is_small = not step.proof and abs(step.size) <= self.scale.threshold(before)
        return Finding(span, shape, before, step.size, step.error, kind, step, is_cleared=is_small)

    def _kind(self, size: float, shape: Shape) -> Kind:
        return "regression" if shape == "failure" else self.series.declaration.kind(rose=size > 0)

    def _level(self, rank: int) -> float:
        """The level of the recorded values at a commit."""
        levels = self._detected.levels
        index = bisect_right(levels, rank, key=lambda level: self.rank(level.start))
        return levels[max(index - 1, 0)].level if levels else 1.0

    def _level_between_points(self, rank: int) -> float:
        """The level at a commit, with the paired steps since the last recorded value."""
        recorded = max(self.points[: bisect_right(self.points, rank)], default=-1)
        since = bits(Span(recorded, rank))
        steps = (each.size for each in self.fit.steps if holds(since, each.commits))
        return self.scale.after(self._level(rank), sum(steps))

    def _join(self, fitted: Fit, changes: list[Change]) -> list[Finding]:
        """Give each paired step the history's nearest change, if that can be the same one."""
        paired = [self._paired(step, is_failure=fitted is self.failures) for step in fitted.steps]
        suspicions = list(map(self._suspicion, changes))
        slack = 0 if self.series.declaration.exact else LOCATION_SLACK
        matches = [
            (distance, abs(found.size - seen.size), found, seen)
            for found in paired
            for seen in suspicions
            if found.size * seen.size > 0 or found.span == seen.span
            if (distance := self.points_between(found.span, seen.span)) <= slack
        ]
        for *_, found, seen in sorted(matches, key=lambda match: match[:2]):
            assert found.step
            is_alike = 0.5 < found.size / seen.size < 2
            is_inside = holds(found.step.commits, bits(seen.span)) and found.size * seen.size > 0
            is_spent = not seen.packages and (is_inside or self.rules_out(seen))
            if seen in suspicions and not found.seen and found.size * seen.size > 0:
                if is_alike or is_spent:
                    found.seen, found.events, found.before = seen.seen, seen.events, seen.before
                    suspicions.remove(seen)
            elif seen in suspicions and is_inside and is_spent:
                suspicions.remove(seen)  # The paired step holds several. A search will part them.
        return [*paired, *suspicions]

    def _returns(self) -> Iterator[Change]:
        """The detector takes a brief step for an outlier, and so it misses the way back too."""
        values, positions = self.series.values, self.series.positions.tolist()
        for step in self.fit.steps:
            first = bisect_left(self.points, hull(step.commits).high)
            at = positions[first] if first < len(positions) else -1
            for level in (each for each in self._detected.levels if each.start < at < each.end):
                moved = self.scale.after(level.level, step.size)
                is_back = np.abs(values[first:] - level.level) < np.abs(values[first:] - moved)
                back = first + int(is_back.argmax())
                if back > first and abs(moved - level.level) > level.high - level.low:
                    yield Change(positions[back - 1], positions[back], "step", moved, level.level)

    def _add_upgrades(self, evidence: list[Evidence]) -> None:
        """A run of old packages against new belongs to the change that came with them."""
        judged = {
            package
            for each in evidence
            if each.is_environment and each.source != "command"
            for package in each.packages
        }
        for found in self.findings:
            # A commit that was measured late may skip upgrades, which were judged one by one.
            if found.packages and all(_is_sum_of(each, judged) for each in found.packages):
                found.packages = []
        at, superseded = 0, set[Finding]()
        for each in evidence:
            # An upgrade outlives a rebase of the commit at which it was measured.
            at = self.line.rank.get(each.bad, at)
            if not (each.is_environment and (run := each.step)):
                continue
            # `bisect --package` may try releases that the project does not use.
            is_trial, changed = each.source == "command", releases(each.packages)
            own = [
                found
                for found in sorted(self.findings, key=lambda found: abs(found.span.low - at))
                if changed & releases(found.packages)
                and (is_trial or found.seen or found not in superseded)
                if not is_trial or set(each.packages) & set(found.packages)
            ]
            if run.has_moved and not is_trial:
                # The host may have turned the recorded change round. That one is then cleared.
                for found in (at for at in own if at.kind != run.verdict):
                    found.upgrades.append(each)
                own = [found for found in own if found.kind == run.verdict]
            if not own and not is_trial and (run.has_moved or each.is_unpaired_worsening):
                shape: Shape = "failure" if run.broke else "step"
                before = self._level(at)
                size = self.scale.change(run.before[0], run.after[0]) if run.after else 1.0
                own = [
                    Finding(Span(at, at), shape, before, size, abs(size), self._kind(size, shape))
                ]
                own[0].packages = each.packages
                self.findings += own
            left = {(package.name, package.before) for package in each.packages if not is_trial}
            superseded |= {
                found
                for found in self.findings
                if left & {(p.name, p.after) for p in found.packages}
            }
            for found in own[:1]:
                found.upgrades.append(each)
                if run.verdict == found.kind and (seen := self.scale.measured(run)):
                    found.size, found.error = seen
        # Values that were recorded out of order may show one upgrade several times, and undone.
        judged |= {PackageChange(name=at.name, before=at.after, after=at.before) for at in judged}
        for found in self.findings:
            if not found.upgrades and judged.issuperset(found.packages):
                found.packages = []

    def _clear_suspicions(self) -> None:
        """A run over a rise and a fall clears neither, until one of them is cleared otherwise."""
        left = [each for each in self.findings if not each.step] if self.runs else []
        left = left or [each for each in self.findings if each.upgrades]
        while cleared := [each for each in left if self.rules_out(each, _offsets(each.size, left))]:
            for each in cleared:
                each.is_cleared = True
                left.remove(each)

    def _settle(self) -> None:
        """Take the changes through the accounts."""
        better = self.series.declaration.better
        sign = -1 if better == "higher" else 1
        booked = self.changes
        paired = union(
            at.commits for at in self.fit.steps if at.size * sign > 0 and at.origin.culprit
        )
        for each in self.findings:
            if (
                each.shape != "failure"
                and not each.is_masked
                and (each.step or not each.is_cleared)
            ):
                # Nothing will make a recorded change more precise, so its noise is allowed for.
                noise = each.error if each.seen and not (each.step or each.is_proven) else 0
                least = max(self.scale.threshold(each.before), noise)
                least = least if each.is_cleared else min(least, abs(each.size) / 2)
                # Where pairs are taken, a drop in the values may be a faster host until they agree.
                is_watched = self.is_anchored or (paired and paired & bits(each.span))
                is_sure = bool(each.step or each.is_proven or each.is_certain or not is_watched)
                booked[
                    Move(self._likeliest(each), sign * each.size, each.error, least, is_sure)
                ] = each
        moves = sorted([*booked, *self._drift(sign)], key=lambda at: (at.span.high, at.span.low))

        def affinity(debt: Move, payment: Move) -> Affinity:
            return self._affinity(booked.get(debt), booked.get(payment))

        if better == "neither":
            debts = account_departures(moves)
        else:
            debts = account(moves, affinity, is_relative=not self.scale.unit)
        for debt in debts:
            move, before = debt.move, self._level(debt.move.span.low)
            if (found := booked.get(move)) is None:
                found = Finding(move.span, "creep", before, sign * move.size, move.error)
                self.findings.append(found)
            found.debt = debt
            for move in debt.payments:
                drift = Finding(move.span, "creep", found.before, sign * move.size, move.error)
                found.payments.append(booked.get(move, drift))
                found.payments[-1].kind = "improvement"

    def _likeliest(self, found: Finding) -> Span:
        """Within a range that pairs have not narrowed, a change lies where the history saw it."""
        seen = Span(self.rank(found.seen.good), self.rank(found.seen.bad)) if found.seen else None
        is_inside = seen and found.span.low <= seen.low and seen.high <= found.span.high
        return seen if seen and is_inside and not found.culprit else found.span

    def _drift(self, sign: int) -> Iterator[Move]:
        """The small changes between the steps: by pairs if there are any, else by the levels."""
        if self.series.declaration.exact:
            return
        for run in self.fit.drift():
            least = max(self.fit.threshold, abs(run.change))
            error = min(run.error, self.scale.noise(self._run_of[False, run.commits].result))
            # Only what a run's own interval shows may pay a debt.
            error = max(error, min(-sign * run.change, run.error))
            yield Move(hull(run.commits), sign * run.change, error, least)
        changes = self._detected.changes
        steps = {each.bad for each in changes} | {each.position for each in self.series.events}
        creep = [each for each in changes if each.shape == "creep"]
        for old, new in pairwise(self._detected.levels if changes and not self.runs else ()):
            is_creep = any(each.good < new.start <= each.bad for each in creep)
            if new.start not in steps and not is_creep and old.end >= self.series.watched_from:
                size = sign * self.scale.change(old.level, new.level)
                # The machine drifts too. That may end an alert, but should hardly raise one.
                least = max(self.scale.threshold(old.level), 2 * size)
                yield Move(
                    Span(self.rank(old.end), self.rank(new.start)), size, max(2 * size, 0), least
                )

    def commit_of(self, finding: Finding) -> str | None:
        """The one commit that made a change, if that is known."""
        bad = self.line.order[finding.span.high]
        is_alone = (finding.step or finding.is_certain) and self.line.own(bad) == finding.span
        return finding.culprit or (bad if is_alone else None)

    def _affinity(self, debt: Finding | None, payment: Finding | None) -> Affinity:
        if payment is None:
            return Affinity.UNRELATED
        if not (debt and self._timeline.graph and (commit := self.commit_of(debt))):
            is_apart = debt is None or (debt.packages and not payment.packages)
            return Affinity.UNRELATED if is_apart else Affinity.UNKNOWN
        ties = (
            Affinity.REVERTS if reverts else Affinity.TOUCHES
            for later, reverts in self._timeline.later_edits(commit).items()
            if payment.span.low < self.line.rank.get(later, -1) <= payment.span.high
        )
        return max(ties, default=Affinity.UNRELATED)


def releases(packages: Iterable[PackageChange]) -> set[tuple[str, str]]:
    """Each package's normalised name, with the version that it changed to."""
    return {(canonicalize_name(each.name), each.after or "") for each in packages}


def _is_sum_of(whole: PackageChange, parts: set[PackageChange]) -> bool:
    own = [each for each in parts if each.name == whole.name]
    is_spanned = whole.before in {at.before for at in own} and whole.after in {
        at.after for at in own
    }
    return is_spanned and whole not in own


def _offsets(size: float, suspicions: list[Finding]) -> int:
    return union(bits(at.span) for at in suspicions if at.size * size < 0 and not at.events)


def _line(timeline: Timeline, series: Series, evidence: list[Evidence]) -> Line:
    """Without a repository, a culprit that was not measured lies just before its range's end."""
    line = Line.of(series.line) if series.line else timeline.line(series.branch)
    unknown = {
        each.culprit: line.rank[each.bad] - 0.5
        for each in evidence
        if each.culprit and each.culprit not in line.rank and each.bad in line.rank
    }
    if timeline.graph or not unknown:
        return line
    places: dict[str, float] = {**line.rank, **unknown}
    return Line.of(sorted(places, key=places.__getitem__))
