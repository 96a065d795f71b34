"""Segments any number of series of any length, as batches of overlapping windows.

Windows keep the cost linear, let the noise be learned anew as the years pass, and leave old
findings alone when points are added.
"""

from typing import NamedTuple

import numpy as np

from perfkit.tracker.detection.segmentation import cut_windows
from perfkit.tracker.detection.signal import LogSeries

_LENGTH = 320
_OVERLAP = 64
_BATCH = 256


class _Window(NamedTuple):
    size: int
    owner: int
    start: int


def find_cuts(signals: list[LogSeries]) -> list[list[int]]:
    """For each signal, the indices of the points that begin a new level."""
    windows = [
        _Window(min(_LENGTH, len(signal.points) - start), owner, start)
        for owner, signal in enumerate(signals)
        if len(signal.points) > 1
        for start in _starts(len(signal.points))
    ]
    found: dict[_Window, list[int]] = {}
    by_size = sorted(windows)
    for first in range(0, len(windows), _BATCH):
        batch = by_size[first : first + _BATCH]
        found |= dict(zip(batch, _cut_batch(signals, batch), strict=True))
    cuts: list[list[int]] = [[] for _ in signals]
    for window in windows:
        _stitch(cuts[window.owner], found[window], window.start)
    return cuts


def _starts(count: int) -> list[int]:
    """The last window is a whole one, so that the newest points have a past to be judged by."""
    last = max(0, count - _LENGTH)
    return [*range(0, last, _LENGTH - _OVERLAP), last]


def _cut_batch(signals: list[LogSeries], batch: list[_Window]) -> list[list[int]]:
    points = np.full((len(batch), batch[-1].size), np.nan, np.float32)
    events = np.zeros(points.shape, np.bool_)
    ages = np.ones(points.shape, np.float32)
    for row, (size, owner, start) in enumerate(batch):
        signal = signals[owner]
        points[row, :size] = signal.points[start : start + size] - signal.points[start]
        events[row, :size] = signal.events[start : start + size]
        ages[row, :size] = len(signal.points) - start - np.arange(size)
    marks = cut_windows(points, events, ages)
    return [
        (np.flatnonzero(row) + window.start).tolist()
        for row, window in zip(marks, batch, strict=True)
    ]


def _stitch(cuts: list[int], following: list[int], start: int) -> None:
    """Pass to the next window far from any cut, so that none is doubled or lost at the seam."""
    seam = 0
    if start:
        nearby = np.array([start, start + _OVERLAP, *cuts[-_LENGTH:], *following])
        places = np.arange(start, start + _OVERLAP)
        seam = places[np.abs(places[:, None] - nearby).min(axis=1).argmax()]
    while cuts and cuts[-1] >= seam:
        cuts.pop()
    cuts += [cut for cut in following if cut >= seam]
