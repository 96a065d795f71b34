"""An interval for a mean that stays valid however often it is looked at.

It inverts the Gaussian-mixture martingale of the one-sample t-test (Lai's confidence sequence).
For symmetric noise, the chance that it ever excludes the true mean is at most alpha, so sampling
may stop at any time. A long tail on one side alone is underestimated until it has been seen.
"""

import math
from collections.abc import Sequence
from statistics import fmean, median

# The mixture's precision. Small values favour large effects, which then need only a few samples.
_PRECISION = 0.1
# For normal noise, this many median deviations are three standard deviations.
_OUTLYING = 4.45
# More than this share of the samples, on one side, are a second mode and not outliers.
_MAX_OUTLIER_SHARE = 1 / 6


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
    mean = fmean(samples)
    variance = fmean([(each - mean) * (each - mean) for each in samples])
    radius = math.sqrt(variance * weight * (1 - bound) / (weight * bound - _PRECISION))
    return mean - radius, mean + radius


def effect_interval(samples: Sequence[float], alpha: float) -> tuple[float, float]:
    """Give `mean_interval`, with the end nearer to zero tightened if only outliers loosen it.

    The far end still allows for them, since they may be a part of the effect.
    """
    low, high = mean_interval(samples, alpha)
    mean = fmean(samples)
    typical_low, typical_high = mean_interval(_winsorized(samples), alpha / 2)
    if 0 < typical_low < mean:
        return max(low, typical_low), high
    if mean < typical_high < 0:
        return low, min(high, typical_high)
    return low, high


def _winsorized(samples: Sequence[float]) -> list[float]:
    ordered, most = sorted(samples), int(len(samples) * _MAX_OUTLIER_SHARE)
    middle = median(ordered)
    reach = _OUTLYING * median(abs(each - middle) for each in ordered)
    low, high = min(middle - reach, ordered[most]), max(middle + reach, ordered[-1 - most])
    return [min(max(each, low), high) for each in ordered]
