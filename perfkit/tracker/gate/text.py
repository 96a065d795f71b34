"""A comparison in words: the rows of its table, and a comment for a pull request."""

from collections import Counter
from statistics import median

from perfkit.tracker.formatting import (
    format_commit,
    format_count,
    format_interval,
    format_packages,
    format_ratio,
    format_value,
)
from perfkit.tracker.gate.run import CompareResult
from perfkit.tracker.markdown import code, code_block, table
from perfkit.tracker.storage.records import Comparison
from perfkit.tracker.why.text import why_lines

# GitHub refuses a comment of more than 65,536 characters.
_MOST_ROWS = 60
HEADER = ("benchmark", "verdict", "before", "after", "change", "95% interval", "pairs")


def comparison_cells(comparison: Comparison) -> list[str]:
    """Give a row under `HEADER`."""
    name, verdict = comparison.benchmark, comparison.verdict + " (muted)" * comparison.muted
    if comparison.basis == "unchanged":
        return [name, verdict, "", "", "unchanged", "", "0"]
    before = median(comparison.before) if comparison.before else None
    after = median(comparison.after) if comparison.after else None
    if before and comparison.ratio:
        after = before * comparison.ratio  # Two medians need not agree with the paired ratio.
    is_exact = comparison.interval is not None and comparison.pairs == 1
    return [
        name,
        verdict,
        *("" if each is None else format_value(each, comparison.unit) for each in (before, after)),
        "fails" if comparison.note else format_ratio(comparison.ratio),
        "exact" if is_exact else format_interval(comparison.interval),
        str(comparison.pairs),
    ]


def tally(result: CompareResult) -> str:
    counts = Counter("muted" if each.muted else each.verdict for each in result.benchmarks)
    nouns = ("regression", "improvement")
    return ", ".join(
        format_count(count, word) if word in nouns else f"{count} {word}"
        for word, count in counts.items()
    )


def summary(result: CompareResult) -> str:
    """Say what is known of the whole suite, even if the budget ran out."""
    if all(each.basis == "unchanged" for each in result.benchmarks):
        return "Nothing that the benchmarks load or read has changed."
    if result.verdict == "regression":
        return ""
    if result.bound is None:
        return "Some benchmarks have no bound yet."
    if result.bound == 1:
        return "Nothing is worse."
    units = {each.unit for each in result.benchmarks if each.basis != "unchanged"}
    word = "slower" if units == {"seconds"} else "worse"
    return f"Nothing is more than {format_ratio(result.bound).lstrip('+')} {word}."


def as_markdown(result: CompareResult) -> str:
    base, head = (code(format_commit(label)) for label in result.labels)
    is_counted = any(each.basis == "counted" for each in result.benchmarks)
    method = "by counting instructions" if is_counted else "in random alternation"
    notable = [each for each in result.benchmarks if _is_notable(each)]
    quiet = [each for each in result.benchmarks if not _is_notable(each)]
    parts = [
        f"### perfkit: {tally(result)}",
        f"Compared {head} against {base}, {method}. {summary(result)}".strip(),
    ]
    if result.packages:
        parts.append(f"The packages differ: {code(format_packages(result.packages))}.")
    parts += [f"Note: {code(warning)}" for warning in result.warnings]
    if notable:
        parts.append(_table(notable))
    for each in notable:
        if each.why:
            parts += [f"Why {code(each.benchmark)} regressed:", code_block(why_lines(each.why))]
    notes = {each.benchmark: each.note for each in notable if each.note} | result.skipped
    if notes:
        listed = list(notes.items())[:_MOST_ROWS]
        parts.append("\n".join(f"- {code(name)}: {code(note)}" for name, note in listed))
    if quiet:
        parts.append(f"<details><summary>{format_count(len(quiet), 'quiet benchmark')}</summary>")
        parts += [_table(quiet), "</details>"]
    return "\n\n".join(parts)


def _is_notable(comparison: Comparison) -> bool:
    """An open verdict is quiet unless its benchmark fails or its interval excludes no change."""
    if comparison.verdict != "inconclusive" or comparison.note:
        return comparison.verdict != "same"
    return (
        comparison.interval is not None and not comparison.interval[0] < 1 < comparison.interval[1]
    )


def _table(comparisons: list[Comparison]) -> str:
    rows = []
    for each in comparisons[:_MOST_ROWS]:
        name, verdict, before, after, *figures = comparison_cells(each)
        # A value ends in its unit, which is the suite's own text.
        rows.append([code(name), verdict, before and code(before), after and code(after), *figures])
    more = len(comparisons) - len(rows)
    return table(HEADER, rows) + (f"\n\nAnd {more} more." if more else "")
