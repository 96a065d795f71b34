"""The pairs of one benchmark between two revisions, and the verdict that they allow."""

import math
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from perfkit.stats.sequential import effect_interval, mean_interval
from perfkit.tracker.builds.revision import Revision, Unmeasurable
from perfkit.tracker.measuring.suite import Benchmark
from perfkit.tracker.measuring.tasks import (
    Exposure,
    MeasurePair,
    Metric,
    Pair,
    Task,
    TraceBenchmark,
)
from perfkit.tracker.settings import PAIRED_THRESHOLD
from perfkit.tracker.storage.records import Basis, Comparison, Interval, Verdict

ALPHA = 0.05
_FAILURES_TO_BELIEVE = 3
# Counts repeat almost exactly, unless the benchmark is random. This many must agree on a change.
_AGREEING_COUNTS = 3


@dataclass
class Trial:
    before: Revision
    after: Revision
    benchmark: Benchmark
    threshold: float = PAIRED_THRESHOLD
    metric: Metric = "time"
    alpha: float = ALPHA
    claims: int = 1
    """How many trials could each claim a change. That all are the same needs no such allowance."""
    margin: float = 1.0
    """The share of the threshold that the whole interval must clear; the estimate clears it all."""
    patience: float = math.inf
    """After this many pairs, it is enough to know that the benchmark is no worse."""
    exposure: Exposure | None = "loads"
    """None until a trace has shown whether the benchmark can have changed."""
    pairs: list[Pair] = field(default_factory=list)
    seconds: float = 0.0
    """How much of a budget it has used."""
    failure: Unmeasurable | None = None
    _failures_in_a_row: int = 0
    _intervals: dict[tuple[int, float], Interval] = field(default_factory=dict)

    def between(self, before: Revision, after: Revision, **settings: Any) -> "Trial":
        """Start a trial of the same benchmark between other revisions."""
        return Trial(before, after, self.benchmark, self.threshold, self.metric, **settings)

    @property
    def task(self) -> Task[Any]:
        """What is to be measured next."""
        before, after, name = self.before, self.after, self.benchmark.name
        if self.exposure is None:
            return TraceBenchmark(before=before, after=after, benchmark=name)
        return MeasurePair(before=before, after=after, benchmark=name, metric=self.metric)

    def add(self, outcome: Future[Any]) -> None:
        """Take in the outcome of `task`. A crash counts only if it keeps happening."""
        try:
            result = outcome.result()
        except Unmeasurable as error:
            self._failures_in_a_row += 1
            if self._failures_in_a_row >= _FAILURES_TO_BELIEVE or not error.may_be_chance:
                self.failure = error
            return
        self._failures_in_a_row = 0
        if self.exposure is None:
            self.exposure = result
        else:
            self.pairs.append(result)

    @property
    def is_settled(self) -> bool:
        return self.failure is not None or self.verdict != "inconclusive"

    @property
    def has_moved(self) -> bool:
        return self.verdict in ("regression", "improvement")

    @property
    def looks_worse(self) -> bool:
        """Whether the estimate so far, however unsure, is a regression."""
        return bool(self.pairs) and self._worsening((self.change, self.change)) > self._band

    @property
    def broke(self) -> bool:
        """Whether the benchmark fails after, and works before."""
        failure = self.failure
        is_fault = failure is not None and failure.stage in ("build", "run")
        return bool(is_fault and failure and failure.revision != self.before and not self.pairs)

    @property
    def is_counted(self) -> bool:
        return self.metric == "instructions" and self.benchmark.is_timed

    @property
    def is_relative(self) -> bool:
        """Whether changes are log ratios. Values that reach zero have only differences."""
        return all(value > 0 for pair in self.pairs for value in pair)

    @property
    def changes(self) -> list[float]:
        relative = self.is_relative
        return [change_of(pair, relative=relative) for pair in self.pairs]

    @property
    def change(self) -> float:
        return float(np.mean(self.changes))

    @property
    def bounds(self) -> Interval:
        """The range of `change`."""
        return self._interval(self.alpha)

    @property
    def worst_ratio(self) -> float | None:
        """The most by which the benchmark can be worse, as a factor; None if that is unknown."""
        if self.exposure == "none" or (self.verdict == "same" and self.benchmark.declaration.exact):
            return 1.0
        if self.failure or not self.pairs:
            return None
        worst = self._as_ratio(self._worsening(self.bounds))
        return None if worst is None else max(worst, 1.0)

    @property
    def verdict(self) -> Verdict:
        declaration = self.benchmark.declaration
        if self.exposure == "none":
            return "same"
        if self.failure or not self.pairs:
            return "regression" if self.broke else "inconclusive"
        if declaration.exact:
            moved = declaration.moved(*self.pairs[0])
            return declaration.kind(rose=self.change > 0) if moved else "same"
        change, band = self.change, self._band
        low, high = self._interval(self.alpha / self.claims)
        if abs(change) > band and (low > self.margin * band or high < -self.margin * band):
            return declaration.kind(rose=low > 0)
        low, high = self.bounds
        if -band <= low and high <= band:
            return "same"
        if len(self.pairs) >= self.patience and self._worsening((low, high)) <= band:
            return "improvement" if abs(change) > band and low * high > 0 else "same"
        return "inconclusive"

    def comparison(self) -> Comparison:
        ratio = low = high = 1.0 if self.exposure == "none" else None
        if self.pairs and not self.failure:
            ratio, low, high = map(self._as_ratio, (self.change, *self.bounds))
        basis: Basis = "counted" if self.is_counted else "timed"
        return Comparison(
            benchmark=self.benchmark.name,
            verdict=self.verdict,
            ratio=ratio,
            interval=None if low is None or high is None else (min(low, high), max(low, high)),
            pairs=len(self.pairs),
            unit="instructions" if self.is_counted else self.benchmark.unit,
            before=[pair.before for pair in self.pairs],
            after=[pair.after for pair in self.pairs],
            note=self.failure.where_and_why if self.failure else None,
            basis="unchanged" if self.exposure == "none" else basis,
        )

    def _interval(self, alpha: float) -> Interval:
        if (key := (len(self.pairs), alpha)) not in self._intervals:
            changes = self.changes
            is_exact = self.benchmark.declaration.exact or (self.is_counted and self._counts_agree)
            if changes and is_exact:
                self._intervals[key] = min(changes), max(changes)
            elif changes and abs(self.change) > self._band:
                # One unlucky process must not hide a change. It does stand in the way of `same`.
                self._intervals[key] = effect_interval(changes, alpha)
            else:
                self._intervals[key] = mean_interval(changes, alpha)
        return self._intervals[key]

    @property
    def _counts_agree(self) -> bool:
        changes = self.changes
        if len(changes) < _AGREEING_COUNTS:
            return all(abs(each) < self._band / 3 for each in changes)
        return max(changes) - min(changes) < max(self._band, abs(self.change)) / 2

    def _worsening(self, bounds: Interval) -> float:
        low, high = bounds
        better = self.benchmark.declaration.better
        return {"lower": high, "higher": -low, "neither": max(high, -low)}[better]

    @property
    def _band(self) -> float:
        return math.log1p(self.threshold) if self.is_relative else self.threshold * abs(self._base)

    @property
    def _base(self) -> float:
        return float(np.mean([pair.before for pair in self.pairs]))

    def _as_ratio(self, change: float) -> float | None:
        if self.is_relative and len(self.pairs) == 1 and change == self.change:
            return self.pairs[0].after / self.pairs[0].before  # A logarithm would round it.
        if self.is_relative:
            return math.exp(change) if abs(change) < 700 else None
        if self._base == 0:
            return 1.0 if change == 0 else None
        return 1 + change / self._base if math.isfinite(change) else None


def change_of(pair: Pair, *, relative: bool) -> float:
    if not relative:
        return pair.after - pair.before
    tiny = math.ulp(0.0)
    return math.log(max(pair.after, tiny)) - math.log(max(pair.before, tiny))


def start_trials(
    before: Revision,
    after: Revision,
    benchmarks: list[Benchmark],
    threshold: float | None = None,
    **settings: Any,
) -> list[Trial]:
    """Start trials that together claim a false change under 5% of the time.

    A benchmark's declared threshold wins over `threshold`.
    """
    claims = max(sum(not benchmark.declaration.exact for benchmark in benchmarks), 1)
    usual = threshold or PAIRED_THRESHOLD
    return [
        Trial(before, after, each, each.declaration.threshold or usual, claims=claims, **settings)
        for each in benchmarks
    ]
