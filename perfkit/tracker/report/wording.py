"""Numbers and times in the forms that only the report needs."""

from perfkit.tracker.formatting import format_interval, format_value
from perfkit.tracker.report.commits import utc
from perfkit.tracker.storage.records import Interval


def format_moment(seconds: float) -> str:
    return f"{utc(seconds):%Y-%m-%d %H:%M} UTC"


def format_tick(value: float, unit: str) -> str:
    """A unit of the user's own wording would not fit beside an axis."""
    return format_value(value, unit if unit in ("seconds", "bytes") else "")


def format_range(interval: Interval | None) -> str:
    """The interval of a value that has no noise is a single point."""
    return "exact" if interval and interval[0] == interval[1] else format_interval(interval)
