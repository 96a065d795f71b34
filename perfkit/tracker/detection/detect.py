"""Detection as a whole: each series by the method that suits it."""

from dataclasses import replace

from perfkit.tracker.detection.exact import exact_findings
from perfkit.tracker.detection.failures import failures
from perfkit.tracker.detection.findings import Change, Findings
from perfkit.tracker.detection.noisy import noisy_findings
from perfkit.tracker.detection.recovery import recovery
from perfkit.tracker.history.series import Series


def detect(all_series: list[Series]) -> list[Findings]:
    """One result a series, which does not depend on the other series."""
    noisy = [each for each in all_series if len(each.values) and not each.declaration.exact]
    found = dict(zip(noisy, noisy_findings(noisy), strict=True))
    results = []
    for series in all_series:
        if not len(series.values):
            results.append(Findings())
            continue
        findings = found.get(series) or exact_findings(series)
        changes = [*_judged(series, findings), *failures(series)]
        watched = [change for change in changes if change.good >= series.watched_from]
        results.append(Findings(findings.levels, watched))
    return results


def _judged(series: Series, findings: Findings) -> list[Change]:
    """Give each change its kind. Where neither direction is better, the way back is."""
    judged = []
    returns = set()
    for change in findings.changes:
        kind = series.declaration.kind(rose=(change.after or 0.0) > change.before)
        if series.declaration.better == "neither":
            if change.bad in returns:
                kind = "improvement"
            else:
                returns.add(recovery(series, findings.levels, change))
        judged.append(replace(change, kind=kind))
    return judged
