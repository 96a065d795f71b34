"""Detection as a whole: each series by the method that suits it."""

import numpy as np

from perfkit.tracker.detection.findings import Change, Findings, Level
from perfkit.tracker.detection.noisy import noisy_findings
from perfkit.tracker.history.series import Series
from perfkit.tracker.storage.tables import Shape


def detect(all_series: list[Series]) -> list[Findings]:
    """One result a series, which does not depend on the other series."""
    noisy = [each for each in all_series if len(each.values) and not each.declaration.exact]
    found = dict(zip(noisy, noisy_findings(noisy), strict=True))
    return [
        _watched(series, found.get(series) or _exact_findings(series))
        if len(series.values)
        else Findings()
        for series in all_series
    ]


def _watched(series: Series, findings: Findings) -> Findings:
    changes = [*findings.changes, *_failures(series)]
    return Findings(findings.levels, [at for at in changes if at.good >= series.watched_from])


def _exact_findings(series: Series) -> Findings:
    """In a series without noise, every move past the tolerance is a change."""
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


def _failures(series: Series) -> list[Change]:
    """Every stretch of NaN, and a stretch of missing values that lasts to this day.

    A missing value that came back was most likely a timeout, and a commit that did not build is
    reported as such, not once for each benchmark.
    """
    if not len(series.failed):
        return []
    first_after: dict[int, Change] = {}
    previous = (np.searchsorted(series.positions, series.failed) - 1).tolist()
    for position, index in zip(series.failed.tolist(), previous, strict=True):
        is_invalid = position in series.invalid
        is_lasting = index == len(series.positions) - 1 and position not in series.unmeasured
        if index >= 0 and (is_invalid or is_lasting) and index not in first_after:
            good, before = int(series.positions[index]), float(series.values[index])
            certain = is_invalid and series.declaration.exact
            first_after[index] = Change(good, position, "failure", before, None, certain=certain)
    return list(first_after.values())
