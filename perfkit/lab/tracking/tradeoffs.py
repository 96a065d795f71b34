"""Each model's variants side by side: what each rule costs in time, and what it buys."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from perfkit.cpu import Cpu, cpu_of_kind
from perfkit.lab.tracking.variants import VariantRow, variant_rows
from perfkit.tracker.alerts.review import Review
from perfkit.tracker.storage.records import Interval
from perfkit.tracker.storage.tables import CommitRun

_MOST_COMMITS = 20
# A median of fewer has no 95% interval.
_FEWEST_COMMITS = 6


@dataclass(frozen=True)
class TimeRatio:
    ratio: float
    interval: Interval | None
    """None from too few commits."""
    commits: int

    @property
    def verdict(self) -> str:
        if self.interval is None:
            return "too few runs to tell"
        if self.interval[0] <= 1 <= self.interval[1]:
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
    """One model on one engine and machine.

    Every row's time is the first row's recent median times their paired ratio, so that times and
    ratios cannot contradict each other.
    """

    model: str
    engine: str
    machine: str
    environment: str
    cpu: Cpu | None
    rows: list[VariantRow]
    against_fp32: dict[str, TimeRatio | None]
    rules: list[RuleComparison]

    @property
    def points(self) -> list[tuple[str, float, float]]:
        """Each variant's name, error and time."""
        return [
            (row.variant, row.error, row.time)
            for row in self.rows
            if row.error is not None and row.time is not None
        ]

    @property
    def fastest(self) -> str | None:
        times = {row.variant: row.time for row in self.rows if row.time}
        return min(times, key=times.__getitem__) if len(times) > 1 else None


def tradeoffs(review: Review, runs: Sequence[CommitRun]) -> list[Tradeoff]:
    """The models with the most variants come first, since they have the most to show."""
    cpu_kinds = {run.machine: run.fingerprint.cpu for run in runs if run.fingerprint}
    found = []
    # A reviewed series lacks the points that someone excluded.
    for (machine, environment, model, engine), group in groupby(
        variant_rows(each.series for each in review.series.values()),
        lambda row: (row.machine, row.environment, row.model, row.engine),
    ):
        rows = {row.variant: row for row in _on_one_basis(review, list(group))}
        fp32, bf16 = rows.get("fp32"), rows.get("bf16")
        against_fp32 = {
            name: _time_ratio(review, row, fp32)
            for name, row in rows.items()
            if fp32 and row is not fp32
        }
        rules = [
            RuleComparison(name.removeprefix("bf16-no-"), bf16, row, _time_ratio(review, row, bf16))
            for name, row in rows.items()
            if bf16 and name.startswith("bf16-no-")
        ]
        cpu = cpu_of_kind(machine) or cpu_of_kind(cpu_kinds.get(machine, ""))
        found.append(
            Tradeoff(
                model, engine, machine, environment, cpu, [*rows.values()], against_fp32, rules
            )
        )
    return sorted(found, key=lambda each: -len(each.rows))


def _on_one_basis(review: Review, rows: list[VariantRow]) -> list[VariantRow]:
    base = next((row for row in rows if row.time), None)
    if base is None:
        return rows
    typical = float(np.median(_paired_times(review, base, base)[0] or [base.time or 0]))
    ratios = (_time_ratio(review, row, base) for row in rows)
    return [
        replace(row, time=typical * ratio.ratio) if ratio else row
        for row, ratio in zip(rows, ratios, strict=True)
    ]


def _time_ratio(review: Review, row: VariantRow, base: VariantRow) -> TimeRatio | None:
    # scipy is slow to import, and only a report with variants needs it.
    from perfkit.stats.paired import ratio_estimate

    if not (row.time and base.time):
        return None
    times, base_times = _paired_times(review, row, base)
    if not times:
        return None
    estimate = ratio_estimate(base_times, times)
    interval = estimate.interval if len(times) >= _FEWEST_COMMITS else None
    return TimeRatio(estimate.ratio, interval, len(times))


def _paired_times(
    review: Review, row: VariantRow, base: VariantRow
) -> tuple[list[float], list[float]]:
    """Paired by commit, since the last step in any figure of either, which shows a new program."""
    ours, theirs = row.series["time"], base.series["time"]
    figures = (review.series[each.key] for each in (*row.series.values(), *base.series.values()))
    since = max((each.levels[-1].start for each in figures if each.levels), default=0)
    shared, in_ours, in_theirs = np.intersect1d(
        ours.positions, theirs.positions, return_indices=True
    )
    times, base_times = ours.values[in_ours], theirs.values[in_theirs]
    usable = (shared >= since) & (times > 0) & (base_times > 0)
    return times[usable][-_MOST_COMMITS:].tolist(), base_times[usable][-_MOST_COMMITS:].tolist()
