"""A bisection and its why, for the terminal."""

from collections.abc import Sequence

from perfkit.cli.output import print_json, progress, say
from perfkit.tracker.formatting import format_commit, format_interval, format_packages, format_ratio
from perfkit.tracker.storage.records import Bisection, Interval, Why
from perfkit.tracker.why.text import why_lines

_MOST_NAMED = 6
# Less than this is noise in the two ratios, and not a second step.
_LEAST_UNEXPLAINED = 0.03


class BisectionPrinter:
    """Prints each part of a bisection as soon as it is known. JSON is printed once, at the end."""

    def __init__(self, *, as_json: bool) -> None:
        self._as_json = as_json
        self._known: Bisection | None = None
        self._has_why = False

    def update(self, bisection: Bisection) -> None:
        is_first, self._known = self._known is None, bisection
        if self._as_json:
            if is_first and bisection.culprit:
                progress(f"found {format_commit(bisection.culprit)}")
            return
        if is_first:
            _print_verdict(bisection)
        if bisection.why and not self._has_why:
            for line in why_lines(bisection.why):
                say(f"  {line}")
                self._has_why = True

    def finish(self) -> None:
        if self._known and self._as_json:
            print_json(self._known)
        elif self._known and len(self._known.steps) > 1:
            say("steps, the largest first:")
            for each in self._known.steps:
                size = _ratio(each.comparison.ratio, each.comparison.interval)
                say(f"  {format_commit(each.commit)}  {size}  {each.subject}".rstrip())


def print_bisection(bisection: Bisection) -> None:
    BisectionPrinter(as_json=False).update(bisection)


def _print_verdict(bisection: Bisection) -> None:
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
    if bisection.merge_base:
        base = format_commit(bisection.merge_base)
        say(f"  the good end is on another branch, so the search began at the merge base, {base}")
    if bisection.confirmation and bisection.confirmation.near_threshold:
        say("  the change is real, but too near the threshold to call")
    if bisection.note:
        say(f"  {bisection.note}")
    if bisection.unexplained and abs(bisection.unexplained - 1) > _LEAST_UNEXPLAINED:
        say(f"  left unexplained between the ends: {format_ratio(bisection.unexplained)}")
    if bisection.why:
        _print_change(bisection.why)


def _size(bisection: Bisection) -> str:
    if bisection.failure:
        return f"fails: {bisection.failure}"
    if bisection.ratio is None and not bisection.confirmation:
        return "has no ratio yet"
    return _ratio(bisection.ratio, bisection.interval)


def _ratio(ratio: float | None, interval: Interval | None) -> str:
    if ratio is None:
        return "moves from zero"
    low, high = interval or (0, 0)
    return format_ratio(ratio) + f" ({format_interval(interval)})" * (low != high)


def _print_change(why: Why) -> None:
    if why.author or why.files:
        say(f"  author:  {why.author}")
        say(f"  message: {why.message.partition(chr(10))[0]}")
        say(f"  files:   {_some(why.files)}")
    if why.packages:
        say(f"  packages: {format_packages(why.packages, _MOST_NAMED)}")


def _some(names: Sequence[str], most: int = _MOST_NAMED) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
