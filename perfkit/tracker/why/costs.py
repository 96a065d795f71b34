"""The profiles of several pairs, as one table of each stack's cost before and after."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from perfkit.stats.sequential import mean_interval
from perfkit.tracker.measuring.tasks import Stacks
from perfkit.tracker.storage.records import Frame
from perfkit.tracker.why.edits import Edits

K = TypeVar("K", bound=Hashable)
Stack = tuple[Frame, ...]
Values = NDArray[np.float64]

LEAST_PAIRS = 6
"""Fewer say too little of the noise."""
# With fewer, a change counts only if it is this share of the slower side in every pair.
_PLAIN_SHARE = 0.2
_ALPHA = 0.05
# Less than this share of the benchmark, or of the function's own cost, may be a build's luck.
_LEAST_OF_WHOLE = 0.015
_LEAST_OF_ITSELF = 0.04


@dataclass(frozen=True)
class Costs:
    stacks: list[Stack]
    values: Values
    """By stack, pair and side."""
    is_exact: bool
    """Whether these are bytes, which need no second pair."""

    @staticmethod
    def of(pairs: Sequence[Stacks], edits: Edits, *, is_exact: bool) -> "Costs":
        """Give a function one frame on both sides; for bytes, give each of its lines one."""
        table: dict[Stack, Values] = defaultdict(lambda: np.zeros((len(pairs), 2)))
        known: dict[Hashable, Frame] = {}

        def unified(frame: Frame, side: int) -> Frame:
            frame = edits.placed(frame, side)
            is_by_line = is_exact and frame.origin != "library"
            return known.setdefault(frame[: 3 if is_by_line else 2], frame)

        for side in (1, 0):
            for number, pair in enumerate(pairs):
                used = {index for stack, _ in pair.sides[side] for index in stack}
                frames = {index: unified(pair.frames[index], side) for index in sorted(used)}
                for stack, cost in pair.sides[side]:
                    table[tuple(frames[index] for index in stack)][number, side] += cost
        values = np.array([*table.values()]).reshape(-1, len(pairs), 2)
        # The machine's speed differs from pair to pair, and is the same within one.
        speeds = values.sum(axis=(0, 2)).clip(math.ulp(0.0))
        return Costs(list(table), values * (np.median(speeds) / speeds)[:, None], is_exact)

    @property
    def totals(self) -> Values:
        """The whole cost before, and after."""
        return self.values.sum(axis=0).mean(axis=0)  # type: ignore[no-any-return]

    @property
    def least_change(self) -> float:
        return float(_LEAST_OF_WHOLE * self.totals.max())

    def grouped(self, keys: Callable[[Stack], Iterable[K]]) -> dict[K, Values]:
        """Add each stack's cost to each of its keys, by pair and side."""
        rows: dict[K, list[int]] = defaultdict(list)
        for row, stack in enumerate(self.stacks):
            for key in dict.fromkeys(keys(stack)):
                rows[key].append(row)
        return {key: self.values[each].sum(axis=0) for key, each in rows.items()}

    def changed(self, groups: dict[K, Values]) -> list[K]:
        """List the groups whose cost changed beyond the noise, however often this is asked."""
        least, plain = self.least_change, _PLAIN_SHARE * self.totals.max()
        claims = sum(each.mean(axis=0).max() >= least for each in groups.values())

        def has_changed(values: Values) -> bool:
            changes = values[:, 1] - values[:, 0]
            if abs(changes.mean()) <= max(least, _LEAST_OF_ITSELF * values[:, 0].mean()):
                return False
            if self.is_exact:
                return True
            if len(changes) < LEAST_PAIRS:
                return bool((changes * np.sign(changes.mean()) > plain).all())
            low, high = mean_interval(changes.tolist(), _ALPHA / claims)
            return low > 0 or high < 0

        return [key for key, values in groups.items() if has_changed(values)]

    def with_totals(self, before: float, after: float) -> "Costs":
        """Turn shares of each side into costs."""
        return Costs(self.stacks, self.values * ((before, after) / self.totals), self.is_exact)

    def scaled(self, factors: Values) -> "Costs":
        """The `factors` are by stack and side."""
        return Costs(self.stacks, self.values * factors[:, None, :], self.is_exact)


def change(values: Values) -> float:
    before, after = values.mean(axis=0)
    return float(after - before)
