"""Each model's variants side by side: what each rule costs in time, and what it buys."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from perfkit.cpu import Bf16Path
from perfkit.lab.tracking.variants import VariantRow, bf16_path_of, variant_rows
from perfkit.tracker.alerts.review import Review
from perfkit.tracker.storage.records import Interval
from perfkit.tracker.storage.tables import CommitRun

_MOST_COMMITS = 20
_FEWEST_COMMITS = 3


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
class RuleEffect:
    rule: str
    on: VariantRow
    off: VariantRow
    time: TimeRatio | None
    """With the rule ÷ without it."""


@dataclass(frozen=True)
class Tradeoff:
    """One model on one machine."""

    model: str
    machine: str
    environment: str
    bf16_path: Bf16Path | None
    rows: list[VariantRow]
    against_fp32: dict[str, TimeRatio | None]
    rules: list[RuleEffect]

    @property
    def points(self) -> list[tuple[str, float, float]]:
        """Each variant's name, error and time."""
        return [
            (row.variant, row.error, row.time)
            for row in self.rows
            if row.error is not None and row.time is not None
        ]


def tradeoffs(review: Review, runs: Sequence[CommitRun]) -> list[Tradeoff]:
    """The models with the most variants come first, since they have the most to show."""
    cpu_kinds = {run.machine: run.fingerprint.cpu for run in runs if run.fingerprint}
    found = []
    for (machine, environment, model), group in groupby(
        variant_rows(review.history), lambda row: (row.machine, row.environment, row.model)
    ):
        rows = {row.variant: row for row in group}
        fp32, bf16 = rows.get("fp32"), rows.get("bf16")
        against_fp32 = {
            name: _time_ratio(review, row, fp32)
            for name, row in rows.items()
            if fp32 and row is not fp32
        }
        rules = [
            RuleEffect(name.removeprefix("bf16-no-"), bf16, row, _time_ratio(review, bf16, row))
            for name, row in rows.items()
            if bf16 and name.startswith("bf16-no-")
        ]
        path = bf16_path_of(machine) or bf16_path_of(cpu_kinds.get(machine, ""))
        found.append(
            Tradeoff(model, machine, environment, path, list(rows.values()), against_fp32, rules)
        )
    return sorted(found, key=lambda each: -len(each.rows))


def _time_ratio(review: Review, row: VariantRow, base: VariantRow) -> TimeRatio | None:
    """Paired by commit, since the last step in any figure of either, which shows a new program."""
    if not (row.time and base.time):
        return None
    ours, theirs = (review.series[each.series["time"].key] for each in (row, base))
    figures = (review.series[each.key] for each in (*row.series.values(), *base.series.values()))
    since = max((each.levels[-1].start for each in figures if each.levels), default=0)
    shared, in_ours, in_theirs = np.intersect1d(
        ours.series.positions, theirs.series.positions, return_indices=True
    )
    times, base_times = ours.series.values[in_ours], theirs.series.values[in_theirs]
    usable = (shared >= since) & (times > 0) & (base_times > 0)
    logs = np.log(times[usable] / base_times[usable])[-_MOST_COMMITS:]
    if len(logs) == 0:
        return None
    mean = float(logs.mean())
    if len(logs) < _FEWEST_COMMITS:
        return TimeRatio(math.exp(mean), None, len(logs))
    from scipy.special import stdtrit

    margin = stdtrit(len(logs) - 1, 0.975) * logs.std(ddof=1) / math.sqrt(len(logs))
    return TimeRatio(math.exp(mean), (math.exp(mean - margin), math.exp(mean + margin)), len(logs))
