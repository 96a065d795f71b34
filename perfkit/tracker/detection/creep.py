"""Tells steps from slopes, which segmentation can only render as stairs."""

from itertools import groupby, pairwise

import numpy as np
from numpy.typing import NDArray

from perfkit.tracker.detection.signal import Signal
from perfkit.tracker.detection.stretches import Stretch

_CLEAR_EVIDENCE = 3.0
"""A log likelihood ratio."""
_CLEAR_STEP = 5.0
_REACH_POINTS = 200


def gradual_cuts(signal: Signal, stretches: list[Stretch]) -> list[bool]:
    """Whether each cut lies on a slope. A doubtful one does if it continues one."""
    pairs = list(pairwise(stretches))
    evidence = [
        -np.inf if signal.events[new.start] else _slope_evidence(signal.points, old, new)
        for old, new in pairs
    ]
    rises = [new.centre > old.centre for old, new in pairs]
    gradual = []
    for (_, is_possible), run in groupby(
        zip(rises, evidence, strict=True), lambda cut: (cut[0], cut[1] > -_CLEAR_STEP)
    ):
        scores = [score for _, score in run]
        # Each further stair was placed where it fits best, which one line has no need of.
        total = sum(scores) + _CLEAR_EVIDENCE * (len(scores) - 1)
        gradual += [is_possible and total > _CLEAR_EVIDENCE] * len(scores)
    return gradual


def swings(centres: list[float], reversal: float) -> list[tuple[int, int]]:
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
    tamed = centres + np.clip(around - centres, -3 * spread, 3 * spread)
    step = np.repeat(tamed.reshape(2, reach).mean(axis=1), reach)
    line = tamed.mean() + offsets * (offsets @ tamed) / (offsets @ offsets)
    misses = (around - np.array([step, line])) / spread
    step_loss, line_loss = 2.5 * np.log1p(misses**2 / 4).sum(axis=1)
    return float(step_loss - line_loss)
