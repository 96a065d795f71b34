"""An alert, and the incident that it belongs to."""

import math
from dataclasses import dataclass
from typing import Literal

from perfkit.tracker.detection.findings import Kind, Shape
from perfkit.tracker.storage.records import Interval, Record, SeriesKey

__all__ = ["BY_URGENCY", "Alert", "Incident", "Kind", "Status"]

Status = Literal["suspected", "confirmed", "dismissed", "accepted", "fixed"]

BY_URGENCY: tuple[Status, ...] = ("confirmed", "suspected", "accepted", "fixed", "dismissed")


class Alert(Record):
    id: str
    benchmark: str
    machine: str
    good: str
    """The last commit measured before the change."""
    bad: str
    """The first commit measured after it."""
    kind: Kind
    ratio: float | None
    """After ÷ before; None from zero, and for a failure."""
    status: Status
    environment: str = ""
    shape: Shape = "step"
    before: float
    after: float | None
    """None for a failure: the benchmark stopped giving a usable value."""
    unit: str = ""
    interval: Interval | None = None
    culprit: str | None = None
    fixed_by: str | None = None
    note: str | None = None
    muted: bool = False
    retired: bool = False
    """Its series is no longer measured."""
    event: str | None = None
    """What else changed between the two commits."""

    @property
    def series(self) -> SeriesKey:
        return SeriesKey(self.benchmark, self.machine, self.environment)

    @property
    def is_open(self) -> bool:
        undecided = self.status in ("suspected", "confirmed")
        return self.kind == "regression" and undecided and not (self.muted or self.retired)

    @property
    def size(self) -> float:
        """How far the value moved, as a logarithm; infinite where there is no ratio."""
        return abs(math.log(self.ratio)) if self.ratio and self.ratio > 0 else math.inf

    @property
    def rank(self) -> tuple[bool, bool, int, float]:
        """Sorts the worst first."""
        return (
            not self.is_open,
            self.kind != "regression",
            BY_URGENCY.index(self.status),
            -self.size,
        )


@dataclass(frozen=True)
class Incident:
    """The alerts of one kind that arose at one commit."""

    id: str
    good: str
    bad: str
    culprit: str | None
    kind: Kind
    status: Status
    alerts: list[Alert]
    """Worst first."""

    @property
    def is_open(self) -> bool:
        return any(alert.is_open for alert in self.alerts)
