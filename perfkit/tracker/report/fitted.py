"""The line that a chart draws through a series: the code's speed, without the machine's noise."""

import math
from itertools import groupby

import numpy as np

from perfkit.tracker.alerts.review import SeriesReview
from perfkit.tracker.detection.findings import Level

# The standard error of a median of normal noise, in median deviations over √n, times 1.96.
_MEDIAN_MARGIN = 3.64


def fitted_levels(reviewed: SeriesReview) -> list[Level]:
    """The stretches between a series' changes. Each has the 95% interval of its level.

    Where pairs were taken, they give the steps, and the recorded values only the height of the
    whole. A stretch's interval is then that of the step which led to it.
    """
    series = reviewed.series
    if series.declaration.exact or not len(series.values):
        return reviewed.levels
    if not (reviewed.records.evidence or series.evidence) or not reviewed.books.fit.observations:
        return [_narrowed(level, series.positions) for level in reviewed.levels]
    books, scale = reviewed.books, reviewed.books.scale
    ranks, base = np.array(books.points), float(np.abs(series.values).max()) or 1.0
    steps, errors, stretch = np.zeros((3, len(ranks)))
    is_between = np.zeros(len(ranks), bool)
    for move in sorted(books.changes, key=lambda each: each.span.high):
        after = ranks >= move.span.high + (move.span.low == move.span.high)
        is_between |= (ranks > move.span.low) & ~after
        steps[after] += books.changes[move].size
        errors[after], stretch[after] = move.error, stretch[after] + 1
    # An edited benchmark measures another thing, and so has a height of its own.
    edits = [each.position for each in series.events if each.kind == "benchmark"]
    edits += [
        at.seen.bad for at in books.findings if at.seen and at.is_masked and not at.is_cleared
    ]
    version = np.searchsorted(sorted(edits), series.positions, side="right")
    rest = np.array([scale.change(base, value) for value in series.values.tolist()]) - steps
    levels = []
    for (own, _), run in groupby(
        np.flatnonzero(~is_between), lambda at: (version[at], stretch[at])
    ):
        first, *_, last = [*run] * 2
        alike = rest[(version == own) & ~is_between]
        height = float(np.median(alike))
        spread = _MEDIAN_MARGIN * float(np.median(np.abs(alike - height))) / math.sqrt(len(alike))
        error = errors[first] or min(spread, books.fit.threshold)
        value, low, high = (
            scale.after(base, height + steps[first] + at) for at in (0, -error, error)
        )
        levels.append(
            Level(int(series.positions[first]), int(series.positions[last]), value, low, high)
        )
    return levels


def _narrowed(level: Level, positions: np.ndarray) -> Level:
    """A level's band holds its points. Its own interval shrinks with their number."""
    count = int(np.ptp(positions.searchsorted([level.start, level.end]))) + 1
    share = min(1.25 / math.sqrt(count), 1)
    low, high = (level.level + share * (end - level.level) for end in (level.low, level.high))
    return Level(level.start, level.end, level.level, min(low, level.level), max(high, level.level))
