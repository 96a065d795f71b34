"""What verdicts and bisections ask for their measurements."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from perfkit.tracker.measuring.alternation import Pair


class PairRequest(NamedTuple):
    before: str
    after: str
    benchmark: str


class PairSource(Protocol):
    def pair(self, before: str, after: str, benchmark: str) -> Pair:
        """Measure in two fresh processes, or raise `Unmeasurable`."""

    @property
    def room(self) -> int:
        """How many more measurements could start right now."""
        return 1

    def foresee(self, requests: Sequence[PairRequest]) -> None:
        """Hear which pairs will likely be asked for next, so as to start them side by side."""
        return
