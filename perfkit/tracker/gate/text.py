"""A comparison in words: the rows of its table, and a comment for a pull request."""

import math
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
MAX_COMMENT_CHARACTERS = 60_000
_MOST_ROWS = 60
_MAX_TEXT_CHARACTERS = 400
HEADER = ("benchmark", "verdict", "before", "after", "change", "95% interval", "pairs")


def comparison_cells(comparison: Comparison) -> list[str]:
    """Give a row under `HEADER`."""
    name, verdict = _short(comparison.benchmark), comparison.verdict + " (muted)" * comparison.muted
    if comparison.basis in ("unchanged", "unreached"):
        return [name, verdict, "", "", comparison.basis, "", "0"]
    before = median(comparison.before) if comparison.before else None
    after = median(comparison.after) if comparison.after else None
    if before and comparison.ratio:
        after = before * comparison.ratio  # Two medians need not agree with the paired ratio.
    is_exact = comparison.interval is not None and comparison.pairs == 1
    return [
        name,
        verdict,
        *("" if each is None else format_value(each, comparison.unit) for each in (before, after)),
        format_ratio(comparison.ratio) if comparison.ratio or not comparison.note else "no value",
        "exact" if is_exact else format_interval(comparison.interval),
        str(comparison.pairs),
    ]


def tally(result: CompareResult) -> str:
    counts = Counter(
        "muted" if each.muted else each.basis if each.basis == "unreached" else each.verdict
        for each in result.benchmarks
    )
    nouns = ("regression", "improvement")
    return ", ".join(
        format_count(count, word) if word in nouns else f"{count} {word}"
        for word, count in counts.items()
    )


def summary(result: CompareResult) -> str:
    """Say what is known of the whole suite, even if the budget ran out."""
    if all(each.basis == "unchanged" for each in result.benchmarks):
        return "Nothing that the benchmarks run or read has changed."
    if result.verdict == "regression":
        return ""
    if result.bound is None:
        return "Some benchmarks have no bound yet."
    if result.bound == 1:
        return "Nothing is worse."
    units = {each.unit for each in result.benchmarks if each.basis != "unchanged"}
    word = "slower" if units == {"seconds"} else "worse"
    return f"Nothing is more than {format_ratio(result.bound).lstrip('+')} {word}."


def notes(result: CompareResult) -> list[tuple[str, str]]:
    """Say what is wrong with each benchmark. Those that share a note are named together."""
    named: dict[str, list[str]] = {}
    for each in result.benchmarks:
        near = "the change is real, but too near the threshold to call" * each.near_threshold
        if note := each.note or near:
            named.setdefault(note, []).append(each.benchmark)
    found = [
        (_short(first) + (f" and {len(others)} more" if others else ""), note)
        for note, (first, *others) in named.items()
    ]
    return found + [(_short(name), f"left out, {why}") for name, why in result.skipped.items()]


def advice(result: CompareResult) -> str:
    if not any(
        at.verdict == "inconclusive" and not (at.note or at.muted) for at in result.benchmarks
    ):
        return ""
    if result.seconds_needed is None:
        return "To settle the rest, raise --budget."
    minutes = format_count(math.ceil(result.seconds_needed / 60), "minute")
    return f"The rest would take about {minutes} more: raise --budget, or else --threshold."


def as_markdown(result: CompareResult) -> str:
    """Fewer rows are shown until the comment is short enough."""
    comments = (_comment(result, rows) for rows in (_MOST_ROWS, 20, 5))
    fitting = (each for each in comments if len(each) <= MAX_COMMENT_CHARACTERS)
    return next(fitting, None) or f"### perfkit: {tally(result)}"


def _comment(result: CompareResult, most: int) -> str:
    base, head = (code(format_commit(label)) for label in result.labels)
    is_counted = any(each.basis == "counted" for each in result.benchmarks)
    method = "by counting instructions" if is_counted else "in random alternation"
    unreached = [each for each in result.benchmarks if each.basis == "unreached"]
    reached = [each for each in result.benchmarks if each.basis != "unreached"]
    notable = [each for each in reached if _is_notable(each)]
    rest = [each for each in reached if not _is_notable(each)]
    folded = {
        "unreached benchmark": unreached,
        "unsettled benchmark": [each for each in rest if each.verdict == "inconclusive"],
        "quiet benchmark": [each for each in rest if each.verdict != "inconclusive"],
    }
    parts = [
        f"### perfkit: {tally(result)}",
        f"Compared {head} against {base}, {method}. {summary(result)} {advice(result)}".strip(),
    ]
    if result.packages:
        parts.append(f"The packages differ: {code(format_packages(result.packages))}.")
    parts += [f"Note: {code(warning)}" for warning in result.warnings]
    if notable:
        parts.append(_table(notable, most))
    for each in notable:
        if each.why:
            parts += [
                f"Why {code(_short(each.benchmark))} regressed:",
                code_block(why_lines(each.why)),
            ]
    if listed := notes(result)[:most]:
        parts.append("\n".join(f"- {code(name)}: {code(_short(note))}" for name, note in listed))
    for noun, hidden in folded.items():
        if hidden:
            parts.append(f"<details><summary>{format_count(len(hidden), noun)}</summary>")
            parts += [_table(hidden, most), "</details>"]
    return "\n\n".join(parts)


def _is_notable(comparison: Comparison) -> bool:
    """An open verdict is folded away, unless it has a note or its interval excludes 1."""
    if comparison.verdict != "inconclusive" or comparison.note:
        return comparison.verdict != "same"
    return (
        comparison.interval is not None and not comparison.interval[0] < 1 < comparison.interval[1]
    )


def _short(text: str) -> str:
    """asv puts the whole of a parameter into a benchmark's name."""
    return text if len(text) <= _MAX_TEXT_CHARACTERS else f"{text[: _MAX_TEXT_CHARACTERS - 1]}…"


def _table(comparisons: list[Comparison], most: int) -> str:
    rows = []
    for each in comparisons[:most]:
        name, verdict, before, after, *figures = comparison_cells(each)
        # A value ends in its unit, which is the suite's own text.
        rows.append([code(name), verdict, before and code(before), after and code(after), *figures])
    more = len(comparisons) - len(rows)
    return table(HEADER, rows) + (f"\n\nAnd {more} more." if more else "")
