"""A benchmark that gave values and then stopped."""

import numpy as np

from perfkit.tracker.detection.findings import Change
from perfkit.tracker.history.series import Series


def failures(series: Series) -> list[Change]:
    """Every stretch of NaN, and a stretch of missing values that lasts to this day.

    A missing value that came back was most likely a timeout, and a commit that did not build is
    reported as such, not once for each benchmark.
    """
    if not len(series.failed):
        return []
    first_after: dict[int, Change] = {}
    previous = (np.searchsorted(series.positions, series.failed) - 1).tolist()
    for position, index in zip(series.failed.tolist(), previous, strict=True):
        is_invalid = position in series.invalid
        is_lasting = index == len(series.positions) - 1 and position not in series.unmeasured
        if index >= 0 and (is_invalid or is_lasting) and index not in first_after:
            good, before = int(series.positions[index]), float(series.values[index])
            certain = is_invalid and series.declaration.exact
            first_after[index] = Change(good, position, "failure", before, None, certain=certain)
    return list(first_after.values())
