"""A signal's stretches, less the cuts that do not stand up to the noise around them."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from perfkit.tracker.detection.noise import least_width
from perfkit.tracker.detection.signal import Signal, median

_MAD_TO_DEVIATION = 1.4826
_MEDIAN_INEFFICIENCY = 1.25
_OWN_SPREAD_POINTS = 8
_MIN_STANDARD_ERRORS = 3.0
_BRIEF_POINTS = 8
_HABIT_COUNT = 3
_HABIT_REACH = 150


@dataclass(frozen=True, slots=True)
class Stretch:
    start: int
    stop: int
    centre: float
    spread: float
    """A robust standard deviation of its points."""

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def error(self) -> float:
        return _MEDIAN_INEFFICIENCY * self.spread / math.sqrt(len(self))


def find_stretches(signal: Signal, cuts: list[int]) -> list[Stretch]:
    points = signal.points
    stretches = _measure(points, [0, *cuts, len(points)])
    for redundant in (_habitual_cuts, _weak_cuts):
        if cuts and (dropped := redundant(stretches)):
            cuts = [cut for cut in cuts if cut not in dropped]
            stretches = _measure(points, [0, *cuts, len(points)])
    return stretches


def residuals(points: NDArray[np.float64], stretches: list[Stretch]) -> NDArray[np.float64]:
    return points - np.repeat([each.centre for each in stretches], list(map(len, stretches)))


def _measure(points: NDArray[np.float64], edges: list[int]) -> list[Stretch]:
    spans = list(pairwise(edges))
    centres = [median(points[start:stop]) for start, stop in spans]
    distances = np.abs(points - np.repeat(centres, np.diff(edges)))
    least = float(least_width(len(points)))
    usual = _MAD_TO_DEVIATION * median(distances)
    stretches = []
    for (start, stop), centre in zip(spans, centres, strict=True):
        own = _MAD_TO_DEVIATION * median(distances[start:stop]) if len(spans) > 1 else usual
        spread = own if stop - start >= _OWN_SPREAD_POINTS else max(own, usual)
        stretches.append(Stretch(start, stop, centre, max(spread, least)))
    return stretches


def _weak_cuts(stretches: list[Stretch]) -> set[int]:
    """A window has one noise, so a spell of worse noise within it is cut too finely."""
    scores = [
        abs(new.centre - old.centre) / math.hypot(old.error, new.error)
        for old, new in pairwise(stretches)
    ]
    padded = [math.inf, *scores, math.inf]
    # Of weak neighbours only the weaker goes: the other may stand once the stretch is longer.
    return {
        stretches[index + 1].start
        for index, score in enumerate(scores)
        if score < _MIN_STANDARD_ERRORS and score <= min(padded[index], padded[index + 2])
    }


def _habitual_cuts(stretches: list[Stretch]) -> set[int]:
    """A series that keeps visiting another level briefly has two modes, not many regressions."""
    visits = []
    for index in range(1, len(stretches)):
        home, away = stretches[index - 1 : index + 1]
        back = stretches[min(index + 1, len(stretches) - 1)]
        jump = away.centre - home.centre
        has_ended = back is not away and abs(back.centre - home.centre) < abs(jump) / 3
        if len(away) <= _BRIEF_POINTS and (has_ended or back is away):
            visits.append((away, jump, has_ended))
    dropped = set()
    for index, (away, jump, _) in enumerate(visits):
        alike = sum(
            has_ended and 0.5 <= other_jump / (jump or math.inf) <= 2
            for other, other_jump, has_ended in visits[max(0, index - 10) : index + 10]
            if abs(other.start - away.start) <= _HABIT_REACH
        )
        if alike >= _HABIT_COUNT:
            dropped |= {away.start, away.stop}
    return dropped
