"""Noisy series: their levels, and the steps and creep that are large enough to matter."""

import math
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from perfkit.tracker.detection.creep import gradual_cuts, monotone_runs
from perfkit.tracker.detection.findings import Change, Findings, Level
from perfkit.tracker.detection.noise import effective_sample_share
from perfkit.tracker.detection.signal import LogSeries, median
from perfkit.tracker.detection.stretches import Stretch, find_stretches, residuals, shift
from perfkit.tracker.detection.windows import find_cuts
from perfkit.tracker.history.series import Series
from perfkit.tracker.settings import Declaration

_DEFAULT_THRESHOLD = 0.015
_LEAST_CREEP = 0.04
"""Machines drift by a few percent on their own."""
_END_POINTS = 9
_Z_95 = 1.96


def threshold(declaration: Declaration) -> float:
    return _DEFAULT_THRESHOLD if declaration.threshold is None else declaration.threshold


def noisy_findings(all_series: list[Series]) -> list[Findings]:
    signals = [LogSeries.of(series) for series in all_series]
    return [
        _Segments(series, signal, find_stretches(signal, cuts)).findings()
        for series, signal, cuts in zip(all_series, signals, find_cuts(signals), strict=True)
    ]


class _Segments:
    def __init__(self, series: Series, signal: LogSeries, stretches: list[Stretch]) -> None:
        self._series = series
        self._signal = signal
        self._stretches = stretches
        self._levels = [self._level(stretch) for stretch in stretches]
        self._threshold = threshold(series.declaration)

    def findings(self) -> Findings:
        changes = list(self._changes()) if len(self._stretches) > 1 else []
        return Findings(self._levels, changes)

    def _level(self, stretch: Stretch) -> Level:
        positions, band = self._series.positions, _Z_95 * stretch.spread
        return Level(
            start=int(positions[stretch.start]),
            end=int(positions[stretch.stop - 1]),
            level=median(self._series.values[stretch.start : stretch.stop]),
            low=self._signal.value_at(stretch.centre - band),
            high=self._signal.value_at(stretch.centre + band),
        )

    def _changes(self) -> Iterator[Change]:
        """Cut n lies between stretches n and n + 1. Those that are no steps may add up to creep."""
        stretches, levels = self._stretches, self._levels
        gradual = gradual_cuts(self._signal, stretches)

        def role(cut: int) -> str:
            if not gradual[cut] and self._matters(levels[cut].level, self._after(cut)):
                return "step"
            return "event" if self._signal.events[stretches[cut + 1].start] else "drift"

        spread = median(np.array([each.spread for each in stretches]))
        effective_share = float(
            effective_sample_share(residuals(self._signal.points, stretches) / spread)
        )
        for name, run in groupby(range(len(gradual)), role):
            cuts = list(run)
            if name == "step":
                yield from (self._step(cut, effective_share) for cut in cuts)
            elif name == "drift":
                yield from self._creep(stretches[cuts[0] : cuts[-1] + 2])

    def _step(self, cut: int, effective_share: float) -> Change:
        old, new = self._levels[cut : cut + 2]
        interval = None
        if self._signal.knee is None:
            earlier, later = self._stretches[cut : cut + 2]
            margin = _Z_95 * math.hypot(earlier.error, later.error) / math.sqrt(effective_share)
            move = shift(earlier, later)
            interval = (self._signal.value_at(move - margin), self._signal.value_at(move + margin))
        return Change(old.end, new.start, "step", old.level, self._after(cut), interval)

    def _after(self, cut: int) -> float:
        earlier, later = self._stretches[cut : cut + 2]
        move = shift(earlier, later)
        if move == later.centre - earlier.centre:
            return self._levels[cut + 1].level
        return self._signal.value_at(earlier.centre + move)

    def _creep(self, stretches: list[Stretch]) -> Iterator[Change]:
        positions, values = self._series.positions, self._series.values
        least = max(self._threshold, _LEAST_CREEP)
        for first, last in monotone_runs([each.centre for each in stretches], least / 2):
            start, end = stretches[first], stretches[last]
            # The slope reaches into each end stretch by about the length of one stair.
            good = max(start.start, start.stop - len(stretches[first + 1]))
            bad = min(end.stop, end.start + len(stretches[last - 1])) - 1
            before = median(values[good : min(good + _END_POINTS, start.stop)])
            after = median(values[max(bad + 1 - _END_POINTS, end.start) : bad + 1])
            if abs(after - before) > least * abs(before):
                yield Change(int(positions[good]), int(positions[bad]), "creep", before, after)

    def _matters(self, before: float, after: float) -> bool:
        allowed = max(self._threshold * abs(before), self._series.declaration.absolute_tolerance)
        return abs(after - before) > allowed
