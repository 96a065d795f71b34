"""A comparison as a comment for a pull request."""

from collections import Counter
from statistics import median

from perfkit.tracker.formatting import format_commit, format_interval, format_ratio, format_value
from perfkit.tracker.markdown import code, table
from perfkit.tracker.storage.records import Comparison
from perfkit.tracker.verdicts.gate import CompareResult

# GitHub refuses a comment of more than 65,536 characters.
_MOST_ROWS = 60
HEADER = ("benchmark", "verdict", "before", "after", "change", "95% interval", "pairs")


def comparison_cells(comparison: Comparison) -> list[str]:
    """A row under `HEADER`."""
    values = (comparison.before, comparison.after)
    is_exact = comparison.interval is not None and comparison.pairs == 1
    return [
        comparison.benchmark,
        comparison.verdict,
        *(format_value(median(each), comparison.unit) if each else "" for each in values),
        "fails" if comparison.note else format_ratio(comparison.ratio),
        "exact" if is_exact else format_interval(comparison.interval),
        str(comparison.pairs),
    ]


def tally(result: CompareResult) -> str:
    counts = Counter(each.verdict for each in result.benchmarks)
    nouns = ("regression", "improvement")
    return ", ".join(
        f"{count} {verdict}{'s' * (count > 1 and verdict in nouns)}"
        for verdict, count in counts.items()
    )


def as_markdown(result: CompareResult) -> str:
    head = code(format_commit(result.head)) if result.head else "The working tree"
    notable = [each for each in result.benchmarks if each.verdict != "same"]
    same = [each for each in result.benchmarks if each.verdict == "same"]
    parts = [
        f"### perfkit: {tally(result)}",
        f"{head} against {code(format_commit(result.base))}, timed in random alternation.",
    ]
    if notable:
        parts.append(_table(notable))
    notes = {each.benchmark: each.note for each in notable if each.note} | result.skipped
    if notes:
        listed = list(notes.items())[:_MOST_ROWS]
        parts.append("\n".join(f"- {code(name)}: {code(note)}" for name, note in listed))
    if same:
        parts.append(f"<details><summary>{len(same)} unchanged</summary>")
        parts += [_table(same), "</details>"]
    return "\n\n".join(parts)


def _table(comparisons: list[Comparison]) -> str:
    rows = []
    for each in comparisons[:_MOST_ROWS]:
        name, verdict, before, after, *figures = comparison_cells(each)
        # A value ends in its unit, which is the suite's own text.
        rows.append([code(name), verdict, before and code(before), after and code(after), *figures])
    more = len(comparisons) - len(rows)
    return table(HEADER, rows) + (f"\n\nAnd {more} more." if more else "")
