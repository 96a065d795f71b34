"""What the history says of one series and of each of its alerts, before their logs are applied."""

import math
from dataclasses import dataclass

from perfkit.tracker.alerts.alert import Alert
from perfkit.tracker.alerts.status import AlertLog, resolve
from perfkit.tracker.detection.findings import Change, Level
from perfkit.tracker.history.series import History, Series
from perfkit.tracker.storage.tables import Decision, Evidence


@dataclass(frozen=True, eq=False)
class SeriesReview:
    """One series with what detection found in it and what people decided about it."""

    series: Series
    """The series without its excluded points."""
    levels: list[Level]
    changes: list[Change]
    excluded: frozenset[str]
    """The commits whose points detection ignores."""
    muted: bool
    decisions: list[Decision]


@dataclass(eq=False)
class Candidate:
    """An alert as the history alone shows it, with its log and its place among the commits."""

    alert: Alert
    log: AlertLog
    low: float
    high: float
    change: Change | None = None
    """None if detection does not find it now."""
    in_history: bool = True
    is_masked: bool = False

    @property
    def resolved(self) -> Alert:
        return resolve(self.alert, self.log)

    def span(self, history: History) -> tuple[float, float]:
        """Give the positions around the change. A culprit outranks the history's range."""
        at = history.locate(self.resolved.culprit or "")
        return (self.low, self.high) if at is None else (math.nextafter(at, -math.inf), at)

    def is_beside(self, evidence: Evidence, history: History) -> bool:
        """Whether a run ended in a branch that does not have the culprit."""
        culprit = self.resolved.culprit
        return culprit is not None and history.timeline.lacks(evidence.bad, culprit)
