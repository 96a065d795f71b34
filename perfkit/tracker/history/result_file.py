"""One asv result file, in format 1 or 2, as flat arrays."""

import codecs
import itertools
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from pydantic_core import from_json

MAX_FILE_BYTES = 256 * 1024**2
MAX_COMBINATIONS = 100_000
_NUMERIC = {float, int, bool, type(None)}
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+(?=>)")
_COLUMNS = ("result", "params", "version", "started_at", "stats_number")


class Case(NamedTuple):
    """A benchmark with one combination of its parameters."""

    name: str
    arguments: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.name}({', '.join(self.arguments)})" if self.arguments else self.name


class Header(BaseModel):
    commit_hash: str = Field(min_length=1)
    date: float | None = Field(default=None, ge=-9e12, le=9e12)
    env_name: str | None = None
    python: str | float = ""
    params: dict[str, Any] = {}
    requirements: dict[str, Any] = {}
    env_vars: dict[str, Any] = {}


@dataclass(frozen=True, eq=False)
class ResultFile:
    header: Header
    machine: str
    environment: str
    started_at: float
    """When its last benchmark began, in seconds since the epoch; 0 where that is unknown."""
    cases: NDArray[np.int32]
    """Indices into `ResultReader.cases`. The arrays below hold one entry for each."""
    values: NDArray[np.float64]
    missing: NDArray[np.bool_]
    """Where the value is null, as opposed to NaN."""
    versions: NDArray[np.int64]
    """A hash of the benchmark's version; 0 where it has none."""
    numbers: NDArray[np.float32]
    """The calls in each timed sample; NaN where that is unknown."""

    @property
    def commit(self) -> str:
        return self.header.commit_hash


def read_json(path: Path) -> dict[str, Any]:
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError("not a file of at most 256 MiB")
    document = from_json(path.read_bytes().removeprefix(codecs.BOM_UTF8))
    if not isinstance(document, dict):
        raise ValueError("not a JSON object")
    return document


class ResultReader:
    """Numbers the cases across files, so that parameters match by value and not by position."""

    def __init__(self) -> None:
        self.cases: dict[Case, int] = {}
        self._last_seen: dict[str, tuple[Any, list[int]]] = {}

    def read(self, document: dict[str, Any], machine: str, environment: str = "") -> ResultFile:
        """The `environment` serves where the document names none."""
        header = Header.model_validate(document)
        results, params, versions, starts, numbers = _columns(document)
        rows = list(map(self._cases_of, document["results"], params))
        widths = list(map(len, rows))
        listed = _flatten(results, widths)
        if not set(map(type, listed)) <= _NUMERIC:
            # One benchmark that returns something odd must not cost the others their history.
            listed = [value if type(value) in _NUMERIC else None for value in listed]
        values = np.array(listed, np.float64)
        missing = np.isnan(values)
        missing[missing] = [listed[index] is None for index in np.flatnonzero(missing)]
        hashes = [hash(version) if version else 0 for version in versions]
        return ResultFile(
            header,
            machine=machine,
            environment=header.env_name or environment,
            started_at=max(filter(None, starts), default=0) / 1000,
            cases=np.fromiter(itertools.chain.from_iterable(rows), np.int32),
            values=values,
            missing=missing,
            versions=np.repeat(np.array(hashes, np.int64), widths),
            numbers=np.array(_flatten(numbers, widths), np.float32).reshape(len(listed)),
        )

    def _cases_of(self, name: str, params: Any) -> list[int]:
        seen = self._last_seen.get(name)
        if seen is None or seen[0] != params:
            if math.prod(map(len, params or ())) > MAX_COMBINATIONS:
                raise ValueError(f"{name} has over {MAX_COMBINATIONS:,} combinations")
            # Older versions of asv kept an object's address, which differs from run to run.
            axes = [[_ADDRESS.sub("", str(value)) for value in axis] for axis in params or ()]
            cases = (Case(name, arguments) for arguments in itertools.product(*axes))
            indices = [self.cases.setdefault(case, len(self.cases)) for case in cases]
            seen = self._last_seen[name] = (params, indices)
        return seen[1]


def _columns(document: dict[str, Any]) -> list[tuple[Any, ...]]:
    """Each of `_COLUMNS`, with one entry a benchmark."""
    version = document.get("version", 1)
    if version == 1:
        titles, rows = _COLUMNS, [_old_row(document, name) for name in document["results"]]
    elif version == 2:
        titles, rows = document["result_columns"], list(document["results"].values())
    else:
        raise ValueError(f"format {version} is unknown")
    columns = dict(zip(titles, itertools.zip_longest(*rows), strict=False))
    return [columns.get(title, (None,) * len(rows)) for title in _COLUMNS]


def _old_row(document: dict[str, Any], name: str) -> list[Any]:
    entry = document["results"][name]
    if not isinstance(entry, dict):
        entry = {"result": entry}
    stats = entry.get("stats")
    return [
        entry.get("result"),
        entry.get("params"),
        document.get("benchmark_version", {}).get(name),
        document.get("started_at", {}).get(name),
        [each and each.get("number") for each in stats] if isinstance(stats, list) else None,
    ]


def _flatten(column: tuple[Any, ...], widths: list[int]) -> list[Any]:
    """One entry a case. asv writes a single null for a whole row of them."""
    flat: list[Any] = []
    for entry, width in zip(column, widths, strict=True):
        if type(entry) is list and len(entry) == width:
            flat += entry
        else:
            flat += [entry if width == 1 else None] * width
    return flat
