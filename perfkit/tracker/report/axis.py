"""Axes for the small plots that pages draw as inline SVG."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

# Beyond this, sums and ratios overflow; such a value is drawn at the end of its axis.
LARGEST = 1e100


@dataclass(frozen=True)
class Axis:
    ticks: list[float]
    logarithmic: bool = False
    starts_at_zero: bool = False
    """Whether the first tick of a logarithmic axis stands for zero."""

    @property
    def powers(self) -> list[str]:
        """The labels of a logarithmic axis."""
        first, *others = (f"{tick:.0e}" for tick in self.ticks)
        return ["0" if self.starts_at_zero else first, *others]

    def share(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 1."""
        low, high = self.ticks[0], self.ticks[-1]
        value = min(max(value, low), high)
        if self.logarithmic:
            return math.log(value / low) / math.log(high / low)
        return (value - low) / (high - low)

    def shares(self, values: Iterable[float]) -> list[float]:
        return [self.share(value) for value in values]

    def percent(self, value: float) -> str:
        """As an SVG coordinate that follows the plot's width, while its text keeps its size."""
        return f"{self.share(value):.2%}"


def linear_axis(values: Iterable[float]) -> Axis:
    """A handful of round ticks that enclose the values."""
    ordered = sorted(min(max(value, -LARGEST), LARGEST) for value in values)
    low, high = ordered[0], ordered[-1]
    least_span = max(abs(low), abs(high), 1 / LARGEST) * 0.02 if low or high else 1
    if high - low < least_span:
        high = low + least_span
    rough = (high - low) / 3
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(size * power for size in (1, 2, 5, 10) if size * power >= rough)
    return Axis([n * step for n in range(math.floor(low / step), math.ceil(high / step) + 1)])


def log_axis(values: Iterable[float]) -> Axis:
    """Powers of ten that enclose the positive values. Zero gets a tick of its own, before them."""
    values = list(values)
    drawable = (min(max(value, 1 / LARGEST), LARGEST) for value in values if value > 0)
    exponents = [math.log10(value) for value in drawable] or [-7.0]
    low, high = math.floor(min(exponents)), math.floor(max(exponents)) + 1
    step = math.ceil((high - low) / 3)
    has_zero = any(value <= 0 for value in values)
    powers = range(low - step * has_zero, high + step, step)
    return Axis([10.0**power for power in powers], logarithmic=True, starts_at_zero=has_zero)


def spread(wanted: Sequence[float], gap: float) -> list[float]:
    """Places in 0…1 for labels, in the order of `wanted`, near it and at least `gap` apart."""
    order = sorted(range(len(wanted)), key=wanted.__getitem__)
    gap = min(gap, 1 / max(len(wanted), 1))
    places = list(wanted)
    previous = -gap
    for rank, index in enumerate(order):
        room_for_the_rest = 1 - gap * (len(order) - 1 - rank)
        places[index] = previous = min(max(wanted[index], previous + gap), room_for_the_rest)
    return places
