"""What happened to a series, commit by commit: steps, events, failures and excluded points."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from perfkit.tracker.alerts.alert import Alert
from perfkit.tracker.alerts.review import Review
from perfkit.tracker.alerts.text import format_change, format_values
from perfkit.tracker.formatting import last_line
from perfkit.tracker.history.series import Series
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
    start: int | None = None
    """For a step, the position before it."""
    values: str | None = None


class ChartMarks:
    def __init__(self, review: Review, reasons: Mapping[tuple[str, str, str | None], str]) -> None:
        """`reasons` says why a benchmark failed, by commit, machine and name."""
        self._review = review
        self._reasons = reasons
        self._alerts: dict[SeriesKey, list[Alert]] = defaultdict(list)
        for alert in review.alerts:
            self._alerts[alert.series].append(alert)

    def of(self, series: Series) -> list[Mark]:
        """A series' marks, oldest first. `at` is a position in the history."""
        marks = [
            *self._steps(series),
            *(Mark(each.position, "event", "◆", "neutral", each.text) for each in series.events),
            *self._failures(series),
            *self._excluded(series),
        ]
        return sorted(marks, key=lambda mark: mark.at)

    def _steps(self, series: Series) -> Iterator[Mark]:
        review, last = self._review, len(self._review.history.commits) - 1
        for alert in self._alerts.get(series.key, ()):
            is_regression, at = alert.kind == "regression", review.position(alert)
            start = at - 1 if alert.culprit else review.history.place(alert.good, alert.bad)
            yield Mark(
                at=min(math.ceil(at), last),
                type="step",
                sign="▲" if is_regression else "▽",
                tone="neutral" if alert.status == "dismissed" else alert.kind,
                text=f"{alert.kind.capitalize()}: {format_change(alert)}",
                status=alert.status if is_regression else None,
                incident=review.incident_of[alert.id].id,
                start=max(math.ceil(start) if alert.culprit else math.floor(start), 0),
                values=format_values(alert) + (", paired" if alert.paired else ""),
            )

    def _failures(self, series: Series) -> Iterator[Mark]:
        commits = self._review.history.commits
        reasons = {}
        for position in series.failed.tolist():
            unknown = (
                "the value was not finite" if position in series.invalid else "no reason was kept"
            )
            run = commits[position].hash, series.latest_machine, series.name
            reasons[position] = self._reasons.get(run, unknown)
        if series.unmeasured:
            end = (
                max(series.positions[-1], series.failed.max(initial=0))
                if series.retired
                else math.inf
            )
            reasons |= {
                at: why for at, why in series.unmeasured.items() if series.positions[0] < at <= end
            }
        for position, reason in reasons.items():
            yield Mark(position, "failure", "✕", "regression", f"Failed: {last_line(reason)}")

    def _excluded(self, series: Series) -> Iterator[Mark]:
        reviewed, positions = self._review.series[series.key], self._review.history.position_of
        latest = {each.commit: each for each in reviewed.decisions}
        for commit in reviewed.excluded & positions.keys():
            by, note = latest[commit].by, latest[commit].note
            text = f"Excluded from detection by {by}" + (f": {note}" if note else "")
            yield Mark(positions[commit], "excluded", "∅", "neutral", text)
