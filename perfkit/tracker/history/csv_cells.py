"""Numbers and dates as spreadsheets spell them. A whole column is read in one spelling."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

from perfkit.errors import PerfkitError
from perfkit.tracker.history.csv_table import CsvTable

_NO_VALUE = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"}
_TYPOGRAPHY = str.maketrans("−", "-", " \t\u00a0\u202f'’")
_SPELLINGS = {
    ".": re.compile(r"[+-]?([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d*)(\.\d*)?(e[+-]?\d+)?"),
    ",": re.compile(r"[+-]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?(e[+-]?\d+)?"),
}
_TO_PLAIN = {".": str.maketrans("", "", ","), ",": str.maketrans(",", ".", ".")}


def parse_values(path: Path, table: CsvTable) -> NDArray[np.float64]:
    """NaN where a cell holds no value."""
    if table.separator != ";":
        with suppress(ValueError):
            return np.array([cell or "nan" for cell in table.values], np.float64)
    cells = [cell.translate(_TYPOGRAPHY).lower() for cell in table.values]
    cells = ["nan" if cell in _NO_VALUE else cell for cell in cells]
    to_plain = _TO_PLAIN[_decimal_mark(path, table, cells)]
    values = np.empty(len(cells))
    for row, cell in enumerate(cells):
        try:
            values[row] = float(cell.translate(to_plain))
        except ValueError:
            raise _refusal(path, table, row, "is not a number; correct or empty it") from None
    return values


def _decimal_mark(path: Path, table: CsvTable, cells: list[str]) -> str:
    marks = list(_SPELLINGS)
    marked = [row for row, cell in enumerate(cells) if "," in cell or "." in cell]
    for row in marked:
        marks = [mark for mark in marks if _SPELLINGS[mark].fullmatch(cells[row])]
        if not marks:
            problem = "is not a number like those above; use one decimal mark, and no units"
            raise _refusal(path, table, row, problem)
    if len(marks) == 1 or not marked:
        return marks[0]
    # Every mark has three digits behind it, so it may as well separate thousands.
    used = {mark for mark in marks for row in marked if mark in cells[row]}
    usual = "," if table.separator == ";" else "."
    if used == {usual} or (used == {"."} and not any(map(str.isdigit, cells))):
        return used.pop()
    problem = "may hold a decimal mark or a thousands separator; save plain numbers, like 1234.5"
    raise _refusal(path, table, marked[0], problem)


def _refusal(path: Path, table: CsvTable, row: int, problem: str) -> PerfkitError:
    return PerfkitError(f"{path}, line {table.lines[row]}: {table.values[row][:40]!r} {problem}")


def parse_dates(texts: list[str]) -> list[float | None] | None:
    """Seconds since the epoch, in the spelling that keeps them most in order; None if none fits."""
    readings = []
    for spelling in (_iso, _epoch, _day_first, _month_first):
        with suppress(ValueError, OverflowError, OSError):
            moments = [spelling(text) if text else None for text in texts]
            readings.append([_seconds(moment) if moment else None for moment in moments])
            if spelling in (_iso, _epoch):
                break
    return min(readings, key=_travel, default=None)


def _seconds(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _travel(dates: list[float | None]) -> float:
    return sum(abs(new - old) for old, new in pairwise(filter(None, dates)))


def _iso(text: str) -> datetime:
    if text.isdigit() and len(text) != len("20240131"):
        raise ValueError(text)
    return datetime.fromisoformat(text.replace("/", "-"))


def _epoch(text: str) -> datetime:
    """Seconds, or asv's milliseconds."""
    number = float(text)
    if number < 1e8:
        raise ValueError(text)
    return datetime.fromtimestamp(number / 1000 if number > 1e11 else number, UTC)


def _day_first(text: str) -> datetime:
    return _written(text, day_first=True)


def _month_first(text: str) -> datetime:
    return _written(text, day_first=False)


def _written(text: str, *, day_first: bool) -> datetime:
    if text.isdigit():
        raise ValueError(text)
    return parser.parse(text, dayfirst=day_first, ignoretz=True)
