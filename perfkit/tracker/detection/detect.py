"""Detection as a whole: each series by the method that suits it."""

from collections.abc import Iterator
from dataclasses import replace

from perfkit.tracker.detection.exact import exact_findings
from perfkit.tracker.detection.failures import failures
from perfkit.tracker.detection.findings import Change, Findings
from perfkit.tracker.detection.noisy import noisy_findings
from perfkit.tracker.detection.recovery import Recoveries
from perfkit.tracker.history.series import Series
from perfkit.tracker.settings import Declaration


def detect(all_series: list[Series]) -> list[Findings]:
    """One result a series, which does not depend on the other series."""
    noisy = [each for each in all_series if len(each.values) and not each.declaration.exact]
    found = dict(zip(noisy, noisy_findings(noisy), strict=True))
    return [
        _judged(series, found.get(series) or exact_findings(series))
        if len(series.values)
        else Findings()
        for series in all_series
    ]


def _judged(series: Series, findings: Findings) -> Findings:
    """Add the failures, and give each change its kind and its recovery."""
    moves, broken = findings.changes, failures(series)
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
