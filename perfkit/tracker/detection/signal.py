"""A noisy series on the scale on which its noise is even: the logarithm, or near it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from perfkit.tracker.history.series import Series


@dataclass(frozen=True)
class LogSeries:
    points: NDArray[np.float64]
    events: NDArray[np.bool_]
    """Whether each point is the first after an event."""
    knee: float | None
    """Where values reach zero or below: the size under which the scale turns linear."""

    @staticmethod
    def of(series: Series) -> "LogSeries":
        values = series.values
        events = np.zeros(len(values) + 1, np.bool_)
        events[np.searchsorted(series.positions, [each.position for each in series.events])] = True
        lowest = values.min()
        if lowest > 0:
            return LogSeries(np.log(values), events[:-1], None)
        typical = median(np.abs(values[values != 0])) if values.any() else 1.0
        knee = max(typical if lowest < 0 else typical / 100, np.abs(values).max() / 1e100, 1e-300)
        return LogSeries(np.arcsinh(values / knee), events[:-1], knee)

    def value_at(self, point: float) -> float:
        point = min(point, 709.0)
        return math.exp(point) if self.knee is None else math.sinh(point) * self.knee


def median(values: NDArray[np.float64]) -> float:
    """numpy's own takes ten times as long on the short arrays that most stretches are."""
    ordered = np.sort(values)
    return float(ordered[(len(ordered) - 1) // 2] / 2 + ordered[len(ordered) // 2] / 2)
