"""Whether, and where, a series came back from a change."""

import math
from bisect import bisect_left, bisect_right

import numpy as np

from perfkit.tracker.detection.findings import Change, Level
from perfkit.tracker.detection.noisy import threshold
from perfkit.tracker.detection.signal import median
from perfkit.tracker.history.series import Series

_REMAINDER_OF_STEP = 0.1
"""How much of a step, on a logarithmic scale, may remain after a fix."""


class Recoveries:
    def __init__(self, series: Series, levels: list[Level]) -> None:
        self._series = series
        self._levels = levels
        self._heights = np.array([level.level for level in levels])

    def of(self, change: Change) -> int | None:
        """The position of the first commit at which the change was undone."""
        positions = self._series.positions
        following = bisect_right(positions, change.bad)
        if following == len(positions):
            return None
        before, after = change.before, change.after
        if after is None:
            return int(positions[following])
        later = bisect_right(self._levels, change.bad, key=lambda level: level.start)
        if later > 0 and self._levels[later - 1].start <= change.good:
            position = self._within(self._levels[later - 1], following, before, after)
            if position is not None:
                return position
        heights, halfway = self._heights[later:], before / 2 + after / 2
        for offset in np.flatnonzero(heights <= halfway if after > before else heights >= halfway):
            level = self._levels[later + offset]
            count = bisect_right(positions, level.end) - bisect_left(positions, level.start)
            if self._is_back(before, after, level.level, self._margin(level, count)):
                return level.start
        return None

    def _within(self, level: Level, following: int, before: float, after: float) -> int | None:
        """A change too brief or small for a level of its own is judged by the points after it."""
        positions = self._series.positions
        values = self._series.values[following : bisect_right(positions, level.end)]
        if not len(values):
            return None
        middle, margin = median(values), self._margin(level, len(values))
        has_left = self._series.declaration.exact or abs(middle - after) > margin
        if not (has_left and self._is_back(before, after, middle, margin)):
            return None
        is_nearer = np.abs(values - before) <= np.abs(values - after)
        return int(positions[following + is_nearer.argmax()])

    @staticmethod
    def _margin(level: Level, count: int) -> float:
        """How far the middle of so many of a level's points may lie from the truth."""
        return (level.high - level.low) / math.sqrt(count)

    def _is_back(self, before: float, after: float, value: float, margin: float) -> bool:
        declaration = self._series.declaration
        left = value - before if after > before else before - value
        if declaration.better == "neither":
            left = abs(left)
        if declaration.exact:
            return left <= 0 or not declaration.moved(before, value)
        ratio = after / before if before * after > 0 else 1.0
        unremarkable = max(abs(ratio**_REMAINDER_OF_STEP - 1), threshold(declaration))
        return left <= min(max(margin, unremarkable * abs(before)), abs(after - before) / 2)
