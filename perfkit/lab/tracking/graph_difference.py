"""Compares the descriptions of one benchmark at two commits."""

import math

import numpy as np

from perfkit.lab.tracking.description import CONVERSION_OPS, Attribute, DescribedNode, Description
from perfkit.lab.tracking.part_times import TIME_FACTOR, are_apart, fits_in
from perfkit.tracker.measuring.tasks import Pair
from perfkit.tracker.storage.records import Record

# Rounding to bf16 moves values by up to 0.4%, and a chain of such nodes by a few times that.
_BEYOND_ROUNDING = 0.05
_BEYOND_REORDERING = 1e-5
# A node's time counts as changed only if it moved by this share of the whole.
_TIME_SHARE = 0.015
_MOST_LISTED = 12


class PrecisionChange(Record):
    node: str
    op: str
    before: str
    after: str
    rule: str | None
    reason: str


class AttributeChange(Record):
    node: str
    op: str
    attribute: str
    before: Attribute
    after: Attribute


class TimeChange(Record):
    node: str
    op: str
    before: float
    after: float


class Divergence(Record):
    node: str
    op: str
    error: float
    """The relative L2 distance between the node's sampled values at the two commits."""


class GraphDifference(Record):
    precision_changes: list[PrecisionChange]
    conversions_gained: list[str]
    conversions_lost: list[str]
    time_changes: list[TimeChange]
    """Largest first."""
    divergences: list[Divergence]
    """Where values first part, in order of execution."""
    attribute_changes: list[AttributeChange] = []
    """In order of execution. An NMS node's `candidates` count as an attribute."""
    kernel_changes: list[AttributeChange] = []


def graph_difference(
    before: Description, after: Description, seconds: Pair | None = None
) -> GraphDifference:
    """`seconds` are the times of the whole, from paired runs."""
    old = {node.name: node for node in before.nodes}
    new = {node.name: node for node in after.nodes}
    common = [(old[name], node) for name, node in new.items() if name in old]
    computing = [(was, now) for was, now in common if now.op not in CONVERSION_OPS]
    return GraphDifference(
        precision_changes=[
            _precision_change(was, now) for was, now in computing if was.precision != now.precision
        ],
        conversions_gained=_conversions_only_in(new, old),
        conversions_lost=_conversions_only_in(old, new),
        time_changes=_borne_out(_time_changes(before, after, computing), seconds),
        divergences=_first_divergences(computing),
        attribute_changes=[
            _attribute_change(now, name, was.attrs[name], value)
            for was, now in computing
            for name, value in now.attrs.items()
            if was.attrs.get(name, value) != value
        ],
        kernel_changes=[
            _attribute_change(now, "kernel", was.kernel, now.kernel)
            for was, now in computing
            if was.kernel
            and now.kernel
            and was.kernel != now.kernel
            and was.precision == now.precision
        ],
    )


def _attribute_change(
    node: DescribedNode, name: str, before: Attribute, after: Attribute
) -> AttributeChange:
    return AttributeChange(node=node.name, op=node.op, attribute=name, before=before, after=after)


def _precision_change(was: DescribedNode, now: DescribedNode) -> PrecisionChange:
    if (was.rule, was.reason) == (now.rule, now.reason) and was.kernel:
        # The same was asked on both sides, so the engine decided otherwise.
        change = {"before": was.precision, "after": now.precision}
        return PrecisionChange(
            node=now.name,
            op=now.op,
            **change,
            rule=now.rule,
            reason="the engine placed it otherwise",
        )
    # A rule that was switched off is named only by the side on which it still held.
    lifted = was.rule is not None and (now.rule is None or was.precision == "fp32")
    return PrecisionChange(
        node=now.name,
        op=now.op,
        before=was.precision,
        after=now.precision,
        rule=was.rule if lifted else now.rule,
        reason=f"no longer holds: {was.reason}" if lifted else now.reason or "",
    )


def _conversions_only_in(
    one: dict[str, DescribedNode], other: dict[str, DescribedNode]
) -> list[str]:
    return [name for name, node in one.items() if node.op in CONVERSION_OPS and name not in other]


def _time_changes(
    before: Description, after: Description, computing: list[tuple[DescribedNode, DescribedNode]]
) -> list[TimeChange]:
    timed = [(was, now) for was, now in computing if _typical(was) > 0 and _typical(now) > 0]
    if not timed:
        return []
    # The two commits were profiled one after the other, so the machine's pace may have changed.
    # Most nodes have not, which gives the correction, where there are enough of them to tell.
    ratios = [_typical(now) / _typical(was) for was, now in timed]
    pace = float(np.median(ratios)) if len(timed) >= 10 else 1.0
    changes = [
        TimeChange(node=now.name, op=now.op, before=_typical(was), after=_typical(now) / pace)
        for was, now in timed
        if are_apart(was.seconds, [each / pace for each in now.seconds])
    ]
    changes += _unmatched_times(before, after, {now.name for _, now in timed}, pace)
    least = _TIME_SHARE * max(sum(map(_typical, each.nodes)) for each in (before, after))
    notable = [
        change
        for change in changes
        if abs(change.after - change.before) > least
        and max(change.before, change.after) > TIME_FACTOR * min(change.before, change.after)
    ]
    return sorted(notable, key=lambda change: -abs(change.after - change.before))[:_MOST_LISTED]


def _borne_out(changes: list[TimeChange], seconds: Pair | None) -> list[TimeChange]:
    """Keep the changes that the paired runs leave room for. Nodes are timed once, and unpaired."""
    if seconds is None:
        return changes
    fitting = [each for each in changes if fits_in((each.before, each.after), seconds)]
    whole, net = seconds.after - seconds.before, sum(each.after - each.before for each in fitting)
    return [each for each in fitting if net * whole > 0 or (each.after - each.before) * whole > 0]


def _unmatched_times(
    before: Description, after: Description, matched: set[str], pace: float
) -> list[TimeChange]:
    """Add up by op the conversions and the nodes that only one side has, since each is small."""

    def total(description: Description, op: str) -> float:
        rest = (node for node in description.nodes if node.op == op and node.name not in matched)
        return sum(map(_typical, rest))

    ops = {node.op for node in [*before.nodes, *after.nodes] if node.name not in matched}
    return [
        TimeChange(
            node=f"all {op} nodes" if op in CONVERSION_OPS else f"added or removed {op} nodes",
            op=op,
            before=total(before, op),
            after=total(after, op) / pace,
        )
        for op in sorted(ops)
    ]


def _typical(node: DescribedNode) -> float:
    """Take the least, since interruptions only ever add time."""
    return min(node.seconds, default=0.0)


def _first_divergences(computing: list[tuple[DescribedNode, DescribedNode]]) -> list[Divergence]:
    """Find the first node to differ, and later ones of its op that diverge as sharply alone."""
    computing = [(was, now) for was, now in computing if _same_result(was, now)]
    errors = [_distance(was.values, now.values) for was, now in computing]
    floor = (
        _BEYOND_ROUNDING if max(errors, default=0) > 10 * _BEYOND_ROUNDING else _BEYOND_REORDERING
    )
    parted = [
        Divergence(node=now.name, op=now.op, error=error)
        for (_, now), error in zip(computing, errors, strict=True)
        if error > floor
    ]
    if not parted:
        return []
    altered = {
        now.name
        for was, now in computing
        if was.precision != now.precision or (was.attrs and was.attrs != now.attrs)
    }
    first, *later = parted
    siblings = [each for each in later if each.op == first.op and each.node in altered]
    return [first, *siblings][:_MOST_LISTED]


def _same_result(was: DescribedNode, now: DescribedNode) -> bool:
    """Tell whether both compute the same value. A node that fused one more op does not."""
    return was.result is None or now.result is None or was.result == now.result


def _distance(before: list[float], after: list[float]) -> float:
    if len(before) != len(after):
        return 0.0
    old, new = np.array(before), np.array(after)
    if np.array_equal(old, new, equal_nan=True):
        return 0.0
    with np.errstate(all="ignore"):
        distance = float(np.linalg.norm(new - old) / np.linalg.norm(old))
    # From zeros, or to NaN: as far as can be, and still a number in JSON.
    return distance if math.isfinite(distance) else 1e30
