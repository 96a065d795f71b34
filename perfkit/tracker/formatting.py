"""Numbers as people read them, the same on the command line, in reports and in messages."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

from perfkit.tracker.storage.records import Interval, PackageChange

# Control characters, and those that reverse the direction of the text after them.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SCALES = {
    "seconds": ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")),
    "bytes": ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1.0, "B")),
}


def format_value(value: float | None, unit: str = "") -> str:
    """`12.3 ms`, `1.5 MB`, `1,204 boxes`."""
    if value is None:
        return "no value"
    if scales := _SCALES.get(unit):
        rounded = abs(float(f"{value:.3g}")) or 1.0
        factor, unit = next((scale for scale in scales if rounded >= scale[0]), scales[-1])
        value /= factor
    number = f"{value:,.0f}" if 999.5 <= abs(value) < 1e12 else f"{value:.3g}"
    # "unit" is what asv calls the unit of a benchmark that names none.
    return number if unit in ("", "unit") else f"{number} {unit}"


def format_ratio(ratio: float | None) -> str:
    """`+4.2%`, `-35%`, from a doubling on `2.5×`, and from a thousandth down `÷5,722`."""
    if ratio is None:
        return "n/a"
    if ratio >= 2 or ratio < 0:
        return f"{format_value(ratio)}×"
    if 0 < ratio <= 1e-3:
        return f"÷{format_value(1 / ratio)}"
    percent = 100 * (ratio - 1)
    return f"{percent:+.0f}%" if 9.95 <= abs(percent) <= 99 else f"{percent:+.1f}%"


def format_interval(interval: Interval | None) -> str:
    return f"{format_ratio(interval[0])} to {format_ratio(interval[1])}" if interval else ""


def format_commit(commit: str) -> str:
    """Shorten a hash. A CSV file may name its commits in any way, and those stay whole."""
    return commit[:8] if len(commit) in (40, 64) else commit


def format_blame(
    good: str, bad: str, culprit: str | None, tags: Mapping[str, str] | None = None
) -> str:
    """The culprit, or else the range. A commit that has one of the `tags` goes by it."""
    commits = [culprit] if culprit else dict.fromkeys((good, bad))
    return "..".join((tags or {}).get(each) or format_commit(each) for each in commits)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_packages(packages: Sequence[PackageChange], most: int | None = None) -> str:
    """`numpy 2.3 → 2.4, six none → 1.16 and 3 more`. Hashes are cut short."""
    named = [f"{each.name} {each.before or 'none'} → {each.after or 'none'}" for each in packages]
    more = len(named) - len(named[:most])
    text = re.sub(r"(?<=[0-9a-f]{8})[0-9a-f]{32,}", "", ", ".join(named[:most]))
    return text + (f" and {more} more" if more else "")


def format_moment(seconds: float) -> str:
    return f"{utc(seconds):%Y-%m-%d %H:%M} UTC"


def format_tick(value: float, unit: str) -> str:
    """A unit of the user's own wording would not fit beside an axis."""
    return format_value(value, unit if unit in ("seconds", "bytes") else "")


def format_range(interval: Interval | None) -> str:
    """An interval, also where it is a single point or its two ends would read the same."""
    if not interval or format_ratio(interval[0]) != format_ratio(interval[1]):
        return format_interval(interval)
    low, high = interval
    return "exact" if low == high else f"±{max((high - low) / abs(high + low), 0.001):.1%}"


def utc(seconds: float) -> datetime:
    """A date that no calendar holds is taken as the epoch."""
    epoch = datetime.fromtimestamp(0, UTC)
    try:
        return epoch + timedelta(seconds=seconds)
    except (OverflowError, ValueError):
        return epoch


def printable(text: str) -> str:
    """Users' text without the characters that would drive a terminal or spoil a page."""
    return _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n"))


def last_line(output: str) -> str:
    """The end of an error's output, which mostly names the cause."""
    return output.strip().rpartition("\n")[2][:300]
