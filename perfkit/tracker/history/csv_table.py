"""Reads the columns of a CSV file as spreadsheets save it."""

import csv
import io
import json
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from perfkit.errors import PerfkitError

MAX_BYTES = 512 * 1024**2
REQUIRED = ("benchmark", "commit", "value")
_LABELS = ("benchmark", "commit", "date", "machine", "environment", "unit")
_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 50


@dataclass(frozen=True)
class Labels:
    """A column of text: its distinct cells by first appearance, and each row's index into them."""

    texts: list[str]
    codes: NDArray[np.int64]


@dataclass(frozen=True)
class CsvTable:
    separator: str
    labels: dict[str, Labels]
    values: list[str]
    lines: NDArray[np.int64]
    """Each row's line in the file."""


def read_table(path: Path) -> CsvTable:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise PerfkitError(f"{path} is over 512 MiB; split it by benchmark")
    stream = io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content), newline="")
    try:
        return _read_rows(path, stream)
    except UnicodeError:
        raise PerfkitError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    except csv.Error as error:
        raise PerfkitError(f"{path}: {error}; look for a quote that is not closed") from None


def _read_rows(path: Path, stream: Iterator[str]) -> CsvTable:
    header_line, separator, titles = _find_header(path, stream)
    value_column = titles.index("value")
    present = [title for title in _LABELS if title in titles]
    columns: list[tuple[int, dict[str, int], array[int]]] = [
        (titles.index(title), defaultdict(count().__next__), array("q")) for title in present
    ]
    benchmark_column, commit_column = titles.index("benchmark"), titles.index("commit")
    values, lines = [], array("q")
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    for row in reader:
        line = header_line + reader.line_num
        if len(row) != len(titles):
            if "".join(row[len(titles) :]).strip():
                raise PerfkitError(
                    f"{path}, line {line}: more cells than the header has; "
                    f"put quotes around any cell that holds {separator!r}"
                )
            if row and "\n" in row[-1]:
                raise csv.Error(f"a cell runs on to line {line}")
            row += [""] * (len(titles) - len(row))
        if not (row[benchmark_column].strip() and row[commit_column].strip()):
            if row[value_column].strip():
                raise PerfkitError(
                    f"{path}, line {line}: a value without its benchmark or commit; "
                    "fill them in, or delete the row"
                )
            continue
        for column, code_of, codes in columns:
            codes.append(code_of[row[column].strip()])
        values.append(row[value_column])
        lines.append(line)
    labels = {title: Labels([""], np.zeros(len(values), np.int64)) for title in _LABELS}
    for title, (_, code_of, codes) in zip(present, columns, strict=True):
        labels[title] = _labels(code_of, codes)
    return CsvTable(separator, labels, values, np.asarray(lines, np.int64))


def _labels(texts: Iterable[str], codes: Sequence[int]) -> Labels:
    """Cells that look the same are the same, however their accents and spaces are encoded."""
    code_of: dict[str, int] = {}
    plain = (unicodedata.normalize("NFC", text).replace("\u00a0", " ") for text in texts)
    merged = np.array([code_of.setdefault(text, len(code_of)) for text in plain], np.int64)
    return Labels(list(code_of), merged[np.asarray(codes, np.int64)])


def _find_header(path: Path, stream: Iterator[str]) -> tuple[int, str, list[str]]:
    lacking = list(REQUIRED)
    for number, line in enumerate(islice(stream, _MAX_TITLE_LINES), start=1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            titles = [cell.strip().lower() for cell in cells]
            absent = [title for title in REQUIRED if title not in titles]
            if not absent:
                if twice := [title for title in (*_LABELS, "value") if titles.count(title) > 1]:
                    raise PerfkitError(f"{path} has two columns named {twice[0]}; rename one")
                return number, separator, titles
            lacking = min(lacking, absent, key=len)
    raise PerfkitError(
        f"{path} has no column named {' or '.join(lacking)}; "
        "it needs a header row with benchmark, commit and value"
    )
