"""Detection as a whole: each series by the method that suits it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from perfkit.tracker.detection.findings import Change, Findings, Level
from perfkit.tracker.detection.noisy import noisy_findings
from perfkit.tracker.detection.recovery import Recoveries
from perfkit.tracker.history.series import Series
from perfkit.tracker.settings import Declaration
from perfkit.tracker.storage.tables import Shape


def detect(all_series: list[Series]) -> list[Findings]:
    """One result a series, which does not depend on the other series."""
    noisy = [each for each in all_series if len(each.values) and not each.declaration.exact]
    found = dict(zip(noisy, noisy_findings(noisy), strict=True))
    return [
        _judged(series, found.get(series) or _exact_findings(series))
        if len(series.values)
        else Findings()
        for series in all_series
    ]


def _judged(series: Series, findings: Findings) -> Findings:
    """Add the failures, and give each change its kind and its recovery."""
    moves, broken = findings.changes, _failures(series)
    if not (moves or broken):
        return findings
    recoveries = Recoveries(series, findings.levels)
    changes = [
        *_judged_moves(series.declaration, moves, recoveries),
        *(replace(failure, undone_at=recoveries.of(failure)) for failure in broken),
    ]
    watched = [change for change in changes if change.good >= series.watched_from]
    return Findings(findings.levels, watched)


def _judged_moves(
    declaration: Declaration, moves: list[Change], recoveries: Recoveries
) -> Iterator[Change]:
    # Where neither direction is better, the way back is, and it ends every departure since.
    returns: list[int] = []
    for move in moves:
        kind = declaration.kind(rose=(move.after or 0.0) > move.before)
        is_return = move.bad in returns
        returns = [position for position in returns if position > move.bad]
        if kind == "improvement" or is_return:
            yield replace(move, kind="improvement")
            continue
        undone_at = recoveries.of(move)
        if declaration.better == "neither":
            if undone_at is not None and all(undone_at < later for later in returns):
                returns.append(undone_at)
            undone_at = min(returns, default=None)
        yield replace(move, undone_at=undone_at)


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
