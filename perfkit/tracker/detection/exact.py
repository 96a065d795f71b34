"""A series without noise: every move past its tolerance is a change."""

import numpy as np

from perfkit.tracker.detection.findings import Change, Findings, Level
from perfkit.tracker.history.series import Series
from perfkit.tracker.storage.tables import Shape


def exact_findings(series: Series) -> Findings:
    declaration = series.declaration
    positions, values = series.positions.tolist(), series.values.tolist()
    starts, changes = [0], []
    for index in (np.flatnonzero(np.diff(series.values)) + 1).tolist():
        # Moves within the tolerance add up, so the level's first value is a measure too.
        is_step = declaration.moved(values[index - 1], values[index])
        origin = index - 1 if is_step else starts[-1]
        before, after = values[origin], values[index]
        if declaration.moved(before, after):
            shape: Shape = "step" if is_step else "creep"
            changes.append(
                Change(positions[origin], positions[index], shape, before, after, certain=True)
            )
            starts.append(index)
    levels = []
    for start, stop in zip(starts, [*starts[1:], len(values)], strict=True):
        level = values[start]
        band = max(declaration.tolerance * abs(level), declaration.absolute_tolerance)
        levels.append(
            Level(positions[start], positions[stop - 1], level, level - band, level + band)
        )
    return Findings(levels, changes)
