"""A graph's difference and the variants' figures, as text for summaries and the terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from perfkit.cpu import cpu_of_kind, this_cpu
from perfkit.lab.tracking.graph_difference import AttributeChange, GraphDifference
from perfkit.lab.tracking.tradeoffs import Tradeoff
from perfkit.lab.tracking.variants import VariantRow
from perfkit.tracker.extension import TextTable
from perfkit.tracker.formatting import format_count, format_ratio, format_value

_MOST_NAMED = 6
_HEADER = (
    "model",
    "engine",
    "variant",
    "time",
    "against first",
    "memory",
    "error",
    "conversions",
    "converted",
    "candidates",
)


def findings(graph: GraphDifference, *, is_regression: bool) -> list[str]:
    found = []
    if graph.precision_changes:
        moves = Counter((change.op, change.after) for change in graph.precision_changes)
        (op, precision), count = moves.most_common(1)[0]
        found.append(f"{format_count(count, f'{op} node')} moved to {precision}")
    for each in _distinct(graph.attribute_changes)[:2]:
        found.append(f"{each.op}'s {each.attribute} went from {_shift(each, 'to')}")
    if graph.divergences:
        found.append(f"values first diverge at {graph.divergences[0].node}")
    if net := len(graph.conversions_gained) - len(graph.conversions_lost):
        found.append(
            f"{format_count(abs(net), 'conversion')} {'more' if net > 0 else 'fewer'} in all"
        )
    # An op that got faster explains no regression.
    times = graph.time_changes
    if change := next((c for c in times if (c.after > c.before) == is_regression), None):
        before, after = (format_value(each, "seconds") for each in (change.before, change.after))
        found.append(f"{change.op} went from {before} to {after}")
    return found


def difference_lines(graph: GraphDifference) -> Iterator[str]:
    runs = groupby(
        graph.precision_changes, lambda each: (each.op, each.before, each.after, each.rule)
    )
    for (op, before, after, rule), changes in runs:
        under = f" (rule {rule})" if rule else ""
        yield f"{op} {before} → {after}{under}: {_some([each.node for each in changes])}"
    for listed in (graph.attribute_changes, graph.kernel_changes):
        for one in _distinct(listed)[:_MOST_NAMED]:
            nodes = _some([each.node for each in listed if _kind(each) == _kind(one)])
            yield f"{one.op} {one.attribute} {_shift(one, '→')}: {nodes}"
    if graph.conversions_gained or graph.conversions_lost:
        gained, lost = len(graph.conversions_gained), len(graph.conversions_lost)
        yield f"conversions: {gained} gained, {lost} lost"
    if graph.divergences:
        first = graph.divergences[0]
        nodes = _some([each.node for each in graph.divergences])
        yield f"values first diverge at {first.op} (relative error {first.error:.3g}): {nodes}"
    for change in graph.time_changes[:3]:
        times = " → ".join(format_value(each, "seconds") for each in (change.before, change.after))
        direction = "slower" if change.after > change.before else "faster"
        yield f"{direction}: {change.node} ({change.op}), {times}"


def _kind(change: AttributeChange) -> tuple[object, ...]:
    return change.op, change.attribute, change.before, change.after


def _distinct(changes: list[AttributeChange]) -> list[AttributeChange]:
    """Keep the first change of each kind."""
    firsts: dict[tuple[object, ...], AttributeChange] = {}
    for change in changes:
        firsts.setdefault(_kind(change), change)
    return list(firsts.values())


def _shift(change: AttributeChange, link: str) -> str:
    before, after = (
        f"{each:g}" if isinstance(each, float) else f"{each:,}" if type(each) is int else str(each)
        for each in (change.before, change.after)
    )
    return f"{before} {link} {after}"


def variant_tables(tradeoffs: Sequence[Tradeoff], machine: str) -> list[TextTable]:
    # A variant that `--bench` has always left out would be an empty row.
    rows = [
        _cells(each, row)
        for each in tradeoffs
        for row in each.rows
        if each.machine == machine
        and any(len(s.values) or len(s.failed) for s in row.series.values())
    ]
    cpu = cpu_of_kind(machine) or this_cpu()
    caveat = "" if cpu.has_fast_bf16 else "; bf16 is not expected to be faster here"
    title = f"The newest commit on {machine}, bf16 path {cpu.bf16_path}{caveat}"
    return [TextTable(title, _HEADER, rows, _HEADER[3:])] if rows else []


def _cells(tradeoff: Tradeoff, row: VariantRow) -> list[str]:
    figures = [
        (row.time, "seconds"),
        (row.memory, "bytes"),
        (row.error, ""),
        (row.conversions, ""),
        (row.converted_bytes, "bytes"),
        (row.candidates, ""),
    ]
    time, *rest = ("" if value is None else format_value(value, unit) for value, unit in figures)
    against = ""
    if found := tradeoff.against_first.get(row.variant):
        against = format_ratio(found.ratio) if found.is_clear else found.verdict
    return [row.model, row.engine, row.variant + " (WRONG)" * row.is_wrong, time, against, *rest]


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
