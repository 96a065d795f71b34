"""An alert's status as a pure function of its log, and what is still to be measured for it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Any, Literal

from perfkit.tracker.alerts.alert import Alert, log_size
from perfkit.tracker.storage.records import Comparison
from perfkit.tracker.storage.tables import Decision, Evidence

# A change right at the threshold never settles, and must not use up every night.
MOST_PAIRS = 40


@dataclass
class AlertLog:
    """All that is known about one alert beyond its series' values. Each list is oldest first."""

    evidence: list[Evidence] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    recovery: Evidence | None = None
    """The paired run that showed the regression to be gone."""
    recovered_at: str | None = None
    """The commit at which the history shows that."""
    rewritten: set[str] = field(default_factory=set)
    """The commits of the evidence that an amend or a rebase has since replaced."""
    threshold: float = 0.0
    """The smallest change that matters for the series, as a fraction."""
    worse_is_higher: bool = True

    @property
    def current(self) -> list[Evidence]:
        """The evidence whose commits still exist."""
        return [each for each in self.evidence if (each.culprit or each.bad) not in self.rewritten]


@dataclass(frozen=True)
class PendingMeasurement:
    """A measurement that an alert still needs."""

    alert: Alert
    need: Literal["comparison", "environment", "bisection"]
    """`environment` is a paired run of the old packages against the new, at one commit."""
    good: str
    bad: str


def resolve(alert: Alert, log: AlertLog) -> Alert:
    """Apply the log to what the history says of an alert.

    A paired run outranks the history, a person outranks both, and a recovery fixes any alert
    that is not dismissed. An inconclusive run changes nothing.
    """
    fields = _measured(alert, log) if log.evidence else {}
    status = fields.get("status", alert.status)
    if log.decisions:
        last = log.decisions[-1]
        reopened = "confirmed" if status == "confirmed" else "suspected"
        status = {"accept": "accepted", "dismiss": "dismissed"}.get(last.action, reopened)
        fields |= {"status": status, "note": last.note}
    fixed_by = log.recovered_at or (log.recovery and log.recovery.bad)
    if fixed_by and status != "dismissed":
        fields |= {"status": "fixed", "fixed_by": fixed_by}
    return alert.model_copy(update=fields) if fields else alert


def proof(alert: Alert, log: AlertLog) -> tuple[Evidence, Comparison] | None:
    """The paired run that shows the regression best, unless a later one has refuted it."""
    shown: list[tuple[Evidence, Comparison]] = []
    for evidence, run in _runs(log):
        if run.verdict == "regression":
            shown.append((evidence, run))
        elif _clears(evidence, run, log):
            shown = [each for each in shown if not _refutes(evidence, run, *each)]

    def directness(pair: tuple[Evidence, Comparison]) -> tuple[bool, bool, bool]:
        evidence, run = pair
        at_its_ends = (evidence.good, evidence.bad) == (alert.good, alert.bad)
        # A range may hold more than its culprit's step.
        is_own = at_its_ends and not any(exceeds(run, step) for at, step in shown if at.culprit)
        return evidence in log.current, bool(evidence.culprit or is_own), not evidence.culprit

    return max(shown, key=directness, default=None)


def explanation(alert: Alert, log: AlertLog) -> Evidence | None:
    """The newest bisection that named a commit or a package for a change of the alert's kind."""
    found = [
        each
        for each in log.current
        if each.bisection
        and each.bisection.verdict == "found"
        and (each.step is None or each.step.verdict in (alert.kind, "inconclusive"))
    ]
    # Version 1 kept no times, and stored the bisection that it showed before any other.
    return max(found, key=lambda each: each.at or 0.0, default=None)


def is_cleared(alert: Alert, log: AlertLog) -> bool:
    """Whether paired runs found no regression in any of the things that changed."""
    clearing = [evidence for evidence, run in _runs(log) if _clears(evidence, run, log)]
    code = alert.good == alert.bad or any(not each.is_environment for each in clearing)
    # Version 1 ran both commits in one environment, and its dismissals stand.
    packages = any(each.packages or each.source == "migration" for each in clearing)
    return bool(clearing) and code and (packages or not alert.packages) and not proof(alert, log)


def pending(alert: Alert, log: AlertLog) -> Iterator[PendingMeasurement]:
    """The measurements that could still settle a regression or name its cause."""
    tried = [each for each in log.current if each.source not in ("command", "job")]
    if shown := proof(alert, replace(log, evidence=log.current)):
        if not (explanation(alert, log) or any(each.bisection for each in tried)):
            yield PendingMeasurement(alert, "bisection", shown[0].good, shown[0].bad)
        return
    settled = [each for each, run in _runs(log) if each in log.current and _clears(each, run, log)]
    settled += [
        each for each in tried if each.ends and (each.ends.note or each.ends.pairs >= MOST_PAIRS)
    ]
    if alert.good != alert.bad and all(each.is_environment for each in settled):
        yield PendingMeasurement(alert, "comparison", alert.good, alert.bad)
    if alert.packages and not any(each.is_environment or each.packages for each in settled):
        yield PendingMeasurement(alert, "environment", alert.good, alert.bad)


def is_answered(run: Comparison) -> bool:
    """Whether the nightly has no more to learn from a paired run."""
    return run.verdict != "inconclusive" or bool(run.note) or run.pairs >= MOST_PAIRS


def _measured(alert: Alert, log: AlertLog) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if alert.kind == "regression":
        if is_cleared(alert, log):
            last = [run for evidence, run in _runs(log) if _clears(evidence, run, log)][-1]
            rose = alert.after is not None and alert.after > alert.before
            is_real = last.interval and all(end != 1 and (end > 1) == rose for end in last.interval)
            if is_real and last.verdict == "same":
                return {"status": "dismissed", "under_threshold": True, **_figures(alert, last)}
            return {"status": "dismissed"}
        if shown := proof(alert, log):
            fields = {"status": "confirmed", **_blame(shown[0]), **_figures(alert, shown[1])}
        elif any(each.packages and _clears(each, run, log) for each, run in _runs(log)):
            fields = {"cause": "commit"}
    if found := explanation(alert, log):
        fields |= {"culprit": found.culprit, **_blame(found)}
    return fields


def _runs(log: AlertLog) -> list[tuple[Evidence, Comparison]]:
    """Each paired run in the log. A bisection of version 1 gives only its culprit."""
    return [
        (each, each.step)
        for each in log.evidence
        if each.step and not (each.bisection and each.source == "migration")
    ]


def _clears(evidence: Evidence, run: Comparison, log: AlertLog) -> bool:
    """A `same` that was asked for with a looser threshold than the series' own clears nothing."""
    if run.verdict == "same" and run.interval and evidence.source in ("command", "job"):
        return abs(run.interval[log.worse_is_higher] - 1) <= log.threshold + 1e-9
    return run.verdict == "same" or (run.verdict == "improvement" and not evidence.culprit)


def _refutes(later: Evidence, run: Comparison, earlier: Evidence, shown: Comparison) -> bool:
    return later.is_environment == earlier.is_environment and rules_out(run, shown.ratio)


def rules_out(run: Comparison, ratio: float | None) -> bool:
    """Whether a run that found no regression leaves no room for one of this ratio."""
    if run.verdict != "same" or run.interval is None:
        return run.verdict in ("same", "improvement")
    return log_size(run.interval[ratio is None or ratio > 1]) < log_size(ratio)


def exceeds(whole: Comparison, part: Comparison) -> bool:
    """Whether one change is surely larger than another."""
    if not (whole.interval and part.interval):
        return False
    return min(map(log_size, whole.interval)) > max(map(log_size, part.interval)) + 1e-9


def _blame(evidence: Evidence) -> dict[str, Any]:
    cause = "environment" if evidence.is_environment else "commit"
    return {"cause": cause, "packages": evidence.packages}


def _figures(alert: Alert, run: Comparison) -> dict[str, Any]:
    if run.ratio is None or alert.shape == "failure":
        return {}
    before = median(run.before) if run.before else alert.before
    return {"ratio": run.ratio, "interval": run.interval, "paired": (before, before * run.ratio)}
