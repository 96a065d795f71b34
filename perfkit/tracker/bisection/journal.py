"""Keeps a bisection's measurements, so that an interrupted one goes on where it stopped.

The search is a pure function of its measurements, so replaying them restores its state.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from perfkit.files import write_atomically
from perfkit.tracker.measuring.alternation import Pair
from perfkit.tracker.measuring.pair_source import PairRequest, PairSource
from perfkit.tracker.measuring.side import Unmeasurable


class _Failure(BaseModel):
    commit: str
    stage: str
    reason: str


class _Entries(BaseModel):
    version: Literal[1] = 1
    outcomes: dict[str, list[Pair | _Failure]] = {}


class Journal(PairSource):
    """A source of pairs that first gives again those that it gave before."""

    def __init__(self, source: PairSource, path: Path) -> None:
        self._source = source
        self._path = path
        self._given: Counter[str] = Counter()
        self._entries = _Entries()
        # A journal only saves time, so one that cannot be read is started afresh.
        with suppress(FileNotFoundError, ValidationError):
            self._entries = _Entries.model_validate_json(path.read_bytes())

    @property
    def measurements(self) -> int:
        return sum(map(len, self._entries.outcomes.values()))

    @property
    def room(self) -> int:
        return self._source.room

    def foresee(self, requests: Sequence[PairRequest]) -> None:
        self._source.foresee([each for each in requests if self._is_spent(" ".join(each))])

    def pair(self, before: str, after: str, benchmark: str) -> Pair:
        key = f"{before} {after} {benchmark}"
        outcomes = self._entries.outcomes.setdefault(key, [])
        if self._is_spent(key):
            try:
                outcomes.append(self._source.pair(before, after, benchmark))
            except Unmeasurable as error:
                outcomes.append(_Failure(**vars(error)))
            write_atomically(self._path, self._entries.model_dump_json())
        outcome = outcomes[self._given[key]]
        self._given[key] += 1
        if isinstance(outcome, _Failure):
            raise Unmeasurable(outcome.commit, outcome.stage, outcome.reason)
        return outcome

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)

    def _is_spent(self, key: str) -> bool:
        return self._given[key] == len(self._entries.outcomes.get(key, []))
