"""Reads a CSV file as spreadsheets save it. A whole column is read in one spelling."""

import csv
import io
import json
import re
import unicodedata
import warnings
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from perfkit.errors import PerfkitError

MAX_MEBIBYTES = 512
_REQUIRED = ("benchmark", "commit", "value")
_LABELS = ("benchmark", "commit", "date", "machine", "environment", "unit", "perfkit")
_MAX_TITLE_LINES = 50
_NO_VALUE = ("", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none")
_TYPOGRAPHY = str.maketrans("−", "-", " \t\u00a0\u202f'’")
_NUMBERS = {
    ".": r"[+-]?([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d*)(\.\d*)?(e[+-]?\d+)?",
    ",": r"[+-]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?(e[+-]?\d+)?",
}


def read_table(path: Path) -> pd.DataFrame:
    """The rows by line number, with a float `value` and the other known columns as categories."""
    line, separator, titles, body = _split(path)
    try:
        cells = pd.read_csv(
            io.BytesIO(body),
            sep=separator,
            header=None,
            dtype={at: object if name == "value" else "category" for at, name in enumerate(titles)},
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=False,
        )
    except pd.errors.ParserError as error:
        if not (found := re.search(r"fields in line (\d+)", str(error))):
            raise PerfkitError(f"{path} has a quote that is not closed; close it") from None
        raise PerfkitError(
            f"{path}, line {int(found[1]) + line - 1}: more cells than the header has; "
            f"put quotes around any cell that holds {separator!r}"
        ) from None
    cells = cells.set_axis(cells.index + line).set_axis(titles, axis=1).iloc[1:]
    table = pd.DataFrame({name: _labels(cells[name]) if name in titles else "" for name in _LABELS})
    is_named = (table["benchmark"] != "") & (table["commit"] != "")
    if len(stray := cells["value"][~is_named].str.strip().loc[lambda cell: cell != ""]):
        raise PerfkitError(
            f"{path}, line {stray.index[0]}: a value without its benchmark or commit; "
            "fill them in, or delete the row"
        )
    values = _numbers(path, cells["value"][is_named], separator)
    return table[is_named].astype("category").assign(value=values)


def parse_dates(texts: "pd.Series[str]") -> "pd.Series[float] | None":
    """Seconds since the epoch, in the spelling that keeps them most in order; None if none fits."""
    numbers = pd.to_numeric(texts, errors="coerce")
    if numbers.notna().any() and not texts.str.fullmatch(r"\d{8}|").all():
        is_epoch = (numbers.between(1e8, 1e14) | (texts == "")).all()
        return numbers.where(numbers < 1e11, numbers / 1000) if is_epoch else None
    readings: list[pd.Series[float]] = []
    for spelling, day_first in (("ISO8601", False), ("mixed", True), ("mixed", False)):
        with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):
            # A zone's abbreviation is ambiguous, and a day's order hardly depends on it.
            plain = texts.str.replace(
                r"(?<=[\dM]) (?![AP]M)[A-Z]{2,5}\b(?=$| \d{4}$)", "", regex=True
            )
            moments = pd.to_datetime(plain, format=spelling, dayfirst=day_first, utc=True)
            readings.append((moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds())
            if spelling == "ISO8601":
                break
    return min(readings, key=lambda dates: dates.dropna().diff().abs().sum(), default=None)


def _split(path: Path) -> tuple[int, str, list[str], bytes]:
    """The header's line number, separator and titles, and the rows under a stand-in for it."""
    text = _read_text(path).replace("\r\n", "\n").replace("\r", "\n") + "\n"
    line, separator, titles = _find_header(path, text)
    text = text.split("\n", line)[-1]
    # Spreadsheets pad rows with empty cells, which pandas would count as too many.
    if f"{separator}\n" in text or " \n" in text:
        text = re.sub(rf"(?m)(?<![{separator} ])[{separator} ]++$", "", text)
    return line, separator, titles, f"{separator.join('-' * len(titles))}\n{text}".encode()


def _read_text(path: Path) -> str:
    with path.open("rb") as file:
        # A pipe has no size, and shows it only by being read.
        most = 0 if path.stat().st_size > MAX_MEBIBYTES * 1024**2 else MAX_MEBIBYTES
        content = b"".join(islice(iter(partial(file.read, 1024**2), b""), most))
        if file.read(1):
            raise PerfkitError(f"{path} is over {MAX_MEBIBYTES} MiB; split it by benchmark")
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeError:
        raise PerfkitError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None


def _find_header(path: Path, text: str) -> tuple[int, str, list[str]]:
    lacking = list(_REQUIRED)
    for number, line in enumerate(text.split("\n", _MAX_TITLE_LINES)[:-1], start=1):
        for separator in ",;\t|":
            row = csv.reader(
                [line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True
            )
            titles = [cell.strip().lower() for cell in next(row, [])]
            absent = [title for title in _REQUIRED if title not in titles]
            if not absent:
                if twice := [title for title in (*_LABELS, "value") if titles.count(title) > 1]:
                    raise PerfkitError(f"{path} has two columns named {twice[0]}; rename one")
                return number, separator, titles
            lacking = min(lacking, absent, key=len)
    raise PerfkitError(
        f"{path} has no column named {' or '.join(lacking)}; "
        "it needs a header row with benchmark, commit and value"
    )


def _labels(cells: "pd.Series[str]") -> "pd.Series[str]":
    """Cells that look the same are the same, however their accents and spaces are encoded."""
    codes, texts = pd.factorize(cells)
    plain = [unicodedata.normalize("NFC", text.strip()).replace("\u00a0", " ") for text in texts]
    return pd.Series(pd.Categorical(plain).take(codes), cells.index)


def _numbers(path: Path, cells: "pd.Series[str]", separator: str) -> "pd.Series[float]":
    """NaN stands where a cell holds no value."""
    usual_mark = "," if separator == ";" else "."
    if usual_mark == ".":
        with suppress(ValueError):
            return cells.mask(cells == "", "nan").astype(float)

    def refuse(is_wrong: "pd.Series[bool]", problem: str) -> None:
        if is_wrong.any():
            line = is_wrong.index[is_wrong][0]
            raise PerfkitError(f"{path}, line {line}: {cells[line][:40]!r} {problem}")

    texts = cells.str.translate(_TYPOGRAPHY).str.lower()
    texts = texts.mask(texts.isin(_NO_VALUE), "nan")
    marked = texts[texts.str.contains("[.,]")]
    fits = {mark: marked.str.fullmatch(pattern).cummin() for mark, pattern in _NUMBERS.items()}
    refuse(
        ~(fits["."] | fits[","]),
        "is not a number like those above; use one decimal mark, and no units",
    )
    marks = [mark for mark in fits if fits[mark].all()]
    if len(marks) > 1 and len(marked):
        # Every mark has three digits behind it, so it may as well separate thousands.
        marks = [mark for mark in marks if marked.str.contains(mark, regex=False).any()]
        if marks != [usual_mark] and (marks != ["."] or texts.str.isdigit().any()):
            problem = (
                "may hold a decimal mark or a thousands separator; save plain numbers, like 1234.5"
            )
            refuse(marked != "", problem)
    texts = texts.str.replace("," if marks[0] == "." else ".", "").str.replace(",", ".")
    is_text = np.isnan(pd.to_numeric(texts, errors="coerce")) & ~texts.str.fullmatch("[+-]?nan")
    refuse(is_text, "is not a number; correct or empty it")
    return texts.astype(float)
