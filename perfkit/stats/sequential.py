"""An interval for a mean that stays valid however often it is looked at.

It inverts the Gaussian-mixture martingale of the one-sample t-test (Lai's confidence sequence).
The chance that it ever excludes the true mean is at most alpha, so sampling may stop at any time.
"""

import math
from collections.abc import Sequence

import numpy as np

# The mixture's precision. Small values favour large effects, which then need only a few samples.
_PRECISION = 0.1


def mean_interval(samples: Sequence[float], alpha: float) -> tuple[float, float]:
    """Unbounded until there are enough samples to say anything."""
    count = len(samples)
    # Whole numbers can agree by chance, which the t-test would take for certainty.
    if count == 0 or (min(samples) == max(samples) and 0.5**count > alpha):
        return -math.inf, math.inf
    weight = count + _PRECISION
    bound = (alpha**2 * _PRECISION / weight) ** (1 / count)
    if weight * bound <= _PRECISION:
        return -math.inf, math.inf
    radius = float(np.std(samples)) * math.sqrt(
        weight * (1 - bound) / (weight * bound - _PRECISION)
    )
    mean = float(np.mean(samples))
    return mean - radius, mean + radius
