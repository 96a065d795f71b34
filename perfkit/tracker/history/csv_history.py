"""A history from a CSV file with a row for each value, oldest first."""

import heapq
from collections import defaultdict
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import ValidationError

from perfkit.tracker.git import Commit
from perfkit.tracker.history.annotations import Annotation, annotated
from perfkit.tracker.history.csv_table import parse_dates, read_table
from perfkit.tracker.history.series import Event, History, Series
from perfkit.tracker.history.suite import SuiteInfo
from perfkit.tracker.history.timeline import Timeline
from perfkit.tracker.project import Project
from perfkit.tracker.selection import Selection
from perfkit.tracker.storage.records import SeriesKey

_KEY = list(SeriesKey._fields)
_TIMES = {
    "ns nanosecond": 1e-9,
    "us microsecond": 1e-6,
    "ms millisecond": 1e-3,
    "s sec second": 1.0,
    "min minute": 60.0,
}
_SIZES = {"b byte": 1.0, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_UNITS = [
    {name: size for names, size in each.items() for name in names.split()}
    for each in (_TIMES, _SIZES)
]
_LEAST_EXPORT_COMMITS = 3


def read_csv(path: Path, project: Project | None, bench: Selection) -> History:
    table = read_table(path)
    warnings = _case_warnings(path, table)
    commits = _ordered_commits(path, table, warnings)
    timeline = Timeline(commits)
    suite = SuiteInfo.of({}, project, timeline, warnings)
    benchmarks = dict.fromkeys(table["benchmark"].unique())
    warnings += suite.alias_warnings(benchmarks)
    if present := suite.present_names(benchmarks):
        table["benchmark"] = table["benchmark"].astype(str).replace(present).astype("category")
    table["position"] = table["commit"].map(timeline.position_of).astype(np.int32)
    cells = _annotations(table)
    table = table[np.isfinite(table["value"])].sort_values("position", kind="stable")
    table = _in_one_unit(table)
    # Several values for one commit count as their median.
    by_point = table.groupby([*_KEY, "position"], observed=True, as_index=False)
    points = by_point.agg(value=("value", "median"), unit=("unit", "last"))
    positions, values = points["position"].to_numpy(), points["value"].to_numpy()
    units = points["unit"].to_numpy()
    series, hashes = [], [commit.hash for commit in commits]
    for names, rows in sorted(points.groupby(_KEY, observed=True).indices.items()):
        key = SeriesKey(*cast(tuple[str, str, str], names))
        if not bench.matches(key.benchmark):
            continue
        name = key.benchmark.partition("(")[0]
        events = tuple(
            Event(int(positions[at]), "benchmark", f"unit {units[at - 1]} → {units[at]}")
            for at in rows[1:][units[rows[1:]] != units[rows[:-1]]]
        )
        plain = Series(
            key,
            positions[rows],
            values[rows],
            name=name,
            unit=units[rows[-1]],
            declaration=suite.declaration(name, key.benchmark),
            events=events,
            watched_from=suite.watched_from(key.benchmark),
            setups=frozenset([key[1:]]),
            former_benchmarks=tuple(old for old, new in present.items() if new == key.benchmark),
        )
        series.append(annotated(plain, cells[key], hashes) if key in cells else plain)
    series = [each for each in series if len(each.values)]
    return History(timeline, series, warnings)


def _annotations(table: pd.DataFrame) -> dict[SeriesKey, dict[int, Annotation]]:
    cells: dict[SeriesKey, dict[int, Annotation]] = defaultdict(dict)
    for *key, position, cell in table.loc[
        table["perfkit"] != "", [*_KEY, "position", "perfkit"]
    ].values:
        # A column of the user's own may have this name.
        with suppress(ValidationError):
            cells[SeriesKey(*key)][position] = Annotation.model_validate_json(cell)
    return cells


def _in_one_unit(table: pd.DataFrame) -> pd.DataFrame:
    """Convert times and sizes to the newest unit of their series. An empty unit is that one."""
    if table["unit"].nunique() < 2:
        return table
    named = table["unit"].astype(object).mask(table["unit"] == "")
    newest = (
        named.groupby([table[name] for name in _KEY], observed=True).transform("last").fillna("")
    )
    factors = (named.fillna(newest) != newest).astype(float)
    for old, new in set(zip(named[factors > 0], newest[factors > 0], strict=True)):
        factors[(named == old) & (newest == new)] = _conversion(old, new)
    units = newest.mask(factors.isna(), named)
    return table.assign(value=table["value"] * factors.replace(0, 1).fillna(1), unit=units)


def _conversion(old: str, new: str) -> float:
    """The factor from one unit to another; NaN if there is none."""
    names = [unit.lower().replace("μ", "u").replace("µ", "u") for unit in (old, new)]
    for scale in _UNITS:
        sizes = [scale.get(name) or scale.get(name.removesuffix("s")) for name in names]
        if sizes[0] and sizes[1]:
            return sizes[0] / sizes[1]
    return 1.0 if names[0] == names[1] else np.nan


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
    if (table["perfkit"] != "").any():
        return commits  # perfkit wrote it in git's order, which authors' dates need not follow.
    if (moves < 0).sum() > 4 * (moves > 0).sum():
        warnings.append(f"the dates in {path} run from new to old, so it is read from the end")
        commits.reverse()
    if pasted := _pasted_exports(np.array([commit.date for commit in commits], float)):
        warnings.append(f"{path} has newer rows above older ones, so it is read in order of date")
        return [commits[index] for index in pasted]
    return commits


def _pasted_exports(dates: NDArray[np.float64]) -> list[int]:
    """The order by date, if whole exports are out of place.

    Single commits that are out of place stay, since a rebase keeps an author's date.
    """
    if len(dates) < 2 or np.isnan(dates).any():
        return []
    all_newer = np.minimum.accumulate(dates)[:-1] > np.maximum.accumulate(dates[::-1])[-2::-1]
    if all_newer.any():
        blocks = np.split(np.arange(len(dates)), np.flatnonzero(all_newer) + 1)[::-1]
    else:
        order = np.argsort(dates, kind="stable")
        blocks = np.split(order, np.flatnonzero(np.diff(order) != 1) + 1)
        if len(blocks) == 1 or min(map(len, blocks)) < _LEAST_EXPORT_COMMITS:
            return []
    return [int(index) for block in blocks for index in block]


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
