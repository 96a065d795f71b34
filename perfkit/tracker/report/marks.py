"""What happened to a series, commit by commit: steps, events, failures and excluded points."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from perfkit.tracker.alerts.alert import Alert
from perfkit.tracker.alerts.review import Review
from perfkit.tracker.formatting import format_change
from perfkit.tracker.history.series import Series
from perfkit.tracker.report.health import RunFailure
from perfkit.tracker.storage.records import SeriesKey


@dataclass(frozen=True)
class Mark:
    at: int
    type: Literal["step", "event", "failure", "excluded"]
    sign: str
    tone: Literal["regression", "improvement", "neutral"]
    text: str
    status: str | None = None
    incident: str | None = None


class Marks:
    def __init__(self, review: Review, failures: list[RunFailure]) -> None:
        self._review = review
        self._steps: dict[SeriesKey, list[tuple[Alert, str]]] = defaultdict(list)
        for incident in review.incidents:
            for alert in incident.alerts:
                self._steps[alert.series].append((alert, incident.id))
        self._reasons = {(each.commit, each.benchmark): each.reason for each in failures}

    def of(self, series: Series) -> list[Mark]:
        """Oldest first. `at` is a position in the history."""
        events = [
            Mark(event.position, "event", "◆", "neutral", event.text) for event in series.events
        ]
        marks = [
            *self._step_marks(series),
            *events,
            *self._failures(series),
            *self._excluded(series),
        ]
        return sorted(marks, key=lambda mark: mark.at)

    def _step_marks(self, series: Series) -> Iterator[Mark]:
        positions = self._review.history.position_of
        for alert, incident in self._steps.get(series.key, ()):
            if alert.bad in positions:
                sign = "▲" if alert.kind == "regression" else "▽"
                text = f"{alert.kind.capitalize()}: {format_change(alert)}"
                tone = "neutral" if alert.status == "dismissed" else alert.kind
                status = alert.status if alert.kind == "regression" else None
                yield Mark(positions[alert.bad], "step", sign, tone, text, status, incident)

    def _failures(self, series: Series) -> Iterator[Mark]:
        history = self._review.history
        reasons = {}
        for position in series.failed.tolist():
            unknown = (
                "the value was not finite" if position in series.invalid else "no reason was kept"
            )
            reasons[position] = self._reasons.get(
                (history.commits[position].hash, series.name), unknown
            )
        for commit, problem in history.failed_commits.items():
            position = history.position_of[commit]
            is_within = position > series.positions[0] and not series.retired
            if is_within and position not in series.positions:
                reasons[position] = problem
        for position, reason in reasons.items():
            last_line = reason.strip().rpartition("\n")[2][:200]
            yield Mark(position, "failure", "✕", "regression", f"Failed: {last_line}")

    def _excluded(self, series: Series) -> Iterator[Mark]:
        positions = self._review.history.position_of
        for commit in self._review.series[series.key].excluded & positions.keys():
            yield Mark(positions[commit], "excluded", "∅", "neutral", "Excluded from detection")
