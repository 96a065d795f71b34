"""A history from a CSV file with a row for each value, oldest first."""

import heapq
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from perfkit.tracker.git import Commit
from perfkit.tracker.history.csv_cells import parse_dates, parse_values
from perfkit.tracker.history.csv_table import CsvTable, read_table
from perfkit.tracker.history.series import History, Series
from perfkit.tracker.history.suite import Suite
from perfkit.tracker.history.timeline import Timeline
from perfkit.tracker.project import Project
from perfkit.tracker.selection import Selection
from perfkit.tracker.storage.records import SeriesKey

Indices = NDArray[np.int64]


def read_csv(path: Path, project: Project | None, bench: Selection) -> History:
    table = read_table(path)
    values = parse_values(path, table)
    warnings = _case_warnings(path, table)
    rows_of = _rows_by_series(table)
    names, codes = table.labels["commit"].texts, table.labels["commit"].codes
    dates = _commit_dates(path, table, warnings)
    order = _merged_order([codes[rows] for rows in rows_of.values()], len(names), warnings)
    if _runs_backwards([dates[code] for code in order]):
        warnings.append(f"the dates in {path} run from new to old, so it is read from the end")
        order.reverse()
    commits = [Commit(names[code], dates[code]) for code in order]
    positions = np.argsort(order).astype(np.int32)[codes]

    suite = Suite.of({}, project, Timeline(commits), warnings)
    units = table.labels["unit"]
    series = []
    for key, rows in sorted(rows_of.items()):
        rows = rows[np.isfinite(values[rows])]
        if len(rows) and bench.matches(key.benchmark):
            name = key.benchmark.partition("(")[0]
            series.append(
                Series(
                    key,
                    *_one_a_commit(positions[rows], values[rows]),
                    name=name,
                    unit=units.texts[units.codes[rows[-1]]],
                    declaration=suite.declaration(name, key.benchmark),
                    watched_from=suite.watched_from(key.benchmark),
                )
            )
    return History(Timeline(commits), series, warnings)


def _case_warnings(path: Path, table: CsvTable) -> list[str]:
    """Names may really differ in case alone, so they are not merged; more often it is a slip."""
    warnings = []
    for title in (*SeriesKey._fields, "commit"):
        spellings = defaultdict(list)
        for text in dict.fromkeys(table.labels[title].texts):
            spellings[text.casefold()].append(text)
        if alike := next((each for each in spellings.values() if len(each) > 1), None):
            warnings.append(
                f"{path} has both {alike[0]!r} and {alike[1]!r}, which are kept apart; "
                f"if they are one {title}, write them in one letter case"
            )
    return warnings


def _rows_by_series(table: CsvTable) -> dict[SeriesKey, Indices]:
    if not table.values:
        return {}
    columns = [table.labels[title] for title in SeriesKey._fields]
    order = np.lexsort([column.codes for column in columns])
    differs = np.any([np.diff(column.codes[order]) for column in columns], axis=0)
    return {
        SeriesKey(*(column.texts[column.codes[rows[0]]] for column in columns)): rows
        for rows in np.split(order, np.flatnonzero(differs) + 1)
    }


def _commit_dates(path: Path, table: CsvTable, warnings: list[str]) -> list[float | None]:
    column = table.labels["date"]
    first_rows = np.unique(table.labels["commit"].codes, return_index=True)[1]
    dates = parse_dates([column.texts[code] for code in column.codes[first_rows]])
    if dates is None:
        warnings.append(f"the dates in {path} are ignored; write them like 2024-01-31")
    return dates or [None] * len(first_rows)


def _runs_backwards(dates: list[float | None]) -> bool:
    moves = [new - old for old, new in pairwise(filter(None, dates)) if new != old]
    return sum(move < 0 for move in moves) > 0.9 * len(moves)


def _merged_order(sequences: list[Indices], count: int, warnings: list[str]) -> list[int]:
    """One order of all commits that agrees with each series, though each may lack some.

    Commits are numbered by first appearance, which decides where the series do not or disagree.
    """
    if all((np.diff(sequence) >= 0).all() for sequence in sequences):
        return list(range(count))
    links = {link for each in sequences for link in pairwise(dict.fromkeys(each.tolist()))}
    followers = defaultdict(list)
    waits_for = [0] * count
    for earlier, later in links:
        followers[earlier].append(later)
        waits_for[later] += 1
    ready = [commit for commit in range(count) if not waits_for[commit]]
    placed: dict[int, None] = {}
    unplaced = (commit for commit in range(count) if commit not in placed)
    agreed = True
    while len(placed) < count:
        agreed = agreed and bool(ready)
        commit = heapq.heappop(ready) if ready else next(unplaced)
        placed[commit] = None
        for later in followers.pop(commit, ()):
            waits_for[later] -= 1
            if not waits_for[later] and later not in placed:
                heapq.heappush(ready, later)
    if not agreed:
        warnings.append("the series list their commits in different orders; the first one counts")
    return list(placed)


def _one_a_commit(
    positions: NDArray[np.int32], values: NDArray[np.float64]
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Sort by position; several values for one commit count as their median."""
    if (np.diff(positions) > 0).all():
        return positions, values
    values = values[np.lexsort((values, positions))]
    distinct, counts = np.unique(positions, return_counts=True)
    starts = np.cumsum(counts) - counts
    return distinct, values[starts + (counts - 1) // 2] / 2 + values[starts + counts // 2] / 2
