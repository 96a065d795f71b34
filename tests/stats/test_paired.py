import numpy as np
import pytest

from perfkit.stats.paired import median_interval, ratio_estimate


@pytest.mark.parametrize("count", [6, 15, 60])
def test_the_median_interval_covers_a_skewed_median(count):
    draws = np.random.default_rng(0).lognormal(0, 1, (2000, count))
    covered = np.mean([low <= 1 <= high for low, high in map(median_interval, draws)])
    assert 0.94 <= covered <= 0.99


def test_pairing_cancels_drift_and_an_outlier():
    before = [1.0, 2, 3, 4, 5, 6, 7, 8, 9]
    after = [value * 1.1 for value in before[:-1]] + [100]
    estimate = ratio_estimate(before, after)
    assert (estimate.ratio, *estimate.interval) == pytest.approx((1.1, 1.1, 1.1))
