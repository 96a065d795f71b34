"""When to believe the time of a node or a kernel, which one process a side has measured."""

from collections.abc import Sequence
from statistics import median

from perfkit.tracker.measuring.tasks import Pair

TIME_FACTOR = 1.3
# Timing each part on its own costs a little.
_MOST_OF_WHOLE = 1.15


def are_apart(before: Sequence[float], after: Sequence[float]) -> bool:
    """The slower side's best run must be well above the other's usual one."""
    fast, slow = sorted((before, after), key=min)
    return min(slow) > TIME_FACTOR * median(fast)


def fits_in(part: tuple[float, float], whole: Pair) -> bool:
    """A part that takes longer than the whole was timed while it waited for a core."""
    return all(each <= _MOST_OF_WHOLE * most for each, most in zip(part, whole[:2], strict=True))
