"""What detection says about one series. Positions index `History.commits`."""

from dataclasses import dataclass, field

from perfkit.tracker.storage.records import Interval
from perfkit.tracker.storage.tables import Shape


@dataclass(frozen=True, slots=True)
class Level:
    """A stretch over which the series holds still."""

    start: int
    end: int
    """The position of its last point."""
    level: float
    low: float
    """With `high`, the band in which about 95% of its points are expected."""
    high: float


@dataclass(frozen=True, slots=True)
class Change:
    good: int
    bad: int
    shape: Shape
    before: float
    after: float | None
    """None for a failure."""
    interval: Interval | None = None
    certain: bool = False
    """Whether it needs no second measurement."""

    @property
    def ratio(self) -> float | None:
        return None if self.after is None or self.before == 0 else self.after / self.before


@dataclass(frozen=True)
class Findings:
    levels: list[Level] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
