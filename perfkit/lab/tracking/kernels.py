"""Compares the kernels that engines ran on two sides: names and counts first, and then times."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median_low
from typing import Any

from perfkit.lab.tracking.part_times import are_apart, fits_in
from perfkit.tracker.formatting import format_value
from perfkit.tracker.measuring.tasks import Pair
from perfkit.tracker.storage.records import KernelChange

Key = tuple[str, str, str]
"""An engine, an op and the kernel that ran it."""

_MOST_KERNELS = 40
_MOST_CLAUSES = 4
_MOST_NAMED = 2
_LEAST_TIMED_CALLS = 3
# A time is listed only if it makes up this share of the benchmark's change.
_LEAST_SHARE = 0.1
_NOUNS = {
    **dict.fromkeys(("conv1d", "conv2d", "conv3d", "conv", "convolution"), "convolution"),
    **dict.fromkeys(("matmul", "inner_product"), "matrix product"),
    "reorder": "reorder",
    "copy": "tensor copy",
}


def kernel_changes(before: Sequence[Any], after: Sequence[Any], whole: Pair) -> list[KernelChange]:
    """Each side lists, for each call, `[engine, op, kernel, seconds]` for each run of a kernel."""
    if not (before and after):
        return []
    old, new = _by_kernel(before), _by_kernel(after)
    found = []
    for key in sorted(old.keys() | new.keys()):
        runs = [each.get(key, [[]]) for each in (old, new)]
        counts = [[len(call) for call in side] for side in runs]
        # The first call is slowed by the counting of functions.
        times = [[sum(call) for call in side[len(side) > 1 :]] for side in runs]
        seconds = min(times[0]), min(times[1])
        is_timed = min(len(before), len(after)) > _LEAST_TIMED_CALLS and fits_in(seconds, whole)
        share = (seconds[1] - seconds[0]) / ((whole.after - whole.before) or float("inf"))
        is_slower = is_timed and share > _LEAST_SHARE and are_apart(*times)
        if is_slower or max(counts[0]) < min(counts[1]) or max(counts[1]) < min(counts[0]):
            change = KernelChange(
                engine=key[0],
                op=key[1],
                kernel=key[2],
                before=median_low(counts[0]),
                after=median_low(counts[1]),
                seconds=seconds if is_slower else None,
            )
            found.append((abs(seconds[1] - seconds[0]), change))
    return [change for _, change in sorted(found, key=lambda each: -each[0])][:_MOST_KERNELS]


def kernel_clauses(changes: Sequence[KernelChange]) -> list[str]:
    """Say first which ops changed their kernel, then which run more or less, then which slowed."""
    by_op: dict[tuple[str, str], list[KernelChange]] = defaultdict(list)
    for each in changes:
        by_op[each.engine, each.op].append(each)
    moves = {key: move for key, group in by_op.items() if (move := _move(group))}
    # torch and oneDNN both see a convolution, and once is enough.
    told = {_noun(op): move for (_, op), move in reversed(moves.items())}
    clauses = [*reversed(told.values())]
    for (_, op), group in by_op.items():
        net = round(sum(each.after - each.before for each in group))
        if net and _noun(op) not in told:
            told[_noun(op)] = f"{abs(net)} {'more' if net > 0 else 'fewer'} {_noun(op, abs(net))}"
            clauses.append(told[_noun(op)])
    clauses += _slowed(changes)
    more = [f"and {len(clauses) - _MOST_CLAUSES} more changes"] * (len(clauses) > _MOST_CLAUSES + 1)
    return [*clauses[:_MOST_CLAUSES], *more] if more else clauses


def _by_kernel(calls: Sequence[Any]) -> dict[Key, list[list[float]]]:
    found: dict[Key, list[list[float]]] = defaultdict(lambda: [[] for _ in calls])
    for number, call in enumerate(calls):
        for engine, op, kernel, seconds in call:
            found[engine, op, kernel][number].append(seconds)
    return found


def _move(group: list[KernelChange]) -> str | None:
    """A reorder's kernel follows from the layouts round it, so only their number tells."""
    left = [each for each in group if each.after < each.before]
    joined = [each for each in group if each.after > each.before]
    count = round(min(sum(abs(at.after - at.before) for at in each) for each in (left, joined)))
    if not count or group[0].op == "reorder":
        return None
    start = f"{count} {_noun(group[0].op, count)}"
    was, now = ([_is_onednn(each) for each in side] for side in (left, joined))
    if all(was) and not any(now):
        return f"{start} left oneDNN for {_kernels(joined)}"
    if all(now) and not any(was):
        return f"{start} moved from {_kernels(left)} to oneDNN"
    return f"{start} moved from {_kernels(left)} to {_kernels(joined)}"


def _slowed(changes: Sequence[KernelChange]) -> Iterator[str]:
    for each in changes:
        if each.seconds and each.before == each.after:
            before, after = (format_value(at, "seconds") for at in each.seconds)
            name = each.op if each.op == each.kernel else f"{each.op} ({each.kernel})"
            yield f"{name} runs as often, and went from {before} to {after}"


def _is_onednn(change: KernelChange) -> bool:
    return change.engine == "oneDNN" or "mkldnn" in change.kernel or "onednn" in change.kernel


def _kernels(group: list[KernelChange]) -> str:
    names = [each.kernel for each in group]
    more = [f"{len(names) - _MOST_NAMED} more"] * (len(names) > _MOST_NAMED)
    return " and ".join([", ".join(names[:_MOST_NAMED]), *more] if more else names)


def _noun(op: str, count: int = 1) -> str:
    noun = _NOUNS.get(op.lower(), f"{op} call")
    return noun if count == 1 else f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
