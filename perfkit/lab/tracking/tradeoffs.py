"""Each model's variants side by side: what each rule costs in time, and what it buys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from perfkit.cpu import Cpu, cpu_of_kind
from perfkit.lab.tracking.variants import VariantRow, variant_rows
from perfkit.tracker.alerts.review import Review
from perfkit.tracker.storage.records import Interval, SeriesKey
from perfkit.tracker.storage.tables import CommitRun, GroupTiming

_MOST_COMMITS = 20
# A median of fewer has no 95% interval.
_FEWEST_SAMPLES = 6
# Where two programs lie in memory can alone make this much of a difference.
_LAYOUT_NOISE = 0.02
_Times = tuple[list[float], list[float]]


@dataclass(frozen=True)
class TimeRatio:
    ratio: float
    interval: Interval | None
    """None from too few samples."""
    samples: int
    is_alternated: bool
    """Whether the samples are rounds of alternation. Otherwise each is a commit's two times."""

    @property
    def is_clear(self) -> bool:
        low, high = self.interval or (1, 1)
        return low > 1 + _LAYOUT_NOISE or high < 1 - _LAYOUT_NOISE

    @property
    def verdict(self) -> str:
        if self.interval is None:
            return "too few runs to tell"
        if not self.is_clear:
            return "within the noise"
        return "slower" if self.ratio > 1 else "faster"


@dataclass(frozen=True)
class RuleComparison:
    rule: str
    on: VariantRow
    off: VariantRow
    time: TimeRatio | None
    """Without the rule ÷ with it, as in `perfkit ablate`."""


@dataclass(frozen=True)
class Tradeoff:
    """This compares the variants of one model on one engine and machine.

    Every row's time is the first row's median times their paired ratio, so that times and
    ratios cannot contradict each other.
    """

    model: str
    engine: str
    machine: str
    environment: str
    cpu: Cpu | None
    rows: list[VariantRow]
    against_first: dict[str, TimeRatio | None]
    rules: list[RuleComparison]
    fastest: str | None
    """The variant that clearly beats every other, if one does."""

    @property
    def points(self) -> list[tuple[str, float, float]]:
        """List each variant's name, error and time."""
        return [
            (row.variant, row.error, row.time)
            for row in self.rows
            if row.error is not None and row.time is not None
        ]


def tradeoffs(
    review: Review, runs: Sequence[CommitRun], timings: Sequence[GroupTiming]
) -> list[Tradeoff]:
    """The models with the most variants come first, since they have the most to show."""
    cpu_kinds = {run.machine: run.fingerprint.cpu for run in runs if run.fingerprint}
    times = _PairedTimes(review, {each.series: each for each in timings})
    found = []
    # A reviewed series lacks the points that someone excluded.
    for (machine, environment, model, engine), group in groupby(
        variant_rows(each.series for each in review.series.values()),
        lambda row: (row.machine, row.environment, row.model, row.engine),
    ):
        rows = times.on_one_basis(list(group))
        against_first = {row.variant: times.ratio(row, rows[0]) for row in rows[1:]}
        rules = [
            RuleComparison(row.variant.removeprefix("bf16-no-"), on, row, times.ratio(row, on))
            for on in rows
            for row in rows
            if on.variant == "bf16" and row.variant.startswith("bf16-no-")
        ]
        cpu = cpu_of_kind(machine) or cpu_of_kind(cpu_kinds.get(machine, ""))
        found.append(
            Tradeoff(
                model,
                engine,
                machine,
                environment,
                cpu,
                rows,
                against_first,
                rules,
                times.fastest(rows),
            )
        )
    return sorted(found, key=lambda each: -len(each.rows))


@dataclass(frozen=True)
class _PairedTimes:
    """Only times since the last step in any figure count, since a step shows a new program."""

    review: Review
    timings: Mapping[SeriesKey, GroupTiming]

    def on_one_basis(self, rows: list[VariantRow]) -> list[VariantRow]:
        base = next((row for row in rows if row.time), None)
        if base is None:
            return rows
        own = (self._alternated(base, base) or self._by_commit(base, base))[0]
        typical = float(np.median(own or [base.time or 0]))
        ratios = (self.ratio(row, base) for row in rows)
        return [
            replace(row, time=typical * ratio.ratio) if ratio else row
            for row, ratio in zip(rows, ratios, strict=True)
        ]

    def fastest(self, rows: list[VariantRow]) -> str | None:
        best, *others = (
            sorted((row for row in rows if row.time), key=lambda row: row.time or 0) or rows
        )
        ratios = [self.ratio(row, best) for row in others]
        is_clear = ratios and all(each and each.verdict == "slower" for each in ratios)
        return best.variant if is_clear else None

    def ratio(self, row: VariantRow, base: VariantRow) -> TimeRatio | None:
        # scipy is slow to import, and only a report with variants needs it.
        from perfkit.stats.paired import ratio_estimate

        if not (row.time and base.time):
            return None
        alternated = self._alternated(row, base)
        times, base_times = alternated or self._by_commit(row, base)
        if not times:
            return None
        estimate = ratio_estimate(base_times, times)
        interval = estimate.interval if len(times) >= _FEWEST_SAMPLES else None
        return TimeRatio(estimate.ratio, interval, len(times), alternated is not None)

    def _alternated(self, row: VariantRow, base: VariantRow) -> _Times | None:
        ours, theirs = (self.timings.get(each.series["time"].key) for each in (row, base))
        if not (ours and theirs and ours.at == theirs.at):
            return None
        position = self.review.history.position_of.get(ours.commit, -1)
        return (ours.seconds, theirs.seconds) if position >= self._last_step(row, base) else None

    def _by_commit(self, row: VariantRow, base: VariantRow) -> _Times:
        ours, theirs = row.series["time"], base.series["time"]
        shared, in_ours, in_theirs = np.intersect1d(
            ours.positions, theirs.positions, return_indices=True
        )
        times, base_times = ours.values[in_ours], theirs.values[in_theirs]
        usable = (shared >= self._last_step(row, base)) & (times > 0) & (base_times > 0)
        return times[usable][-_MOST_COMMITS:].tolist(), base_times[usable][-_MOST_COMMITS:].tolist()

    def _last_step(self, *rows: VariantRow) -> int:
        figures = (self.review.series[each.key] for row in rows for each in row.series.values())
        return max((each.levels[-1].start for each in figures if each.levels), default=0)
