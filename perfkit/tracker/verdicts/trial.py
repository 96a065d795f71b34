"""The evidence on one benchmark between two commits, and what it allows us to say."""

import math
from dataclasses import dataclass, field

import numpy as np

from perfkit.stats.sequential import mean_interval
from perfkit.tracker.measuring.alternation import Pair
from perfkit.tracker.measuring.pair_source import PairRequest, PairSource
from perfkit.tracker.measuring.side import Unmeasurable
from perfkit.tracker.measuring.suite import Benchmark
from perfkit.tracker.storage.records import Comparison, Interval, Verdict

DEFAULT_THRESHOLD = 0.03
ALPHA = 0.05


@dataclass
class Trial:
    before: str
    after: str
    benchmark: Benchmark
    threshold: float
    alpha: float = ALPHA
    margin: float = 1.0
    """The share of the threshold that the whole interval must clear; the estimate clears it all."""
    pairs: list[Pair] = field(default_factory=list)
    failure: Unmeasurable | None = None

    def measure(self, source: PairSource) -> None:
        """Add a pair. A crash counts only if it happens again at once."""
        for is_last_try in (False, True):
            try:
                self.pairs.append(source.pair(*self.request))
                return
            except Unmeasurable as error:
                if is_last_try or not error.may_be_chance:
                    self.failure = error
                    return

    @property
    def request(self) -> PairRequest:
        return PairRequest(self.before, self.after, self.benchmark.name)

    @property
    def is_settled(self) -> bool:
        return self.failure is not None or self.verdict != "inconclusive"

    @property
    def has_moved(self) -> bool:
        return self.verdict in ("regression", "improvement")

    @property
    def broke(self) -> bool:
        """The benchmark fails after, and did not fail before."""
        failure = self.failure
        return bool(failure and failure.stage != "skip" and failure.commit != self.before)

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
        if self.benchmark.declaration.exact and self.pairs:
            return self.change, self.change
        return mean_interval(self.changes, self.alpha)

    @property
    def verdict(self) -> Verdict:
        declaration = self.benchmark.declaration
        if self.failure or not self.pairs:
            return "regression" if self.broke else "inconclusive"
        if declaration.exact:
            moved = declaration.moved(*self.pairs[0])
            return declaration.kind(rose=self.change > 0) if moved else "same"
        low, high = self.bounds
        band = math.log1p(self.threshold) if self.is_relative else self.threshold * abs(self._base)
        if abs(self.change) > band and (low > self.margin * band or high < -self.margin * band):
            return declaration.kind(rose=low > 0)
        return "same" if -band <= low and high <= band else "inconclusive"

    def comparison(self) -> Comparison:
        ratio = low = high = None
        if self.pairs and not self.failure:
            ratio, low, high = map(self._as_ratio, (self.change, *self.bounds))
        return Comparison(
            benchmark=self.benchmark.name,
            verdict=self.verdict,
            ratio=ratio,
            interval=None if low is None or high is None else (min(low, high), max(low, high)),
            pairs=len(self.pairs),
            unit=self.benchmark.unit,
            before=[pair.before for pair in self.pairs],
            after=[pair.after for pair in self.pairs],
            note=self.failure.where_and_why if self.failure else None,
        )

    @property
    def _base(self) -> float:
        return float(np.mean([pair.before for pair in self.pairs]))

    def _as_ratio(self, change: float) -> float | None:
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
    before: str,
    after: str,
    benchmarks: list[Benchmark],
    threshold: float | None = None,
    margin: float = 1.0,
) -> list[Trial]:
    """Trials whose intervals all hold together 95% of the time. A declared threshold wins."""
    noisy = sum(not benchmark.declaration.exact for benchmark in benchmarks)
    return [
        Trial(
            before,
            after,
            benchmark,
            benchmark.declaration.threshold or threshold or DEFAULT_THRESHOLD,
            ALPHA / max(noisy, 1),
            margin,
        )
        for benchmark in benchmarks
    ]
