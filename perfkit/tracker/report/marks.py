"""What happened to a series, commit by commit: steps, events, failures and excluded points."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from perfkit.tracker.alerts.alert import Alert
from perfkit.tracker.alerts.review import Review
from perfkit.tracker.alerts.text import format_change, format_remaining, format_values
from perfkit.tracker.formatting import last_line
from perfkit.tracker.history.series import Series
from perfkit.tracker.storage.records import SeriesKey


@dataclass(frozen=True)
class Mark:
    at: float
    """A position in the history. A culprit that was not measured lies between two."""
    type: Literal["step", "event", "failure", "excluded"]
    sign: str
    tone: Literal["regression", "improvement", "neutral"]
    text: str
    status: str | None = None
    incident: str | None = None
    start: int | None = None
    """For a step without a culprit, the position before it."""
    values: str | None = None
    culprit: str | None = None


class ChartMarks:
    def __init__(
        self, review: Review, reason: Callable[[Series, str], str | None], pages: Mapping[str, str]
    ) -> None:
        """`reason` says why a series failed at a commit, and `pages` has each incident's page."""
        self._review = review
        self._reason, self._pages = reason, pages
        self._alerts: dict[SeriesKey, list[Alert]] = defaultdict(list)
        for alert in review.alerts:
            self._alerts[alert.series].append(alert)

    def of(self, series: Series) -> list[Mark]:
        """A series' marks, oldest first."""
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
            is_regression = alert.kind == "regression"
            is_doubtful = alert.status == "dismissed" or alert.is_unpaired_gain
            at = review.history.locate(alert.culprit or "")
            start = math.floor(review.history.place(alert.good, alert.bad))
            facts = [format_values(alert), "paired" * bool(alert.paired), format_remaining(alert)]
            yield Mark(
                at=min(math.ceil(review.position(alert)), last) if at is None else at,
                type="step",
                sign="▲" if is_regression else "▽",
                tone="neutral" if is_doubtful else alert.kind,
                text=f"{alert.kind.capitalize()}: {format_change(alert)}",
                status=alert.status if is_regression or alert.is_unpaired_gain else None,
                incident=self._pages[review.incident_of[alert.id].id],
                start=start if at is None else None,
                values=", ".join(filter(None, facts)),
                culprit=None if at is None else alert.culprit,
            )

    def _failures(self, series: Series) -> Iterator[Mark]:
        commits = self._review.history.commits
        reasons = {}
        for position in series.failed.tolist():
            unknown = (
                "the value was not finite" if position in series.invalid else "no reason was kept"
            )
            reasons[position] = self._reason(series, commits[position].hash) or unknown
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
