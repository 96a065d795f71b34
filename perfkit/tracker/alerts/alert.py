"""An alert, and the incident that it belongs to."""

from dataclasses import dataclass
from typing import Literal

from perfkit.tracker.storage.records import Interval, Record, SeriesKey

Kind = Literal["regression", "improvement"]
Status = Literal["suspected", "confirmed", "dismissed", "accepted", "fixed"]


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
    """After ÷ before; None from zero."""
    status: Status
    environment: str = ""
    shape: Literal["step", "creep"] = "step"
    before: float
    after: float
    interval: Interval | None = None
    culprit: str | None = None
    fixed_by: str | None = None
    note: str | None = None
    muted: bool = False

    @property
    def series(self) -> SeriesKey:
        return SeriesKey(self.benchmark, self.machine, self.environment)

    @property
    def is_open(self) -> bool:
        undecided = self.status in ("suspected", "confirmed")
        return self.kind == "regression" and undecided and not self.muted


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
