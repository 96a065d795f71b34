"""Cuts windows into stretches of one level each: the likeliest path through candidate levels."""

import numpy as np
from numpy.typing import NDArray

from perfkit.tracker.detection.noise import (
    Floats,
    NoiseModel,
    effective_sample_share,
    jump_probability,
    learned,
    student_t,
    width_of,
)

Flags = NDArray[np.bool_]

_CANDIDATES = 48
_SHORT_WINDOW = 15
_ODDS_AT_NEWEST = 10
"""The odds against a step at the newest point, which grow with age. A fresh suspicion is cheap,
since a paired run can settle it tonight."""
_ODDS_AT_EVENT = 3


def cut_windows(windows: Floats, events: Flags, ages: Floats) -> Flags:
    """Mark each point that begins a new level. The first pass's residuals give the noise model.

    `ages` counts back from each series' newest point, which has age 1.
    """
    width = width_of(windows)
    levels = _candidate_levels(windows, width)
    # The more places a step might be, the stronger its evidence must be. A long window also has
    # room for bursts and wandering, which a short one has not.
    counts = np.isfinite(windows).sum(axis=1, keepdims=True)
    odds = counts * np.maximum(counts / _SHORT_WINDOW, 1)
    odds = np.minimum(odds, _ODDS_AT_NEWEST * ages)
    odds = np.where(events, np.minimum(odds, _ODDS_AT_EVENT), odds)
    step_costs = np.log(odds / jump_probability(width)[:, None]).astype(np.float32)

    residuals = windows - _likeliest_path(windows, levels, student_t(width), step_costs)
    # Autocorrelated points carry less evidence, so a step needs more of them. A step at the
    # newest point rests on that point alone, so it gets no such correction.
    step_costs /= np.where(
        ages == 1, 1, effective_sample_share(residuals / width[:, None])[:, None]
    )
    path = _likeliest_path(windows, levels, learned(residuals, width), step_costs)
    return np.asarray(np.diff(path, axis=1, prepend=path[:, :1]) != 0)


def _candidate_levels(windows: Floats, width: Floats) -> Floats:
    """Values spread evenly over wherever points lie, however far apart those places are."""
    ordered = np.sort(windows, axis=1)
    gaps = np.nan_to_num(np.diff(ordered, axis=1, prepend=ordered[:, :1]))
    covered = np.minimum(gaps / width[:, None], 1).cumsum(axis=1)
    marks = covered[:, -1:] * np.linspace(0, 1, _CANDIDATES, dtype=np.float32)
    picks = np.array([row.searchsorted(at) for row, at in zip(covered, marks, strict=True)])
    return np.take_along_axis(ordered, picks, axis=1)


def _likeliest_path(
    windows: Floats, levels: Floats, noise: NoiseModel, step_costs: Floats
) -> Floats:
    """Viterbi's algorithm, on all windows at once. Returns each point's level."""
    count, length = windows.shape
    points, levels, step_costs = (
        np.ascontiguousarray(each.T) for each in (windows, levels, step_costs)
    )
    present = np.isfinite(points)
    points = np.nan_to_num(points)
    # For each point and level: what the best path there has cost so far, beyond the best of all.
    excess = np.zeros((length + 1, *levels.shape), np.float32)
    for index in range(length):
        totals = np.minimum(excess[index], step_costs[index], out=excess[index + 1])
        totals += noise.cost(points[index] - levels) * present[index]
        totals -= totals.min(axis=0)

    columns = np.arange(count)
    state = excess[length].argmin(axis=0)
    path = np.empty((length, count), np.float32)
    for index in reversed(range(length)):
        path[index] = levels[state, columns]
        stepped = excess[index, state, columns] > step_costs[index]
        state[stepped] = excess[index][:, stepped].argmin(axis=0)
    return path.T
