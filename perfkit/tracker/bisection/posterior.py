"""A probability for each commit of a line that it is the one that made the step."""

import math

import numpy as np
from numpy.typing import NDArray

# No one measurement is trusted further than this, so a wrong one can always be outvoted.
_MOST_TRUST = 0.95
# A step that is far beyond any noise, and any build's luck, is told by one pair a commit.
_MOST_TRUST_IF_CLEAR = 0.999
# A further probe at the same time must set this much of the probability apart,
_LEAST_WORTH = 0.005
# and is not waited for once the others have left its commit less in doubt than this.
_LEAST_DOUBT = 0.1
# The ends stop as soon as they differ, so their estimate may be far off. The step's size and the
# pairs' noise are therefore learnt too, as multiples of that estimate.
_SIZES = np.geomspace(0.45, 2, 16)[:, None]
# So are the noise's tails, as degrees of freedom, since on some CPUs one pair in five is wild.
_NOISES, _FREEDOMS = (each.ravel() for each in np.meshgrid(np.geomspace(0.1, 5, 12), [1.5, 4]))
_PEAKS = np.array([math.gamma((n + 1) / 2) / math.gamma(n / 2) / math.sqrt(n) for n in _FREEDOMS])
_WILDEST_CHANGE = 1000
_ODDS_OF_CREEP = 0.2

_Likelihood = NDArray[np.float64] | float


class Posterior:
    """Over commits 1 to `last`, where commit 0 is known to be good and `last` to be bad."""

    def __init__(self, last: int, *, is_clear: bool = False) -> None:
        # The axes are commit, size and noise. Row 0 stands for a change that all commits share.
        self._joint = np.ones((last + 1, len(_SIZES), len(_NOISES)))
        self._joint[0] *= last * _ODDS_OF_CREEP
        self._normalise()
        self._last = last
        self._trust = _MOST_TRUST_IF_CLEAR if is_clear else _MOST_TRUST
        self._unusable: set[int] = set()
        self._working = {0, last}

    def observe(self, before: int, after: int, change: float) -> None:
        """Take in a pair of two commits, as a multiple of the change between the ends."""
        change = float(np.clip(change, -_WILDEST_CHANGE, _WILDEST_CHANGE))
        shares = 1, 0, (after - before) / self._last
        moved, unmoved, crept = (_density(change - share * _SIZES) for share in shares)
        floor = (1 - self._trust) / (2 * self._trust - 1) * (moved + unmoved)
        self._weigh(before, after, moved + floor, unmoved + floor, crept + floor)

    def observe_exactly(self, index: int, *, is_bad: bool) -> None:
        self._weigh(0, index, float(is_bad), float(not is_bad), 0.0)

    def chance_between(self, before: int, after: int) -> float:
        return float(self._weights[before + 1 : after + 1].sum())

    @property
    def chance_of_creep(self) -> float:
        """Every other chance is conditional on there being one step."""
        return float(self._joint[0].sum())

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

    def middle(self) -> int:
        """The measured commit nearest to the middle of the line."""
        return min(self._working - self._unusable, key=lambda index: abs(index - self._last / 2))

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

    def _weigh(
        self, before: int, after: int, inside: _Likelihood, outside: _Likelihood, creep: _Likelihood
    ) -> None:
        self._working |= {before, after}
        self._joint[0] *= creep
        self._joint[1 : before + 1] *= outside
        self._joint[before + 1 : after + 1] *= inside
        self._joint[after + 1 :] *= outside
        self._normalise()

    def _normalise(self) -> None:
        self._joint /= self._joint.sum()
        by_commit = self._joint[1:].sum(axis=(1, 2))
        self._weights = np.insert(by_commit / by_commit.sum(), 0, 0.0)

    def _chance_bad(self) -> NDArray[np.float64]:
        return np.cumsum(self._weights)

    def _usable(self) -> NDArray[np.int64]:
        return np.setdiff1d(np.arange(len(self._weights)), list(self._unusable))


def _density(errors: NDArray[np.float64]) -> NDArray[np.float64]:
    """Student's t, so that one wild pair cannot settle a search."""
    shape = (1 + (errors / _NOISES) ** 2 / _FREEDOMS) ** (-(_FREEDOMS + 1) / 2)
    return np.asarray(shape * _PEAKS / _NOISES)
