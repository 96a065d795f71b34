"""A probability for each commit of a line that it is the one that made the step."""

import numpy as np
from numpy.typing import NDArray

# No one measurement is trusted further than this, so a wrong one can always be outvoted.
_MOST_TRUST = 0.95
# A further probe at the same time must set this much of the probability apart,
_LEAST_WORTH = 0.005
# and is not waited for once the others have left its commit less in doubt than this.
_LEAST_DOUBT = 0.1


class Posterior:
    """Over commits 1 to `last`, where commit 0 is known to be good and `last` to be bad."""

    def __init__(self, last: int) -> None:
        self._weights = np.full(last + 1, 1 / last)
        self._weights[0] = 0.0
        self._unusable: set[int] = set()
        self._working = {0, last}

    def observe(self, index: int, chance_bad: float) -> None:
        """Take in how likely a measurement makes it that commit `index` already has the step."""
        chance_bad = float(np.clip(chance_bad, 1 - _MOST_TRUST, _MOST_TRUST))
        self._weigh(index, chance_bad)

    def observe_exactly(self, index: int, *, is_bad: bool) -> None:
        self._weigh(index, float(is_bad))

    def step_round(self, index: int) -> None:
        self._unusable.add(index)

    def likeliest(self) -> tuple[int, int, float]:
        """The neighbouring usable commits most likely to enclose the step, and that chance."""
        usable = self._usable()
        chances = np.diff(self._chance_bad()[usable])
        best = int(np.argmax(chances))
        return int(usable[best]), int(usable[best + 1]), float(chances[best])

    def best_probes(self, most: int) -> list[int]:
        """The commit whose state is most in doubt, then those that best halve the parts left.

        It shies away from commits next to broken ones.
        """
        inner = self._usable()[1:-1]
        chance, usable = self._chance_bad()[inner], self._chance_usable(inner)
        worth = np.minimum(chance, 1 - chance)
        chosen: list[int] = []
        while not chosen or (len(chosen) < most and worth.max() > _LEAST_WORTH):
            best = np.argmax(worth * usable * (worth > _LEAST_WORTH if chosen else 1))
            chosen.append(int(inner[best]))
            worth = np.minimum(worth, np.abs(chance - chance[best]))
        return chosen

    def is_in_doubt(self, index: int) -> bool:
        return bool(_LEAST_DOUBT < self._chance_bad()[index] < 1 - _LEAST_DOUBT)

    def credible(self, share: float = 0.95) -> list[int]:
        """The fewest commits that together hold that share of the probability, in order."""
        ranked = np.sort(self._weights)[::-1]
        least = ranked[min(int(np.searchsorted(np.cumsum(ranked), share)), len(ranked) - 1)]
        return [int(index) for index in np.flatnonzero(self._weights >= least)]

    def _chance_usable(self, indices: NDArray[np.int64]) -> NDArray[np.float64]:
        """Breakages come in runs: a commit near broken ones, or between two, is likely broken."""
        if not self._unusable:
            return np.ones(len(indices))
        broken = np.array(sorted(self._unusable))
        distance = np.abs(indices[:, None] - broken).min(axis=1)
        known = np.array(sorted(self._unusable | self._working))
        following = np.searchsorted(known, indices)
        enclosed = np.isin(known[following - 1], broken) & np.isin(known[following], broken)
        chance = np.where(enclosed, 0.01, 1.0) * distance / (distance + 4 * len(broken))
        floor = np.where(np.isin(indices, list(self._working)), 0.2, 0.0)
        return np.asarray(np.maximum(chance, floor), dtype=float)

    def _weigh(self, index: int, chance_bad: float) -> None:
        self._working.add(index)
        self._weights[: index + 1] *= chance_bad
        self._weights[index + 1 :] *= 1 - chance_bad
        self._weights /= self._weights.sum()

    def _chance_bad(self) -> NDArray[np.float64]:
        return np.cumsum(self._weights)

    def _usable(self) -> NDArray[np.int64]:
        return np.setdiff1d(np.arange(len(self._weights)), list(self._unusable))
