"""Estimates from a number of samples that was fixed in advance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special


@dataclass(frozen=True)
class Estimate:
    """After ÷ before, and the range in which the true ratio lies."""

    ratio: float
    interval: tuple[float, float]


def ratio_estimate(before: Sequence[float], after: Sequence[float]) -> Estimate:
    """The median ratio of positive pairs, with its 95% interval."""
    ratios = np.asarray(after, dtype=float) / np.asarray(before, dtype=float)
    return Estimate(math.exp(np.median(np.log(ratios))), median_interval(ratios.tolist()))


def median_interval(samples: Sequence[float]) -> tuple[float, float]:
    """A 95% interval for the median, whatever the distribution.

    Fewer than six samples cannot reach 95%, and give their whole range.
    """
    ordered = sorted(samples)
    count = len(ordered)
    tail = special.bdtr(np.arange(count), count, 0.5)
    cut = max(int(np.sum(tail <= 0.025)) - 1, 0)
    return ordered[cut], ordered[count - 1 - cut]
