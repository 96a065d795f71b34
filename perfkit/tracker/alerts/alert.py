"""An alert, and the incident that it belongs to."""

import math
from dataclasses import dataclass, field
from typing import Literal

from perfkit.tracker.storage.records import Cause, Interval, PackageChange
from perfkit.tracker.storage.tables import Kind, SeriesRecord, Shape

Status = Literal["suspected", "confirmed", "dismissed", "accepted", "fixed"]
BY_URGENCY = ("confirmed", "suspected", "accepted", "fixed", "dismissed")


def log_size(ratio: float | None) -> float:
    """How far a value moved, as a logarithm; infinite where there is no ratio."""
    return abs(math.log(ratio)) if ratio and ratio > 0 else math.inf


class Alert(SeriesRecord):
    id: str
    environment: str = ""
    good: str
    """The last commit measured before the change."""
    bad: str
    """The first commit measured after it."""
    kind: Kind
    ratio: float | None
    """After ÷ before; None from zero, and for a failure."""
    status: Status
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
    """Whether its series is no longer measured."""
    event: str | None = None
    """What else changed between the two commits."""
    latest_environment: str = ""
    """The environment's present name; `environment` keeps its first."""
    cause: Cause = "commit"
    packages: list[PackageChange] = []
    """The packages that changed with it."""
    paired: tuple[float, float] | None = None
    """The values before and after in the paired run that gave `ratio`, if one did."""
    under_threshold: bool = False
    """Whether a paired run showed the change to be real, but too small to count."""
    near_threshold: bool = False
    """Whether it showed the change to be real, but too near the threshold to call."""
    remaining: float | None = None
    """The ratio that a regression still costs at the newest commit."""
    unpaired: str | None = None
    """Why a suspicion could not be settled by pairs, if that was tried."""
    suite_wide: bool = False
    """Whether most of the suite moved in the same run, as it does when a machine is slow."""

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def is_undecided(self) -> bool:
        return self.status in ("suspected", "confirmed")

    @property
    def is_open(self) -> bool:
        return self.kind == "regression" and self.is_undecided and not (self.muted or self.retired)

    @property
    def is_unpaired_gain(self) -> bool:
        """Whether it is an improvement that only recorded values show, as a faster host would."""
        return self.kind == "improvement" and self.status == "suspected"

    @property
    def size(self) -> float:
        return log_size(self.ratio)

    @property
    def values(self) -> tuple[float, float | None]:
        """The values before and after, from the same measurement as `ratio`."""
        return self.paired or (self.before, self.after)


@dataclass(frozen=True)
class Incident:
    """The alerts of one kind that were shown at one commit, or with one change of packages."""

    id: str
    good: str
    bad: str
    culprit: str | None
    kind: Kind
    status: Status
    alerts: list[Alert]
    """Worst first."""
    cause: Cause = "commit"
    packages: list[PackageChange] = field(default_factory=list)

    @property
    def is_open(self) -> bool:
        return any(alert.is_open for alert in self.alerts)
