"""A signal's stretches, less the cuts that do not stand up to the noise around them."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from perfkit.tracker.detection.noise import least_width
from perfkit.tracker.detection.signal import LogSeries, median

_MAD_TO_DEVIATION = 1.4826
_MEDIAN_INEFFICIENCY = 1.25
_FEW_POINTS = 8
_MIN_STANDARD_ERRORS = 3.0
_MAX_MERGING_ROUNDS = 5
_QUANTILES = (np.arange(15) + 0.5) / 15
_BRIEF_POINTS = 12
_LEAST_VISITS = 4
_PRIOR_STAY_PROBABILITY = 0.2
_UNUSUAL = 0.05
_NEIGHBOURHOOD_POINTS = 150


@dataclass(frozen=True, slots=True, eq=False)
class Stretch:
    start: int
    stop: int
    centre: float
    spread: float
    """A robust standard deviation of its points."""
    quantiles: NDArray[np.float64]

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def bulk(self) -> tuple[float, float]:
        """The middle two thirds of its points, which span both modes where there are two."""
        return float(self.quantiles[2]), float(self.quantiles[-3])

    @property
    def error(self) -> float:
        return _MEDIAN_INEFFICIENCY * self.spread / math.sqrt(len(self))


def find_stretches(signal: LogSeries, cuts: list[int]) -> list[Stretch]:
    points = signal.points
    stretches = _measure(points, [0, *cuts, len(points)])
    for _ in range(_MAX_MERGING_ROUNDS if cuts else 0):
        dropped = _bimodal_cuts(points, stretches) or _weak_cuts(stretches)
        if not dropped:
            break
        cuts = [cut for cut in cuts if cut not in dropped]
        stretches = _measure(points, [0, *cuts, len(points)])
    return stretches


def shift(old: Stretch, new: Stretch) -> float:
    """How far the points moved.

    In noise with two modes, each median may sit in another one, though the modes have stayed.
    The ends of the bulk, and the median of all differences (Hodges and Lehmann's), tell that.
    """
    plain = new.centre - old.centre
    if min(len(old), len(new)) < _FEW_POINTS:
        return plain
    ends = [later - earlier for earlier, later in zip(old.bulk, new.bulk, strict=True)]
    if max(map(abs, ends)) < abs(plain) / 4:
        return sum(ends) / 2
    paired = median((new.quantiles[:, None] - old.quantiles).ravel())
    return plain if abs(plain - paired) <= abs(paired) / 2 else paired


def residuals(points: NDArray[np.float64], stretches: list[Stretch]) -> NDArray[np.float64]:
    centres = np.array([each.centre for each in stretches], np.float64)
    return points - centres.repeat(list(map(len, stretches)))


def _measure(points: NDArray[np.float64], edges: list[int]) -> list[Stretch]:
    least = float(least_width(len(points)))
    stretches = []
    for start, stop in pairwise(edges):
        own = np.sort(points[start:stop])
        centre = median(own)
        spread = _MAD_TO_DEVIATION * median(np.abs(own - centre))
        if len(own) < _FEW_POINTS and len(edges) > 2:
            spread = max(spread, _spread_around(points, start, stop))
        quantiles = own[(_QUANTILES * len(own)).astype(np.intp)]
        stretches.append(Stretch(start, stop, centre, max(spread, least), quantiles))
    return stretches


def _spread_around(points: NDArray[np.float64], start: int, stop: int) -> float:
    """From the moves between neighbours in and near a stretch, other than into and out of it."""
    first = max(0, start - _FEW_POINTS)
    moves = np.abs(np.diff(points[first : stop + _FEW_POINTS]))
    arrivals = np.arange(first + 1, first + 1 + len(moves))
    moves = np.sort(moves[(arrivals != start) & (arrivals != stop)])
    return float(moves[(len(moves) - 1) // 2]) if len(moves) else 0.0


def _weak_cuts(stretches: list[Stretch]) -> set[int]:
    """A window has one noise, so a spell of worse noise within it is cut too finely."""
    scores = [
        abs(shift(old, new)) / math.hypot(old.error, new.error) for old, new in pairwise(stretches)
    ]
    padded = [math.inf, *scores, math.inf]
    # Of weak neighbours only the weaker goes: the other may stand once the stretch is longer.
    return {
        stretches[index + 1].start
        for index, score in enumerate(scores)
        if score < _MIN_STANDARD_ERRORS and score <= min(padded[index], padded[index + 2])
    }


def _bimodal_cuts(points: NDArray[np.float64], stretches: list[Stretch]) -> set[int]:
    """A series that keeps visiting another level briefly has two modes, not many regressions."""
    # Each point gets the bulk of its own stretch, or NaN if that stretch is too brief to have one.
    bulks = [each.bulk if len(each) > _BRIEF_POINTS else (np.nan, np.nan) for each in stretches]
    own_bulks = np.repeat(bulks, list(map(len, stretches)), axis=0)
    dropped = set()
    for old, new in pairwise(stretches):
        visit, jump = min(new, old, key=len), abs(new.centre - old.centre)
        around = slice(
            max(0, visit.start - _NEIGHBOURHOOD_POINTS), visit.stop + _NEIGHBOURHOOD_POINTS
        )
        is_there = np.abs(points[around] - visit.centre) < jump / 2
        own = slice(visit.start - around.start, visit.stop - around.start)
        length = int(np.count_nonzero(is_there[own]))
        is_there[own] = False
        is_near = np.abs(own_bulks[around] - visit.centre) < jump * 3 / 4
        is_own_level = is_near[:, 0] & is_near[:, 1]
        if _expected_visits(is_there & ~is_own_level, length) > _UNUSUAL:
            dropped.add(new.start)
    return dropped


def _expected_visits(is_visiting: NDArray[np.bool_], length: int) -> float:
    """How many visits of this length the others would lead one to expect."""
    visited = int(np.count_nonzero(is_visiting))
    stayed = int(np.count_nonzero(is_visiting[1:] & is_visiting[:-1]))
    visits = visited - stayed
    staying = (stayed + _PRIOR_STAY_PROBABILITY) / (visited + 1)
    return visits * staying ** (length - 1) if visits >= _LEAST_VISITS else 0.0
