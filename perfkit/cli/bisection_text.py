"""A bisection and its why, for the terminal."""

from collections.abc import Sequence

from perfkit.cli.output import say
from perfkit.tracker.extension import extension
from perfkit.tracker.formatting import format_commit, format_interval, format_packages, format_ratio
from perfkit.tracker.storage.records import Bisection, Why
from perfkit.tracker.why.text import profile_lines

_MOST_NAMED = 6
# Less than this is noise in the two ratios, and not a second step.
_LEAST_UNEXPLAINED = 0.03


def print_bisection(bisection: Bisection) -> None:
    size = _size(bisection)
    if bisection.ends and bisection.ends.basis == "counted":
        size += " in instructions"
    if bisection.culprit:
        sure = f"confidence {min(bisection.confidence, 0.999):.1%}"
        say(f"found {format_commit(bisection.culprit)} ({sure}): {bisection.benchmark} {size}")
    elif bisection.ends and bisection.ends.basis == "unchanged":
        say("no change: nothing that the benchmarks load or read differs between the ends")
    elif bisection.verdict == "no-change":
        say(f"no change: at the most, {bisection.benchmark} {size}, within the threshold")
    else:
        say(f"inconclusive: {bisection.benchmark} {size}")
        say(f"  candidates: {_some([format_commit(each) for each in bisection.candidates], 16)}")
    if bisection.confirmation and bisection.confirmation.near_threshold:
        say("  the change is real, but too near the threshold to call")
    if bisection.note:
        say(f"  {bisection.note}")
    if bisection.unexplained and abs(bisection.unexplained - 1) > _LEAST_UNEXPLAINED:
        say(f"  left unexplained between the ends: {format_ratio(bisection.unexplained)}")
    if bisection.why:
        _print_why(bisection.why)


def _size(bisection: Bisection) -> str:
    if bisection.failure:
        return f"fails: {bisection.failure}"
    if bisection.ratio is None:
        return "moves from zero" if bisection.confirmation else "has no ratio yet"
    low, high = bisection.interval or (0, 0)
    interval = f" ({format_interval(bisection.interval)})" if low != high else ""
    return f"{format_ratio(bisection.ratio)}{interval}"


def _print_why(why: Why) -> None:
    if why.author or why.files:
        say(f"  author:  {why.author}")
        say(f"  message: {why.message.partition(chr(10))[0]}")
        say(f"  files:   {_some(why.files)}")
    if why.packages:
        say(f"  packages: {format_packages(why.packages, _MOST_NAMED)}")
    if why.graph:
        for line in extension().detail_lines(why.graph):
            say(f"  {line}")
    for line in profile_lines(why):
        say(f"  {line}")


def _some(names: Sequence[str], most: int = _MOST_NAMED) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
