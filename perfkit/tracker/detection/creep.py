"""Tells steps from slopes, which segmentation can only render as stairs."""

from itertools import groupby, pairwise

import numpy as np
from numpy.typing import NDArray

from perfkit.tracker.detection.signal import LogSeries
from perfkit.tracker.detection.stretches import Stretch

# These are log likelihood ratios.
_CLEAR_SLOPE = 3.0
_CLEAR_STEP = 6.0
_BIAS_PER_POINT = 0.05
_REACH_POINTS = 200


def gradual_cuts(signal: LogSeries, stretches: list[Stretch]) -> list[bool]:
    """Whether each cut lies on a slope. A doubtful one does if it continues one."""
    pairs = list(pairwise(stretches))
    evidence = [
        -np.inf if signal.events[new.start] else _slope_evidence(signal.points, old, new)
        for old, new in pairs
    ]

    def direction_and_doubt(cut: int) -> tuple[bool, bool]:
        old, new = pairs[cut]
        return evidence[cut] > -_CLEAR_STEP, new.centre > old.centre

    gradual = []
    for (is_possible, _), run in groupby(range(len(pairs)), direction_and_doubt):
        cuts = list(run)
        # Stairs are placed where they fit best, and long ones have many places to choose from.
        selection_bias = sum(
            min(_CLEAR_SLOPE, _BIAS_PER_POINT * min(map(len, pairs[cut]))) for cut in cuts
        )
        needed = _CLEAR_SLOPE if len(cuts) == 1 else -selection_bias
        gradual += [is_possible and sum(evidence[cut] for cut in cuts) > needed] * len(cuts)
    return gradual


def monotone_runs(centres: list[float], reversal: float) -> list[tuple[int, int]]:
    """The first and last index of each climb or descent; a small setback does not end one."""
    found = []
    first = last = 0
    for index, centre in enumerate(centres):
        direction = 1 if centres[last] >= centres[first] else -1
        progress = (centre - centres[last]) * direction
        if progress > 0:
            last = index
        elif -progress >= min(reversal, abs(centres[last] - centres[first])) and index:
            found.append((first, last))
            first, last = last, index
    return [(first, last) for first, last in [*found, (first, last)] if first < last]


def _slope_evidence(points: NDArray[np.float64], old: Stretch, new: Stretch) -> float:
    """How much better a line from one stretch to the next fits than a step does."""
    if min(len(old), len(new)) < 2:
        return -np.inf
    # Beside a long flat stretch, a slope takes up only as much as the shorter one does.
    reach = min(len(old), len(new), _REACH_POINTS)
    around = points[new.start - reach : new.start + reach]
    offsets = np.arange(0.5 - reach, reach)
    spread = max(max(each.spread, (each.bulk[1] - each.bulk[0]) / 2) for each in (old, new))
    centres = np.where(offsets < 0, old.centre, new.centre)
    clipped = centres + np.clip(around - centres, -3 * spread, 3 * spread)
    step = np.repeat(clipped.reshape(2, reach).mean(axis=1), reach)
    line = clipped.mean() + offsets * (offsets @ clipped) / (offsets @ offsets)
    misses = (around - np.array([step, line])) / spread
    step_loss, line_loss = 2.5 * np.log1p(misses**2 / 4).sum(axis=1)
    return float(step_loss - line_loss)
