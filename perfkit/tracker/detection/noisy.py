"""Noisy series: medians on either side of each clear jump."""

import numpy as np

from perfkit.tracker.detection.findings import Change, Findings, Level
from perfkit.tracker.history.series import Series

DEFAULT_THRESHOLD = 0.015


def noisy_findings(all_series: list[Series]) -> list[Findings]:
    return [_findings(series) for series in all_series]


def _findings(series: Series) -> Findings:
    values, positions = series.values, series.positions.tolist()
    jumps = np.abs(np.diff(values))
    noise = float(np.median(jumps)) if len(jumps) else 0.0
    cuts = (np.flatnonzero(jumps > 8 * noise + 0.05 * np.abs(values[1:])) + 1).tolist()
    levels, changes = [], []
    for start, stop in zip([0, *cuts], [*cuts, len(values)], strict=True):
        level = float(np.median(values[start:stop]))
        band = 2 * noise
        levels.append(
            Level(positions[start], positions[stop - 1], level, level - band, level + band)
        )
        if start:
            changes.append(
                Change(levels[-2].end, levels[-1].start, "step", levels[-2].level, level)
            )
    return Findings(levels, changes)
