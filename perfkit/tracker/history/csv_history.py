"""A history from a CSV file with a row for each value, oldest first."""

import heapq
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from perfkit.tracker.git import Commit
from perfkit.tracker.history.csv_table import parse_dates, read_table
from perfkit.tracker.history.series import History, Series
from perfkit.tracker.history.suite import SuiteInfo
from perfkit.tracker.history.timeline import Timeline
from perfkit.tracker.project import Project
from perfkit.tracker.selection import Selection
from perfkit.tracker.storage.records import SeriesKey

_KEY = list(SeriesKey._fields)


def read_csv(path: Path, project: Project | None, bench: Selection) -> History:
    table = read_table(path)
    warnings = _case_warnings(path, table)
    commits = _ordered_commits(path, table, warnings)
    timeline = Timeline(commits)
    suite = SuiteInfo.of({}, project, timeline, warnings)
    table["position"] = table["commit"].map(timeline.position_of).astype(np.int32)
    table = table[np.isfinite(table["value"])]
    # Several values for one commit count as their median.
    points = table.groupby([*_KEY, "position"], observed=True, as_index=False)["value"].median()
    positions, values = points["position"].to_numpy(), points["value"].to_numpy()
    units = table.groupby(_KEY, observed=True)["unit"].last().to_dict()
    series = []
    for names, rows in sorted(points.groupby(_KEY, observed=True).indices.items()):
        key = SeriesKey(*cast(tuple[str, str, str], names))
        if bench.matches(key.benchmark):
            name = key.benchmark.partition("(")[0]
            series.append(
                Series(
                    key,
                    positions[rows],
                    values[rows],
                    name=name,
                    unit=units[key],
                    declaration=suite.declaration(name, key.benchmark),
                    watched_from=suite.watched_from(key.benchmark),
                )
            )
    return History(timeline, series, warnings)


def _case_warnings(path: Path, table: pd.DataFrame) -> list[str]:
    """Names may really differ in case alone, so they are not merged; more often it is a slip."""
    warnings = []
    for title in (*_KEY, "commit"):
        first: dict[str, str] = {}
        for text in table[title].unique():
            if (other := first.setdefault(text.casefold(), text)) != text:
                warnings.append(
                    f"{path} has both {other!r} and {text!r}, which are kept apart; "
                    f"if they are one {title}, write them in one letter case"
                )
                break
    return warnings


def _ordered_commits(path: Path, table: pd.DataFrame, warnings: list[str]) -> list[Commit]:
    first_rows = table.drop_duplicates("commit").iloc[_merged_order(table, warnings)]
    dates = parse_dates(first_rows["date"].astype(str))
    if dates is None:
        warnings.append(f"the dates in {path} are ignored; write them like 2024-01-31")
        dates = pd.Series(np.nan, first_rows.index)
    moves = dates.dropna().diff()
    commits = [
        Commit(name, None if np.isnan(date) else date)
        for name, date in zip(first_rows["commit"], dates, strict=True)
    ]
    if (moves < 0).sum() > 9 * (moves > 0).sum():
        warnings.append(f"the dates in {path} run from new to old, so it is read from the end")
        commits.reverse()
    return commits


def _merged_order(table: pd.DataFrame, warnings: list[str]) -> list[int]:
    """One order of all commits that agrees with each series, though each may lack some.

    Commits are numbered by first appearance, which decides where the series do not or disagree.
    """
    rows = table[_KEY].assign(commit=pd.factorize(table["commit"])[0]).drop_duplicates()
    earlier = rows.groupby(_KEY, observed=True)["commit"].shift(fill_value=-1)
    by_appearance = list(range(rows["commit"].nunique()))
    if (earlier < rows["commit"]).all():
        return by_appearance
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for commit, before in set(zip(rows["commit"], earlier, strict=True)):
        sorter.add(commit, before)
    try:
        sorter.prepare()
    except CycleError:
        warnings.append("the series list their commits in different orders; the first one counts")
        return by_appearance
    ready: list[int] = []
    order = []
    while sorter.is_active():
        for commit in sorter.get_ready():
            heapq.heappush(ready, commit)
        order.append(heapq.heappop(ready))
        sorter.done(order[-1])
    return order[1:]
