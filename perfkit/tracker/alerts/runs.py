"""Puts a series' paired runs on its line of commits, and on one scale with its values."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from perfkit.tracker.alerts.fit import Observation, bits
from perfkit.tracker.history.line import Line, Span
from perfkit.tracker.history.series import Series
from perfkit.tracker.settings import PAIRED_THRESHOLD, Declaration
from perfkit.tracker.storage.records import Comparison
from perfkit.tracker.storage.tables import Evidence

ROUNDING = 1e-12


class Run(NamedTuple):
    """One comparison of the log. A bisection has two: its ends, and the check of its step."""

    evidence: Evidence
    result: Comparison
    span: Span
    commits: int
    culprit: str | None = None


@dataclass(frozen=True)
class Scale:
    """Changes are log ratios. Where values reach zero, they are differences in a `unit`."""

    declaration: Declaration
    unit: float | None

    @staticmethod
    def of(series: Series, runs: list[Run]) -> "Scale":
        paired = (min(run.result.before + run.result.after, default=1) for run in runs)
        is_relative = series.values.min(initial=1) > 0 and min(paired, default=1) > 0
        unit = None if is_relative else float(np.abs(series.values).max(initial=0)) or 1.0
        return Scale(series.declaration, unit)

    def change(self, before: float, after: float) -> float:
        if self.unit:
            return after / self.unit - before / self.unit
        return math.log(max(after, math.ulp(0))) - math.log(before)

    def after(self, before: float, change: float) -> float:
        return before + change * self.unit if self.unit else before * math.exp(min(change, 700))

    def threshold(self, level: float) -> float:
        declared = self.declaration
        share = declared.tolerance if declared.exact else declared.threshold or PAIRED_THRESHOLD
        allowed = max(share * abs(level), declared.absolute_tolerance)
        return max(self.change(level, level + allowed), ROUNDING)

    def measured(self, result: Comparison) -> tuple[float, float] | None:
        """A run's change and its error; None if its pairs are too few to bound it, or in doubt."""
        is_open = result.verdict == "inconclusive"
        if result.ratio is None:
            has_values = result.before and result.after and not is_open
            return (
                (self.change(fmean(result.before), fmean(result.after)), 0) if has_values else None
            )
        if is_open and (result.note or not result.interval):
            return None
        base = fmean(result.before or [self.unit]) if self.unit else 1.0
        change, *ends = (
            self.change(base, base * at) for at in (result.ratio, *(result.interval or ()))
        )
        # A verdict rests on the near end. Outliers may have stretched the far one.
        ends = sorted(ends, key=abs)[:1] if result.has_moved else ends
        return change, max([ROUNDING, *(abs(end - change) for end in ends)])

    def noise(self, result: Comparison) -> float:
        """Three standard errors of a run's change.

        The interval of a few pairs is far wider, as it must be to judge them alone. A sum of many
        runs needs no such caution.
        """
        changes = list(map(self.change, result.before, result.after))
        return (
            3 * float(np.std(changes, ddof=1)) / math.sqrt(len(changes))
            if len(changes) > 2
            else math.inf
        )


def placed(evidence: Iterable[Evidence], line: Line) -> Iterator[Run]:
    """The runs between commits that the line still holds, oldest first."""
    for each in evidence:
        if each.ends and (span := line.span(each.good, each.bad)):
            yield Run(each, each.ends, span, bits(span))
        if each.bisection and (check := each.bisection.check) and not each.is_environment:
            named = [each.culprit] if each.culprit else each.bisection.candidates
            if named and all(at in line.rank for at in named):
                span = Span(line.own(named[0]).low, line.rank[named[-1]])
                yield Run(each, check, span, bits(span), each.culprit)


def observed(runs: list[Run], scale: Scale, threshold: float) -> dict[Observation, Run]:
    """One observation for each span: the most precise run, unless a newer one contradicts it.

    Runs are not pooled, since a later one may go on from the pairs of an earlier.
    """
    culprits = {run.span: run.culprit for run in runs if run.culprit}
    best: dict[Span, tuple[float, float, Run]] = {}
    for run in runs:
        if seen := scale.measured(run.result):
            change, error = seen
            # Among many benchmarks some intervals miss zero by chance, which a verdict allows for.
            is_shown = run.result.has_moved or run.result.near_threshold or run.culprit
            if abs(change) > threshold and not (is_shown or scale.declaration.exact):
                error = max(error, abs(change))
            old = best.get(run.span)
            is_firm = run.result.verdict != "inconclusive"
            if not old or error <= old[1] or (is_firm and abs(change - old[0]) > error + old[1]):
                best[run.span] = change, error, run
    return {
        Observation(run.commits, change, error, run.result.has_moved, culprits.get(span)): run
        for span, (change, error, run) in best.items()
    }


def observed_failures(runs: list[Run], failing: set[int]) -> dict[Observation, Run]:
    """A failure is a step from 0 to 1. `failing` has the ranks at which the history shows one."""
    broken = [run for run in runs if run.result.broke]
    failing = failing | {run.span.high for run in broken}
    culprits = {run.span: run.culprit for run in broken if run.culprit}
    newest = {
        run.span: run
        for run in runs
        if run.result.broke
        or (run.result.pairs and not run.result.note and run.span.high in failing)
    }
    return {
        Observation(run.commits, run.result.broke, 0, run.result.broke, culprits.get(span)): run
        for span, run in newest.items()
    }
