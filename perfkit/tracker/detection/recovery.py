"""Whether, and where, a series came back from a change."""

import math
from bisect import bisect_right

import numpy as np

from perfkit.tracker.detection.findings import Change, Level
from perfkit.tracker.detection.noisy import threshold
from perfkit.tracker.history.series import Series
from perfkit.tracker.settings import Declaration

_REMAINDER_OF_STEP = 0.1


def is_back(declaration: Declaration, change: Change, value: float, margin: float = 0.0) -> bool:
    """Whether a value, known to within `margin`, undoes a change."""
    if change.after is None:
        return True
    before, step = change.before, change.after - change.before
    left = (value - before) * math.copysign(1, step)
    if declaration.better == "neither":
        left = abs(left)
    if declaration.exact:
        return left <= 0 or not declaration.moved(before, value)
    ratio = change.ratio or 0.0
    remainder = abs(before * (ratio**_REMAINDER_OF_STEP - 1)) if ratio > 0 else 0.0
    unremarkable = abs(before) * threshold(declaration)
    return left <= min(max(margin, remainder, unremarkable), abs(step) / 2)


def level_margin(series: Series, level: Level) -> float:
    """How far a level may lie from the truth."""
    first, last = np.searchsorted(series.positions, (level.start, level.end)).tolist()
    return float((level.high - level.low) / math.sqrt(last - first + 1))


def recovery(series: Series, levels: list[Level], change: Change) -> int | None:
    """The position of the first commit at which the change was undone."""
    following = int(np.searchsorted(series.positions, change.bad, side="right"))
    if following == len(series.positions):
        return None
    if change.after is None:
        return int(series.positions[following])
    later = bisect_right(levels, change.bad, key=lambda level: level.start)
    has_no_level = later > 0 and levels[later - 1].start <= change.good
    if has_no_level and (position := _within_level(series, levels[later - 1], change, following)):
        return position
    for level in levels[later:]:
        # The margin is the costly part, and at most the whole band.
        if is_back(series.declaration, change, level.level, level.high - level.low) and is_back(
            series.declaration, change, level.level, level_margin(series, level)
        ):
            return level.start
    return None


def _within_level(series: Series, level: Level, change: Change, following: int) -> int | None:
    """A change too brief or small to have a level of its own is judged by the points after it."""
    stop = int(np.searchsorted(series.positions, level.end, side="right"))
    values = series.values[following:stop]
    if not len(values) or change.after is None:
        return None
    middle = float(np.median(values))
    margin = 0.0 if series.declaration.exact else (level.high - level.low) / math.sqrt(len(values))
    if abs(middle - change.after) <= margin or not is_back(
        series.declaration, change, middle, margin
    ):
        return None
    nearer = np.abs(values - change.before) <= np.abs(values - change.after)
    return int(series.positions[following + nearer.argmax()])
